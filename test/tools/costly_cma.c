// Preloaded, it makes the clock jump at each read of another process's memory: by 10 ms, by a
// second for more than 16 KiB, and by an hour for more than 32 KiB. That outweighs any real delay.
//
// build: library
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static atomic_long added_milliseconds;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved.
ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags)
{
    ssize_t bytes =
        syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
    added_milliseconds += bytes > 32768 ? 3600000 : bytes > 16384 ? 1000 : 10;
    return bytes;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    long nanoseconds = time->tv_nsec + (clock == CLOCK_MONOTONIC) * added_milliseconds * 1000000;
    *time = (struct timespec){time->tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
