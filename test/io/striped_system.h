// A mock of Lustre and GPFS, whose functions take the place of the C library's. All of the scratch
// folder looks like `mock.type`, and holds one file, whose layout is in the bytes that Lustre uses.
#pragma once

#include "support/check.h"
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#define LUSTRE 0x0bd00bd0
#define GPFS 0x47504653
#define UNKNOWN_SYSTEM 0x12345678
#define MOCK_NAME "striped"
#define MOCK_DEVICES 6
#define DEFAULT_UNIT (4 << 20)

static struct {
    long type; // 0 until the mock is to act.
    bool refuses_layouts;
    int fd;
    uint32_t layout[128]; // Only rank 0, which creates the file, has it.
    size_t layout_bytes;
    int write_count;
    struct {
        off_t first, end;
    } writes[4096];
} mock;

// Returns where it ends, in words.
static size_t mock_plain_layout(size_t at, uint32_t magic, uint32_t unit, uint32_t factor)
{
    mock.layout[at] = magic;
    mock.layout[at + 6] = unit;
    memcpy(&mock.layout[at + 7], (uint16_t[]){factor, UINT16_MAX}, 4);
    mock.layout_bytes = (at + 8) * 4;
    return at + 8;
}

static int with_type(long result, struct statfs *system)
{
    system->f_type = mock.type ?: system->f_type;
    return (int)result;
}

int statfs(const char *file, struct statfs *buf)
{
    return with_type(syscall(SYS_statfs, file, buf), buf);
}

int fstatfs(int fildes, struct statfs *buf)
{
    return with_type(syscall(SYS_fstatfs, fildes, buf), buf);
}

// A file gets the default layout when it is opened, unless two flags together put that off.
int open(const char *file, int oflag, ...)
{
    va_list rest;
    va_start(rest, oflag);
    int fd = openat(AT_FDCWD, file, oflag, oflag & O_CREAT ? va_arg(rest, int) : 0);
    va_end(rest);
    if (fd < 0 || strcmp(file, MOCK_NAME) != 0)
        return fd;
    bool delays = (oflag & O_NOCTTY) && (oflag & O_ASYNC);
    CHECK(mock.type == LUSTRE || !delays);
    if (!mock.layout_bytes && !delays)
        mock_plain_layout(0, 0x0bd10bd0, DEFAULT_UNIT, 1);
    mock.fd = fd;
    return fd;
}

static int fail_with(int number)
{
    errno = number;
    return -1;
}

static int set_layout(uint32_t *words)
{
    uint16_t count_and_first[2];
    memcpy(count_and_first, &words[7], 4);
    CHECK(mock.type == LUSTRE && words[0] == 0x0bd10bd0 && words[1] <= 1);
    CHECK(count_and_first[0] <= 2000 && count_and_first[1] == UINT16_MAX);
    if (mock.layout_bytes || mock.refuses_layouts || words[6] % 65536)
        return fail_with(mock.layout_bytes ? EEXIST : EINVAL);
    uint32_t factor = count_and_first[0] < MOCK_DEVICES ? count_and_first[0] : MOCK_DEVICES;
    mock_plain_layout(0, words[0], words[6] ?: DEFAULT_UNIT, factor ?: 1);
    memcpy(words, mock.layout, 32); // Lustre answers in the same place.
    return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return request == _IOW('f', 154, long) ? set_layout(argument)
                                           : (int)syscall(SYS_ioctl, fd, request, argument);
}

ssize_t fgetxattr(int fd, const char *name, void *value, size_t size)
{
    CHECK(mock.type == LUSTRE && fd == mock.fd && size >= mock.layout_bytes);
    CHECK_TEXT(name, "lustre.lov");
    memcpy(value, mock.layout, mock.layout_bytes);
    return mock.layout_bytes ? (ssize_t)mock.layout_bytes : fail_with(ENODATA);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    if (mock.type == LUSTRE && !mock.layout_bytes)
        return fail_with(EBADF);
    CHECK_LT(mock.write_count, LENGTH(mock.writes));
    mock.writes[mock.write_count].first = offset;
    mock.writes[mock.write_count++].end = offset + (off_t)n;
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}
