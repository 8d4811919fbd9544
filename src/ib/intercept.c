#include "ib/intercept.h"
#include "util/imports.h"
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

// MADV_COLLAPSE. All advice up to it keeps pinned pages or sends an event; no other is trusted.
#define LAST_HARMLESS_ADVICE 25

// The C library has it from 2.36.
// NOLINTNEXTLINE(readability-redundant-declaration)
ssize_t process_madvise(int, const struct iovec *, size_t, int, unsigned) __attribute__((weak));

enum { SHMAT, MADVISE, PROCESS_MADVISE, SYSCALL, IMPORTS };

static struct vb_import imports[IMPORTS];

#define REAL(index, function) ((__typeof__(&(function)))imports[index].real)

static _Atomic bool was_called;
bool vb_ib_may_hide_threads;

// After the call, so that it covers registrations that were made while the call ran.
static void note(bool takes_pages)
{
    if (takes_pages)
        was_called = true;
}

static void *hook_shmat(int id, const void *address, int flags)
{
    void *result = REAL(SHMAT, shmat)(id, address, flags);
    note(flags & SHM_REMAP);
    return result;
}

static int hook_madvise(void *address, size_t size, int advice)
{
    int result = REAL(MADVISE, madvise)(address, size, advice);
    note(advice > LAST_HARMLESS_ADVICE);
    return result;
}

static ssize_t hook_process_madvise(int process, const struct iovec *list, size_t count, int advice,
                                    unsigned flags)
{
    ssize_t result = REAL(PROCESS_MADVISE, process_madvise)(process, list, count, advice, flags);
    note(advice > LAST_HARMLESS_ADVICE);
    return result;
}

// It passes on six arguments however many there are, as syscall() itself does.
__attribute__((no_sanitize_address)) static long hook_syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t at = 0; at < VB_LENGTH(words); at++)
        words[at] = va_arg(arguments, long);
    va_end(arguments);
    long result =
        REAL(SYSCALL, syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    note((number == SYS_shmat && (words[2] & SHM_REMAP)) ||
         (number == SYS_madvise && (int)words[2] > LAST_HARMLESS_ADVICE) ||
         (number == SYS_process_madvise && (int)words[3] > LAST_HARMLESS_ADVICE));
    return result;
}

static struct vb_import imports[IMPORTS] = {
    [SHMAT] = {"shmat", shmat, .hook = hook_shmat},
    [MADVISE] = {"madvise", madvise, .hook = hook_madvise},
    [PROCESS_MADVISE] = {"process_madvise", process_madvise, .hook = hook_process_madvise},
    [SYSCALL] = {"syscall", syscall, .hook = hook_syscall},
};

static void see_import(const char *name)
{
    vb_ib_may_hide_threads |= strcmp(name, "clone") == 0 || strcmp(name, "dlmopen") == 0;
}

enum vb_ib_interception vb_ib_intercept_check(void)
{
    static uint64_t loads_seen;
    uint64_t loads = vb_loads().added;
    if (vb_likely(loads == loads_seen))
        return was_called && atomic_exchange(&was_called, false) ? VB_IB_SOME_CALL : VB_IB_NO_CALL;
    enum vb_redirection result = vb_imports_redirect(imports, IMPORTS, see_import);
    if (result != VB_REDIRECTED)
        return result == VB_REDIRECTED_BUT_FOR_LOADING ? VB_IB_NOT_YET : VB_IB_NOT_POSSIBLE;
    loads_seen = loads;
    was_called = false;
    // A new library has run unobserved.
    return VB_IB_SOME_CALL;
}
