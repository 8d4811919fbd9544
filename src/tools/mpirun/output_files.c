// The files that ranks' output goes to. mpirun writes them all, so that ranks may share one, and
// other hosts need not see them.
#include "boot/common.h"
#include "tools/mpirun/controller.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_OPEN = 256 };

struct output_file {
    char *path;
    int fd; // Negative while it is closed.
    bool exists;
    const struct rank *unfinished;
};

static struct vb_map files_by_path;
static struct output_file *open_files[MOST_OPEN];
static int open_count;

static void fail(const struct output_file *file)
{
    static bool has_failed;
    if (!has_failed)
        say("cannot write the ranks' output to %s: %s.", file->path, strerror(errno));
    has_failed = true;
    jobs_end(1);
}

// NFS may report a full disk only now.
void output_files_close(void)
{
    while (open_count) {
        struct output_file *file = open_files[--open_count];
        if (close(file->fd) != 0)
            fail(file);
        file->fd = -1;
    }
}

static void make_folders_for(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777); // If that matters, opening fails.
    }
}

static bool open_file(struct output_file *file)
{
    if (file->fd >= 0)
        return true;
    if (open_count == MOST_OPEN)
        output_files_close();
    if (!file->exists)
        make_folders_for(file->path);
    // /dev/stderr may be a log that is appended to.
    bool is_kept = file->exists || strncmp(file->path, "/dev/std", strlen("/dev/std")) == 0;
    file->fd =
        open(file->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (is_kept ? 0 : O_TRUNC), 0666);
    if (file->fd < 0)
        return false;
    file->exists = true;
    open_files[open_count++] = file;
    return true;
}

// NULL if that stream goes to none.
static struct output_file *file_of(struct rank *rank, int fd)
{
    struct output_file **file = &rank->files[fd - STDOUT_FILENO];
    if (*file || !output_options.file_patterns[fd] ||
        (fd == STDERR_FILENO && output_options.merges_errors))
        return *file;
    struct vb_bytes path = {0};
    output_expand(&path, output_options.file_patterns[fd], rank);
    struct vb_key key = vb_key(vb_hash_bytes(vb_bytes_front(&path), vb_bytes_size(&path)));
    if (!(*file = vb_map_get(&files_by_path, key))) {
        *file = VB_NEW(struct output_file);
        **file = (struct output_file){.path = vb_format("%s", vb_bytes_text(&path)), .fd = -1};
        vb_map_put(&files_by_path, key, *file);
    }
    vb_bytes_free(&path);
    return *file;
}

// A silent rank must not leave an earlier run's file standing.
bool output_files_create(struct job *job)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++)
        for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
            struct output_file *file = file_of(rank, fd);
            if (file && !file->exists && !open_file(file))
                return vb_fail(false, "cannot create %s: %s", file->path, strerror(errno));
        }
    return true;
}

static void write_to(struct output_file *file, const struct rank *rank, const char *bytes,
                     size_t size)
{
    struct vb_bytes lines = {0};
    output_add_lines(&lines, &file->unfinished, rank, bytes, size);
    ssize_t written = open_file(file) ? 0 : -1;
    while (written >= 0 && vb_bytes_size(&lines))
        if ((written = write(file->fd, vb_bytes_front(&lines), vb_bytes_size(&lines))) > 0)
            vb_bytes_consume(&lines, (size_t)written);
    if (written < 0)
        fail(file);
    vb_bytes_free(&lines);
}

void output_from_rank(struct rank *rank, int fd, const char *bytes, size_t size)
{
    struct output_file *file = file_of(rank, fd);
    if (file)
        write_to(file, rank, bytes, size);
    if (file && output_options.is_only_in_file[fd])
        output_give_credit(rank->host, size);
    else
        output_show(rank, fd, bytes, size);
}
