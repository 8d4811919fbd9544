// A name is a file that holds its publisher's host, pid and port, a line each. The publisher
// keeps it locked, so on that host the file of one that was killed counts as absent. Other hosts
// cannot tell: a shared file system's locks may be local to each.
#include "boot/names.h"
#include "boot/common.h"
#include "boot/mpirun.h"
#include "util/diagnostic.h"
#include "util/map.h"
#include "util/memory.h"
#include "util/setting.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *name_directory = "";
VB_SETTING(name_directory, "NAME_DIRECTORY", VB_TEXT,
           .help = "Where MPI_Publish_name keeps names, which all jobs that use them must see. "
                   "Empty means the home directory.");

struct published {
    char *path, *port;
    int fd;
    pid_t owner;
};

static struct vb_map own_names; // By the hash of the service, as the files are.

static char *path_of(const char *service)
{
    const char *home = getenv("HOME");
    const char *directory = *name_directory ? name_directory : home ? home : ".";
    return vb_format("%s/.verbatim-name-%u-%016" PRIx64, directory, getuid(),
                     vb_hash_text(service));
}

static void tell_mpirun(const char *path, bool owned)
{
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_OWNS_FILE);
    vb_wire_put_text(&message, path);
    vb_wire_put(&message, owned);
    vb_mpirun_send(&message);
}

// On a file system without locks, every file counts as locked.
static bool is_locked(int fd)
{
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

// Some file systems, such as 9p, do not show a lock under a file's second name.
static bool is_gone(const char *pid)
{
    return kill((pid_t)strtol(pid, NULL, 10), 0) != 0;
}

// Removes the file instead if its publisher is known to be dead.
static char *read_port(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    struct stat status;
    struct vb_bytes text = {0};
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid())
        vb_bytes_read(&text, fd);
    char *rest = (char *)vb_bytes_text(&text), *port = NULL;
    const char *host = strsep(&rest, "\n"), *pid = strsep(&rest, "\n");
    if (rest && strcmp(host, vb_host_name()) == 0 && !is_locked(fd) && is_gone(pid))
        unlink(path);
    else if (rest)
        port = vb_format("%s", rest);
    vb_bytes_free(&text);
    close(fd);
    return port;
}

char *vb_names_lookup(const char *service)
{
    char *path = path_of(service), *port = read_port(path);
    if (!port)
        vb_failure_set("no running job has published the name \"%s\" (there is no %s). Jobs that "
                       "share no home directory need a common VERBATIM_NAME_DIRECTORY.",
                       service, path);
    free(path);
    return port;
}

// The file appears whole and locked, or not at all. Returns its descriptor, or -1 with errno.
static int create(const char *path, const char *port)
{
    char *draft = vb_format("%s-XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC), error = errno;
    if (fd >= 0) {
        fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
        // Without fsync, NFS would show other hosts an empty file.
        if (dprintf(fd, "%s\n%d\n%s", vb_host_name(), getpid(), port) < 0 || fsync(fd) != 0 ||
            link(draft, path) != 0) {
            error = errno;
            close(fd);
            fd = -1;
        }
        unlink(draft);
    }
    free(draft);
    errno = error;
    return fd;
}

bool vb_names_publish(const char *service, const char *port)
{
    char *path = path_of(service);
    free(read_port(path)); // Removes what a dead publisher left.
    int fd = create(path, port);
    if (fd < 0) {
        if (errno == EEXIST)
            vb_failure_set("the name \"%s\" is already published. If its publisher was killed on "
                           "another host, remove %s.",
                           service, path);
        else
            vb_failure_set("cannot write %s: %s. Set VERBATIM_NAME_DIRECTORY to a directory that "
                           "all the jobs can write.",
                           path, strerror(errno));
        free(path);
        return false;
    }
    struct published *name = VB_NEW(struct published);
    *name = (struct published){
        .path = path, .port = vb_format("%s", port), .fd = fd, .owner = getpid()};
    vb_map_put(&own_names, vb_key(vb_hash_text(service)), name);
    tell_mpirun(path, true);
    return true;
}

static void withdraw(struct published *name)
{
    tell_mpirun(name->path, false);
    unlink(name->path);
    close(name->fd);
    free(name->path);
    free(name->port);
    free(name);
}

bool vb_names_unpublish(const char *service, const char *port)
{
    struct vb_key key = vb_key(vb_hash_text(service));
    const struct published *name = vb_map_get(&own_names, key);
    if (!name || (port && strcmp(name->port, port) != 0))
        return vb_fail(false, "this process has not published that port as \"%s\".", service);
    withdraw(vb_map_remove(&own_names, key));
    return true;
}

__attribute__((destructor)) void vb_names_unpublish_all(void)
{
    size_t position = 0;
    for (struct published *name; (name = vb_map_next(&own_names, &position));)
        if (name->owner == getpid())
            withdraw(name);
    vb_map_clear(&own_names);
}
