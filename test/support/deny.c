// deny FEATURE COMMAND...: runs a command to which the kernel refuses cma, userfaultfd,
// membarrier or ptrace.
//
// build: plain
#include "support/deny.h"

int main(int argc, char **argv)
{
    CHECKF(argc > 2, "usage: deny cma|userfaultfd|membarrier|ptrace COMMAND...");
    if (strcmp(argv[1], "cma") == 0)
        deny_cma();
    else if (strcmp(argv[1], "userfaultfd") == 0)
        deny_system_call(SYS_userfaultfd);
    else if (strcmp(argv[1], "membarrier") == 0)
        deny_system_call(SYS_membarrier);
    else if (strcmp(argv[1], "ptrace") == 0)
        deny_system_call(SYS_ptrace);
    else
        FAIL("cannot deny %s", argv[1]);
    execvp(argv[2], argv + 2);
    FAIL("cannot run %s: %s", argv[2], strerror(errno));
}
