#include "util/memcheck.h"
#include "util/lock.h"

bool vb_under_memcheck;

#if __has_include(<valgrind/memcheck.h>)
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

#define QUIET_RANGE (128 * VB_MIB) // It warns of a range of over twice as much.

#define POSSIBLE_LEAK "Leak\nmatch-leak-kinds: possible\n...\n"

// What the libraries below us do is no fault of the program's. Some keep memory by pointers into
// it: librdmacm until the end, and others if no destructor runs. libpmix leaks, and hwloc is
// blamed for a copy within one array.
static void excuse_libraries(void)
{
#ifdef VALGRIND_CLO_CHANGE
    static const char *const suppressions[] = {
        POSSIBLE_LEAK "obj:*/librdmacm.so*",
        POSSIBLE_LEAK "obj:*/libibverbs.so*",
        POSSIBLE_LEAK "obj:*/libnl-*",
        POSSIBLE_LEAK "fun:pthread_create*\nobj:*/libmpi*",
        POSSIBLE_LEAK "fun:__tls_get_addr\nobj:*/libmpi*",
        "Leak\n...\nobj:*/libpmix.so*",
        "Overlap\nfun:__memcpy_chk\nobj:*/libhwloc.so*",
    };
    int fd = memfd_create("suppressions", MFD_CLOEXEC);
    bool is_whole = fd >= 0;
    for (size_t at = 0; is_whole && at < VB_LENGTH(suppressions); at++)
        is_whole = dprintf(fd, "{\nverbatim\nMemcheck:%s\n}\n", suppressions[at]) > 0;
    char option[64];
    snprintf(option, sizeof option, "--suppressions=/proc/self/fd/%d", fd);
    if (is_whole)
        VALGRIND_CLO_CHANGE(option);
    if (fd >= 0)
        close(fd);
#endif
}

__attribute__((constructor)) static void detect(void)
{
    char byte = 0, bits;
    vb_under_memcheck = VALGRIND_GET_VBITS(&byte, &bits, 1) == 1; // No other tool answers.
    if (!vb_under_memcheck)
        return;
    vb_slow_flag_set(VB_SLOW_SHADOWED, true);
    excuse_libraries();
}

void vb_memcheck_define(const void *start, size_t size)
{
    for (size_t at = 0; at < size; at += QUIET_RANGE)
        (void)VALGRIND_MAKE_MEM_DEFINED((const char *)start + at,
                                        vb_min(QUIET_RANGE, (int64_t)(size - at)));
}

ssize_t vb_memcheck_send(int fd, const struct msghdr *message, int flags)
{
    for (size_t at = 0; at < message->msg_iovlen; at++)
        (void)VALGRIND_CHECK_MEM_IS_ADDRESSABLE(message->msg_iov[at].iov_base,
                                                message->msg_iov[at].iov_len);
    VALGRIND_DISABLE_ERROR_REPORTING;
    ssize_t sent = sendmsg(fd, message, flags);
    VALGRIND_ENABLE_ERROR_REPORTING;
    return sent;
}
#else
void vb_memcheck_define(VB_UNUSED const void *start, VB_UNUSED size_t size)
{
}

ssize_t vb_memcheck_send(int fd, const struct msghdr *message, int flags)
{
    return sendmsg(fd, message, flags);
}
#endif
