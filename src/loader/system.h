// System calls without libc. Each returns a negative number if it fails.
#pragma once

#include "util/compiler.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline long system_call(long number, const long arguments[6])
{
#if defined(__x86_64__)
    long fourth = arguments[3], fifth = arguments[4], sixth = arguments[5];
    register long r10 __asm__("r10") = fourth;
    register long r8 __asm__("r8") = fifth;
    register long r9 __asm__("r9") = sixth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x0 __asm__("x0") = arguments[0];
    register long x1 __asm__("x1") = arguments[1];
    register long x2 __asm__("x2") = arguments[2];
    register long x3 __asm__("x3") = arguments[3];
    register long x4 __asm__("x4") = arguments[4];
    register long x5 __asm__("x5") = arguments[5];
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
                     : "memory");
    return x0;
#else
    return syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                   arguments[5]);
#endif
}

// With all six, since a compiler may call memset to fill in the rest.
#define FIRST_SIX(a, b, c, d, e, f, ...)                                                           \
    {                                                                                              \
        (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)                           \
    }
#define SYSTEM(name, ...)                                                                          \
    system_call(SYS_##name, (const long[])FIRST_SIX(__VA_ARGS__, 0, 0, 0, 0, 0, 0))

static inline long open_to_read(const char *path)
{
    return SYSTEM(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

// Zeroed, and never freed; or NULL.
static inline void *allocate(size_t size)
{
    long address = SYSTEM(mmap, NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    return address < 0 ? NULL : (void *)address;
}
