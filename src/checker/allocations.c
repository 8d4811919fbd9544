#include "checker/allocations.h"
#include "checker/heap_blocks.h"
#include "checker/static_variables.h"
#include "util/call_site.h"
#include "util/memory.h"
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

struct added_allocation {
    struct vb_interval range;
    struct vb_allocation allocation;
};

static struct vb_intervals added;
static _Atomic size_t added_count;
static pthread_mutex_t added_lock = PTHREAD_MUTEX_INITIALIZER;

void vb_allocations_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    vb_memory_watches_start();
    pthread_once(&once, vb_heap_blocks_start);
}

// For the blocks that are allocated before MPI_Init, when no setting has been read.
__attribute__((constructor)) static void start_early(void)
{
    if (strcmp(getenv("VERBATIM_CHECK") ?: "", "1") == 0)
        vb_allocations_start();
}

void vb_allocation_add(const void *start, size_t size, const char *what, uintptr_t site)
{
    struct added_allocation *new = VB_NEW(struct added_allocation);
    new->allocation.start = new->range.start = (uintptr_t)start;
    new->allocation.end = new->range.end = (uintptr_t)start + size;
    new->allocation.site = site;
    snprintf(new->allocation.what, sizeof new->allocation.what, "%s", what);
    pthread_mutex_lock(&added_lock);
    vb_intervals_add(&added, &new->range);
    added_count++;
    pthread_mutex_unlock(&added_lock);
}

// Of those that hold all of a range, and start at `earliest` or later.
static struct added_allocation *smallest_added(uintptr_t earliest, uintptr_t start, uintptr_t end)
{
    struct vb_interval *best = NULL;
    for (struct vb_interval *each = NULL; (each = vb_intervals_holding(&added, start, end, each));)
        if (each->start >= earliest && (!best || each->end - each->start < best->end - best->start))
            best = each;
    return best ? VB_CONTAINER(best, struct added_allocation, range) : NULL;
}

void vb_allocation_remove(const void *start)
{
    uintptr_t at = (uintptr_t)start;
    pthread_mutex_lock(&added_lock);
    struct added_allocation *old = smallest_added(at, at, at);
    if (old) {
        vb_intervals_remove(&added, &old->range);
        added_count--;
    }
    pthread_mutex_unlock(&added_lock);
    if (old && vb_memory_watches_exist())
        vb_memory_note_freed(0, at, old->range.end, vb_memory_watches_begun(), vb_call_site());
    free(old);
}

static bool find_added(uintptr_t address, struct vb_allocation *found)
{
    if (!added_count)
        return false;
    pthread_mutex_lock(&added_lock);
    struct added_allocation *best = smallest_added(0, address, address + 1);
    if (best)
        *found = best->allocation;
    pthread_mutex_unlock(&added_lock);
    return best;
}

// Empty if it is not known.
static struct vb_interval measure_stack(void)
{
    pthread_attr_t attributes;
    void *low = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
    }
    // The first thread's arguments and environment lie above these bytes, and may go on past the
    // end that the C library gives.
    uintptr_t start = (uintptr_t)low, random_bytes = getauxval(AT_RANDOM);
    return (struct vb_interval){.start = start,
                                .end = random_bytes - start < size ? random_bytes : start + size};
}

// Only the frames in use count: without a limit on its size, the heap grows into the stack's range.
static bool find_on_stack(uintptr_t address, struct vb_allocation *found)
{
    static _Thread_local uintptr_t start = UINTPTR_MAX, end;
    if (start == UINTPTR_MAX) {
        struct vb_interval stack = measure_stack();
        start = stack.start;
        end = stack.end;
    }
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (frame < start || address < frame || address >= end)
        return false;
    *found = (struct vb_allocation){
        .start = start, .end = end, .is_stack = true, .what = "the thread's stack"};
    return true;
}

struct frame_search {
    uintptr_t address;
    uintptr_t bottom, site; // Of the frame that was seen last.
    struct vb_allocation *found;
};

// The unwinder gives each frame's stack pointer, which is the top of the one before.
static _Unwind_Reason_Code check_frame(struct _Unwind_Context *frame, void *context)
{
    struct frame_search *search = context;
    uintptr_t top = _Unwind_GetCFA(frame);
    if (top <= search->address) {
        search->bottom = top;
        search->site = _Unwind_GetIP(frame);
        return _URC_NO_REASON;
    }
    if (search->bottom >= search->found->start && top <= search->found->end)
        *search->found = (struct vb_allocation){
            .start = search->bottom, .end = top, .site = search->site, .what = "a stack frame"};
    return _URC_END_OF_STACK;
}

void vb_allocation_narrow_to_frame(const void *address, struct vb_allocation *found)
{
    _Unwind_Backtrace(check_frame, &(struct frame_search){(uintptr_t)address, .found = found});
}

bool vb_allocation_find(const void *address, struct vb_allocation *found)
{
    uintptr_t at = (uintptr_t)address;
    return at != UINTPTR_MAX &&
           (find_added(at, found) || find_on_stack(at, found) || vb_heap_block_find(at, found) ||
            vb_static_variable_find(at, found));
}

bool vb_allocation_confirm(const struct vb_allocation *found)
{
    return !found->proof || vb_heap_block_confirm(found);
}

char *vb_allocation_text(const struct vb_allocation *found)
{
    return found->site ? vb_format("%s (%s)", found->what, vb_site_name(found->site).text)
                       : vb_format("%s", found->what);
}

bool vb_is_mapped(const void *start, size_t size)
{
    uintptr_t first = (uintptr_t)start & -(uintptr_t)getpagesize(), end;
    if (__builtin_add_overflow((uintptr_t)start, size, &end) || end > (uintptr_t)INTPTR_MAX)
        return !size;
    // With this flag, the kernel only looks for holes.
    return !size || msync((void *)first, end - first, MS_ASYNC) == 0 || errno != ENOMEM;
}
