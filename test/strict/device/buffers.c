// The device's only accesses to the program's memory. They use no memcpy, which sanitizers would
// see and take for a race: real DMA is invisible to them too. So it is to memcheck, whose view of
// which bytes are set they leave as it was.
#include "strict.h"
#include <inttypes.h>
#include <valgrind/memcheck.h>

#define POISON 0xdb

typedef volatile unsigned char byte;
typedef volatile uint64_t word __attribute__((aligned(1), may_alias));

// NULL unless memcheck has one.
static char *save_view(const void *start, size_t size)
{
    char *view = RUNNING_ON_VALGRIND ? allocate(size + 1) : NULL;
    if (view && VALGRIND_GET_VBITS(start, view, size) == 1)
        return view;
    free(view);
    return NULL;
}

static void restore_view(const void *start, size_t size, char *view)
{
    if (view)
        (void)VALGRIND_SET_VBITS(start, view, size);
    free(view);
}

static void copy_backwards(void *to, const void *from, size_t size)
{
    byte *target = (byte *)to + size;
    const byte *source = (const byte *)from + size;
    for (; size > 0 && (uintptr_t)target % 8; size--)
        *--target = *--source;
    for (; size >= 8; size -= 8)
        *(word *)(target -= 8) = *(const word *)(source -= 8);
    for (; size > 0; size--)
        *--target = *--source;
}

void copy_last_to_first(void *to, const void *from, size_t size)
{
    char *view = save_view(to, size);
    copy_backwards(to, from, size);
    restore_view(to, size, view);
}

static void *bytes_of(const struct buffers *buffers, int index)
{
    const struct ibv_sge *sge = &buffers->pieces[index].sge;
    if (buffers->pieces[index].mr)
        mr_require_fresh(buffers->pieces[index].mr, sge->addr, sge->length);
    return (void *)sge->addr;
}

void buffers_claim(struct buffers *buffers, struct ibv_pd *pd, const struct ibv_sge *list,
                   int count, unsigned access)
{
    buffers->count = count;
    buffers->pieces = count ? allocate(count * sizeof *buffers->pieces) : NULL;
    for (int index = 0; index < count; index++) {
        struct ibv_sge sge = buffers->pieces[index].sge = list[index];
        REQUIRE(sge.length > 0, "empty-sge", "an SGE of length 0 means 2 GiB; post none instead");
        buffers->length += sge.length;
        if (!pd)
            continue;
        struct mr *mr = mr_find(pd, sge.lkey, sge.addr, sge.length, access);
        REQUIRE(mr, "local-key", "lkey %#x does not allow %s %u bytes at %#" PRIx64, sge.lkey,
                access ? "writing" : "reading", sge.length, sge.addr);
        buffers->pieces[index].mr = mr;
        mr->users++;
    }
}

void buffers_release(struct buffers *buffers)
{
    for (int index = 0; index < buffers->count; index++)
        if (buffers->pieces[index].mr)
            buffers->pieces[index].mr->users--;
    free(buffers->pieces);
    buffers->pieces = NULL;
    buffers->count = 0;
}

void buffers_gather(const struct buffers *buffers, void *to)
{
    for (int index = 0; index < buffers->count; index++) {
        copy_last_to_first(to, bytes_of(buffers, index), buffers->pieces[index].sge.length);
        to = (char *)to + buffers->pieces[index].sge.length;
    }
}

static uint64_t part_in(const struct buffers *buffers, int index, uint64_t size)
{
    return size < buffers->pieces[index].sge.length ? size : buffers->pieces[index].sge.length;
}

void buffers_scatter(const struct buffers *buffers, const void *from, uint64_t size)
{
    for (int index = 0; index < buffers->count && size > 0; index++) {
        uint64_t part = part_in(buffers, index, size);
        copy_last_to_first(bytes_of(buffers, index), from, part);
        from = (const char *)from + part;
        size -= part;
    }
}

void buffers_poison(const struct buffers *buffers, uint64_t most)
{
    for (int index = 0; index < buffers->count; index++) {
        char *start = bytes_of(buffers, index);
        uint64_t size = part_in(buffers, index, most);
        char *view = save_view(start, size);
        byte *at = (byte *)start, *end = at + size;
        for (; end - at >= 8; at += 8)
            *(word *)at = POISON * 0x0101010101010101u;
        while (at < end)
            *at++ = POISON;
        restore_view(start, size, view);
    }
}

uint64_t buffers_checksum(const struct buffers *buffers)
{
    uint64_t sum = 0;
    for (int index = 0; index < buffers->count; index++) {
        const byte *at = bytes_of(buffers, index), *end = at + buffers->pieces[index].sge.length;
        for (; end - at >= 8; at += 8)
            sum = (sum ^ sum >> 29 ^ *(const word *)at) * 0x100000001b3;
        while (at < end)
            sum = (sum ^ *at++) * 0x100000001b3;
    }
    (void)VALGRIND_MAKE_MEM_DEFINED(&sum, sizeof sum);
    return sum;
}
