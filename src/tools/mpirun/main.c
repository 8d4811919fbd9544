// mpirun, which is also mpiexec and, on each host, its own agent.
#include "tools/mpirun/agent.h"
#include "tools/mpirun/controller.h"
#include "tools/mpirun/remote.h"
#include "util/diagnostic.h"
#include "util/setting.h"
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Else one of our sockets would take a closed stream's number.
static void open_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            quit(1, "cannot open /dev/null.");
}

int main(int count, char **arguments)
{
    open_standard_streams();
    if (count > 1 && strcmp(arguments[1], "--agent") == 0) {
        int read_fd, write_fd;
        remote_greet(arguments + 2, &read_fd, &write_fd);
        agent_run(read_fd, write_fd);
    }
    if (!vb_settings_load())
        quit(2, "%s", vb_failure());
    if (count == 3 && strcmp(arguments[1], "--serve-parent") == 0) {
        int fd = parse_count(arguments[2]);
        if (fd <= STDERR_FILENO || fcntl(fd, F_SETFD, FD_CLOEXEC) != 0)
            quit(2, "--serve-parent is for the library's own use.");
        controller_run(fd);
    }
    options_parse(arguments + 1);
    controller_run(-1);
}
