#include "checker/window_target.h"
#include "checker/assertions.h"
#include "checker/channel.h"
#include "checker/findings.h"
#include "osc/rma.h"
#include <inttypes.h>

static struct vb_map by_serial;

static struct vb_key key_of(int origin, uint64_t serial)
{
    return (struct vb_key){(uint64_t)origin, serial};
}

static void close_access(struct vb_checked_window *window, struct vb_open_access *access)
{
    if (access->facts.serial)
        vb_map_remove(&by_serial, key_of(access->origin, access->facts.serial));
    vb_access_set_remove(&window->accesses, access);
    vb_list_remove(&access->link);
    free(access);
}

static void close_all(struct vb_checked_window *window, struct vb_list *accesses)
{
    VB_LIST_EACH (link, accesses)
        close_access(window, VB_CONTAINER(link, struct vb_open_access, link));
}

static struct vb_party party_of(const struct vb_open_access *access, const char *what)
{
    uint8_t op = access->facts.op;
    if (!vb_rma_accumulates(op))
        return vb_party(access->origin, access->site, "%s %s", op == VB_OP_PUT ? "writes" : "reads",
                        what);
    return vb_party(access->origin, access->site, "applies %s on %s to %s",
                    op == VB_OP_COMPARE_SWAP ? "a swap" : vb_op_with_id(op)->name,
                    vb_type_name(&vb_element_types[access->facts.element]), what);
}

static void report_clash(const struct vb_win *win, const struct vb_open_access *access,
                         struct vb_clash clash)
{
    bool is_dynamic = win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    char *bytes = vb_format(is_dynamic ? "bytes %#" PRIxPTR " to %#" PRIxPTR " at target %d of %s"
                                       : "bytes %" PRIuPTR " to %" PRIuPTR " at target %d of %s",
                            clash.bytes.start, clash.bytes.end - 1, win->rank,
                            vb_origin_text(win->comm).text);
    bool is_passive = access->facts.epoch == VB_UNDER_LOCK;
    bool are_accumulates =
        vb_rma_accumulates(access->facts.op) && vb_rma_accumulates(clash.other->facts.op);
    const char *advice = NULL;
    if (clash.kind == VB_CONFLICT && are_accumulates)
        advice = "Accumulates are atomic only with the same predefined datatype, and with "
                 "elements that start at the same bytes.";
    else if (clash.kind == VB_CONFLICT && is_passive)
        advice = access->origin == clash.other->origin
                     ? "Call MPI_Win_flush between them, or make both accumulates, which keep "
                       "their order."
                     : "Have one flush and then tell the other, take exclusive locks, or make "
                       "both accumulates with the same datatype.";
    vb_found(clash.kind == VB_CONFLICT ? VB_FOUND_CONFLICT : VB_FOUND_MIXED_OPERATIONS,
             .advice = advice,
             .parties = {party_of(clash.other, bytes),
                         party_of(access, is_passive ? "them while that is not complete"
                                                     : "them in the same epoch")});
    free(bytes);
}

static struct vb_party locker_of(const struct vb_win *win, const struct vb_open_access *lock)
{
    return vb_party(lock->origin, lock->site, "holds %s lock on target %d of %s%s",
                    lock->facts.op == VB_OP_PUT ? "an exclusive" : "a shared", win->rank,
                    vb_origin_text(win->comm).text,
                    lock->facts.is_nocheck ? ", with MPI_MODE_NOCHECK" : " at the same time");
}

static void judge(struct vb_checked_window *window, const struct vb_open_access *access)
{
    struct vb_clash clash = vb_access_set_compare(&window->accesses, access);
    const struct vb_open_access *other = clash.other;
    if (access->facts.epoch != VB_OF_LOCK) {
        vb_assertions_check_at_target(window, access);
        if (other)
            report_clash(window->win, access, clash);
    } else if (other && (access->facts.is_nocheck || other->facts.is_nocheck)) {
        bool is_ours = access->facts.is_nocheck;
        vb_found(VB_FOUND_UNTRUE_ASSERTION,
                 .parties = {locker_of(window->win, is_ours ? access : other),
                             locker_of(window->win, is_ours ? other : access)});
    }
}

static struct vb_open_access *read_access(const struct vb_window_partner *from,
                                          struct vb_reader *fields)
{
    struct vb_open_access head = {.origin = from->id, .site = vb_site_get(fields)};
    vb_channel_get(fields, &head.facts, sizeof head.facts);
    uintptr_t base = (uintptr_t)vb_wire_get(fields) * (uintptr_t)from->window->win->disp_unit;
    size_t size;
    const char *runs = vb_wire_get_bytes(fields, &size);
    head.count = size / sizeof(struct vb_run);
    struct vb_open_access *access = vb_alloc(sizeof head + head.count * sizeof *head.ranges);
    *access = head;
    for (size_t at = 0; at < head.count; at++) {
        struct vb_run run;
        memcpy(&run, runs + at * sizeof run, sizeof run);
        access->ranges[at] = (struct vb_access_range){
            {.start = run.start - VB_LOGGED_BASE + base, .end = run.end - VB_LOGGED_BASE + base},
            access};
    }
    return access;
}

static void open_access(struct vb_window_partner *from, struct vb_reader *fields)
{
    struct vb_checked_window *window = from->window;
    int kind = vb_wire_get_below(fields, VB_OPEN_KINDS + 1);
    struct vb_open_access *access = read_access(from, fields);
    if (!fields->bad)
        judge(window, access);
    if (fields->bad || !vb_access_set_add(&window->accesses, access))
        return free(access);
    vb_list_append(kind < VB_OPEN_KINDS ? &from->open[kind] : &window->until_epoch_ends,
                   &access->link);
    if (access->facts.serial)
        vb_map_put(&by_serial, key_of(from->id, access->facts.serial), access);
}

static void close_kinds(struct vb_window_partner *origin, int64_t kinds)
{
    for (int kind = 0; kind < VB_OPEN_KINDS; kind++)
        if (kinds & 1 << kind)
            close_all(origin->window, &origin->open[kind]);
}

void vb_window_target_take(struct vb_window_partner *from, enum vb_window_event event,
                           struct vb_reader *fields)
{
    if (event == VB_EVENT_OF_ACCESS) {
        open_access(from, fields);
    } else if (event == VB_EVENT_OF_COMPLETION) {
        close_kinds(from, vb_wire_get(fields));
    } else if (event == VB_EVENT_OF_REQUEST) {
        struct vb_open_access *access =
            vb_map_get(&by_serial, key_of(from->id, (uint64_t)vb_wire_get(fields)));
        if (access)
            close_access(from->window, access);
    } else {
        vb_assertions_take(from, event, fields);
    }
}

// Origins that have left a fence may have logged accesses of the next epoch already.
void vb_window_target_end_epoch(struct vb_checked_window *window, int64_t epoch)
{
    VB_LIST_EACH (link, &window->until_epoch_ends) {
        struct vb_open_access *access = VB_CONTAINER(link, struct vb_open_access, link);
        if (access->facts.epoch <= epoch)
            close_access(window, access);
    }
}

void vb_window_target_clear(struct vb_checked_window *window)
{
    size_t position = 0;
    for (struct vb_window_partner *origin;
         (origin = vb_rank_table_next(&window->partners, &position));)
        close_kinds(origin, -1);
    close_all(window, &window->until_epoch_ends);
}
