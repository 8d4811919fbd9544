// A kind of memory that faults when the processor or the kernel touches it, for tests that link the
// library's insides. It is one file mapped twice: the test's addresses allow no access, and the
// kind's copy goes through the other mapping.
#pragma once

#include "core/endpoint.h"
#include "support/check.h"
#include "util/memory_kind.h"
#include <sys/mman.h>

#define DEVICE_BYTES ((size_t)256 << 20)

static struct {
    char *start, *alias;
    size_t used;
} device;

static inline bool device_holds(const void *address)
{
    return (uintptr_t)address - (uintptr_t)device.start < DEVICE_BYTES;
}

// Where the test itself can read and write the bytes of `address`, which may be the host's.
static inline void *device_view(const void *address)
{
    return device_holds(address) ? device.alias + ((const char *)address - device.start)
                                 : (void *)address;
}

static inline void device_copy(void *to, const void *from, size_t size)
{
    CHECK(device_holds(to) || device_holds(from));
    memcpy(device_view(to), device_view(from), size);
}

// Call it once, before any thread uses the library or while none does.
static inline void device_open(void)
{
    static const struct vb_memory_kind kind = {.holds = device_holds, .copy = device_copy};
    int file = memfd_create("device", MFD_CLOEXEC);
    CHECK(file >= 0 && ftruncate(file, DEVICE_BYTES) == 0);
    device.start = mmap(NULL, DEVICE_BYTES, PROT_NONE, MAP_SHARED, file, 0);
    device.alias = mmap(NULL, DEVICE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(device.start != MAP_FAILED && device.alias != MAP_FAILED);
    close(file);
    vb_device_memory = &kind;
    vb_slow_flag_set(VB_SLOW_DEVICE, true);
}

// A copy of the host's `bytes`, or zeros if that is NULL. It lasts until device_free_all().
static inline void *device_alloc(const void *bytes, size_t size)
{
    char *memory = device.start + device.used;
    device.used += size / 64 * 64 + 64;
    CHECK_LE(device.used, DEVICE_BYTES);
    if (bytes)
        memcpy(device_view(memory), bytes, size);
    else
        memset(device_view(memory), 0, size);
    return memory;
}

static inline void device_free_all(void)
{
    device.used = 0;
}
