#include "checker/window_memory.h"
#include "boot/boot.h"
#include "checker/allocations.h"
#include "checker/buffers.h"
#include "checker/checksum.h"
#include "checker/findings.h"
#include "osc/target.h"
#include <inttypes.h>

#define MOST_SUMMED VB_MIB

struct exposure {
    struct vb_list link;
    struct vb_interval range;
    struct vb_checked_window *window;
    const struct vb_site *site;
    struct vb_memory_watch watch;
    bool is_readable, is_reported;
};

static struct vb_intervals exposed;

static struct exposure *next_in(uintptr_t start, uintptr_t end, const struct exposure *previous)
{
    struct vb_interval *range =
        vb_intervals_overlapping(&exposed, start, end, previous ? &previous->range : NULL);
    return range ? VB_CONTAINER(range, struct exposure, range) : NULL;
}

static struct vb_party party_of(const struct exposure *exposure, const char *more)
{
    return vb_party(vb_boot.rank, exposure->site, "exposes %" PRIuPTR " bytes at %p%s",
                    exposure->range.end - exposure->range.start, (void *)exposure->range.start,
                    more);
}

static bool lies_in_allocation(const struct exposure *exposure)
{
    struct vb_allocation found;
    if (!vb_allocation_find((void *)exposure->range.start, &found))
        return false;
    if (exposure->range.end <= found.end || !vb_allocation_confirm(&found))
        return exposure->range.end <= found.end;
    char *allocation = vb_allocation_text(&found);
    char *how = vb_format(", but %s has only %" PRIuPTR " from there on", allocation,
                          found.end - exposure->range.start);
    free(allocation);
    vb_found(VB_FOUND_OVERRUN, .advice = "Pass a smaller size, in bytes, or allocate more.",
             .parties = {party_of(exposure, how)});
    free(how);
    return false;
}

// A buffer may run on into the neighbours' parts of a contiguous shared window.
static void add_allocation(struct vb_checked_window *window, const struct vb_site *site)
{
    const struct vb_win *win = window->win;
    const char *start = win->base;
    int64_t size = win->bytes;
    if (!vb_info_boolean(win->hints, "alloc_shared_noncontig", true)) {
        const struct vb_win_neighbour *first = vb_win_neighbours(win);
        const struct vb_win_neighbour *last = first + win->neighbour_count - 1;
        start = vb_displace(win->segment.base, first->offset);
        size = last->offset + last->descriptor.size - first->offset;
    }
    window->allocation = (struct vb_run){(uintptr_t)start, (uintptr_t)(start + size)};
    if (size)
        vb_allocation_add(start, (size_t)size, "a window's memory", site->address);
}

void vb_window_memory_expose(struct vb_checked_window *window, const struct vb_checked_call *call)
{
    bool allocates = vb_win_allocates(window->win);
    if (allocates)
        add_allocation(window, call->site);
    uintptr_t start = (uintptr_t)(allocates ? window->win->base : call->details.base);
    uintptr_t end = start + (uintptr_t)call->details.size;
    if (end <= start)
        return;
    for (struct exposure *other = NULL; (other = next_in(start, end, other));)
        window->shares_memory = other->window->shares_memory = true;
    struct exposure *exposure = VB_NEW(struct exposure);
    *exposure = (struct exposure){
        .range = {.start = start, .end = end}, .window = window, .site = call->site};
    vb_list_append(&window->exposures, &exposure->link);
    vb_intervals_add(&exposed, &exposure->range);
    exposure->is_readable =
        start && !vb_memory_kind_of((void *)start) && lies_in_allocation(exposure);
    if (start && !allocates) // A window from MPI_BOTTOM holds what comes and goes.
        vb_memory_watch_begin(&exposure->watch, (void *)start, end - start);
}

static void withdraw(struct exposure *exposure)
{
    vb_memory_watch_end(&exposure->watch);
    vb_intervals_remove(&exposed, &exposure->range);
    vb_list_remove(&exposure->link);
    free(exposure);
}

void vb_window_memory_detach(struct vb_checked_window *window, const void *base)
{
    uintptr_t start = (uintptr_t)base;
    for (struct exposure *each = NULL; (each = next_in(start, start + 1, each));)
        if (each->window == window && each->range.start == start)
            return withdraw(each);
}

void vb_window_memory_withdraw(struct vb_checked_window *window)
{
    VB_LIST_EACH (link, &window->exposures)
        withdraw(VB_CONTAINER(link, struct exposure, link));
}

// Other windows' watches may have seen the library's own munmap().
void vb_window_memory_forget(const struct vb_checked_window *window, const struct vb_site *site)
{
    struct vb_run memory = window->allocation;
    if (memory.start == memory.end)
        return;
    vb_allocation_remove((void *)memory.start);
    for (struct exposure *each = NULL; (each = next_in(memory.start, memory.end, each));)
        each->watch.freed_at = site->address;
}

void vb_window_memory_report_freed(const struct vb_site *next_call)
{
    static uint64_t seen;
    if (seen == vb_memory_watches_freed())
        return;
    seen = vb_memory_watches_freed();
    for (struct exposure *each = NULL; (each = next_in(0, UINTPTR_MAX, each));) {
        if (!each->watch.is_freed || each->is_reported)
            continue;
        each->is_reported = true;
        vb_found(VB_FOUND_FREED_WINDOW,
                 .parties = {party_of(each, ""),
                             vb_party(vb_boot.rank, next_call,
                                      "finds them freed (%s), while the window still has them",
                                      vb_site_name(each->watch.freed_at).text)});
    }
}

bool vb_window_memory_checksum(const struct vb_checked_window *window, uint64_t *checksum)
{
    const struct vb_win *win = window->win;
    if (!win->bytes || window->shares_memory || vb_list_is_empty(&window->exposures))
        return false;
    const struct exposure *exposure = VB_CONTAINER(window->exposures.next, struct exposure, link);
    if (!exposure->is_readable || exposure->watch.is_freed || win->flavor == MPI_WIN_FLAVOR_SHARED)
        return false;
    *checksum = vb_checksum(
        &(struct vb_items){win->base, vb_min(win->bytes, MOST_SUMMED), vb_type_byte}, 1);
    return true;
}
