// Spawned jobs get their arguments, directory and port, and a failed spawn harms nobody.
//
// build: unit
// run: on=host
// run: ranks=2 on=host
#include "boot/spawn.h"
#include "boot/boot.h"
#include "core/endpoint.h"
#include "support/check.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <sys/stat.h>
#include <unistd.h>

// Leaves its mark before the fence, so that the parent finds it when the spawn returns.
static void be_child(char **arguments)
{
    char *mark = vb_format("%s-%d-of-%d-app-%d-%s", vb_boot_parent_port(), vb_boot.rank,
                           vb_boot.size, vb_boot.app_number, arguments[1] ? arguments[1] : "");
    CHECK_EQ(mkdir(mark, 0700), 0);
    free(mark);
    CHECK(vb_boot_await_job());
}

static void check_refused(struct vb_spawn_command command, const char *cause)
{
    CHECK(!vb_boot_spawn(&command, 1, "port", false, &(uint64_t){0}));
    CHECK_CONTAINS(vb_failure(), cause);
}

int main(VB_UNUSED int count, char **arguments)
{
    CHECK(vb_boot_start());
    if (vb_boot_parent_port()) {
        be_child(arguments);
        return 0;
    }
    CHECK(vb_boot_await_job());
    char *home = vb_format("parent%d", vb_boot.rank), *self = arguments[0];
    CHECK(mkdir(home, 0700) == 0 && chdir(home) == 0 && mkdir("inner", 0700) == 0);
    free(home);

    vb_lock();
    check_refused((struct vb_spawn_command){"absent", .count = 2}, "no program \"absent\"");
    check_refused((struct vb_spawn_command){"true", .count = 1}, "without calling MPI_Init");
    check_refused((struct vb_spawn_command){"false", .count = 1}, "exited with code 1");
    check_refused((struct vb_spawn_command){self, .count = 0}, "from 1 to");
    check_refused((struct vb_spawn_command){self, .count = 1, .wdir = "absent"}, "cannot enter");
    check_refused((struct vb_spawn_command){self, .count = 1, .host = "-x"}, "not a host name");
    check_refused((struct vb_spawn_command){self, .count = 1, .hostfile = "absent"}, "cannot read");

    CHECK_EQ(symlink(self, "inner/elsewhere"), 0);
    struct vb_spawn_command commands[] = {
        {self, (char *[]){": '$x", NULL}, 2, .wdir = "inner", .host = "localhost"},
        {"elsewhere", .count = 1, .path = "absent:inner"}};
    CHECKF(vb_boot_spawn(commands, 2, "a port", false, &(uint64_t){0}), "%s", vb_failure());
    vb_unlock();
    CHECK_EQ(access("inner/a port-0-of-3-app-0-: '$x", F_OK), 0);
    CHECK_EQ(access("inner/a port-1-of-3-app-0-: '$x", F_OK), 0);
    CHECK_EQ(access("a port-2-of-3-app-1-", F_OK), 0);
    return 0;
}
