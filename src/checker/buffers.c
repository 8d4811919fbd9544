#include "checker/buffers.h"
#include "boot/boot.h"
#include "checker/allocations.h"
#include "checker/budget.h"
#include "checker/checksum.h"
#include "checker/findings.h"
#include "dt/definition.h"
#include "dt/signature.h"
#include <inttypes.h>

// Interleaved buffers, such as the faces of a grid, all span each other.
#define MOST_COMPARED 256
#define DEEPEST_DEAD_FRAME (8 * VB_MIB) // A stack with no limit is said to reach down to the heap.
#define FEW_RUNS 1024
#define MOST_REMEMBERED 65536

static struct vb_intervals being_read, being_written;
static struct vb_map known_good; // Hashes of what a costly check has passed.

static struct vb_run span_of(struct vb_items block)
{
    struct vb_span span = vb_type_span(block.type, block.count);
    uintptr_t start = (uintptr_t)vb_displace(block.buffer, span.offset);
    return (struct vb_run){start, start + (uintptr_t)span.bytes};
}

struct vb_buffer_use *vb_buffer_use_new(const struct vb_site *site, const char *name,
                                        bool is_written, const struct vb_items *blocks, int count)
{
    struct vb_buffer_use *use = vb_alloc(sizeof *use + (size_t)count * sizeof *blocks);
    *use = (struct vb_buffer_use){
        .site = site, .name = name, .is_written = is_written, .span.start = UINTPTR_MAX};
    for (const struct vb_items *block = blocks; block < blocks + count; block++) {
        if (block->count == 0 || block->type->size == 0)
            continue;
        vb_type_retain(block->type);
        use->blocks[use->block_count++] = *block;
        struct vb_run span = span_of(*block);
        use->span.start = span.start < use->span.start ? span.start : use->span.start;
        use->span.end = span.end > use->span.end ? span.end : use->span.end;
        use->shape = vb_hash_word(use->shape, vb_type_serial(block->type));
        use->shape = vb_hash_word(use->shape, (uint64_t)block->count);
        use->shape =
            vb_hash_word(use->shape, (uintptr_t)block->buffer - (uintptr_t)use->blocks[0].buffer);
    }
    if (use->span.start < use->span.end)
        return use;
    vb_buffer_uses_free(use);
    return NULL;
}

struct vb_buffer_use *vb_buffer_use_of(const struct vb_site *site,
                                       const struct vb_buffer_argument *argument)
{
    struct vb_items block = {(char *)argument->address, argument->count, argument->type};
    return block.count ? vb_buffer_use_new(site, argument->name, argument->is_written, &block, 1)
                       : NULL;
}

// False if that is too costly for now.
static bool make_footprint(struct vb_buffer_use *use)
{
    static struct vb_budget budget;
    if (use->footprint.is_made)
        return true;
    bool is_costly = vb_footprint_cost(use->blocks, use->block_count) > FEW_RUNS;
    if (is_costly && !vb_budget_allows(&budget))
        return false;
    int64_t began = is_costly ? vb_now() : 0;
    use->footprint = vb_footprint_make(use->blocks, use->block_count);
    if (is_costly)
        vb_budget_charge(&budget, began);
    return true;
}

static void remember_good(struct vb_key checked)
{
    if (known_good.count == MOST_REMEMBERED)
        vb_map_clear(&known_good);
    vb_map_put(&known_good, checked, &known_good);
}

static struct vb_party party_of(const struct vb_buffer_use *use, const char *more)
{
    const struct vb_items *first = use->blocks;
    return vb_party(vb_boot.rank, use->site, "%s %s%s %s its %s at %p%s",
                    use->is_written ? "writes" : "reads",
                    vb_signature_text(vb_signature_of(first->count, first->type)).text,
                    use->block_count > 1 ? " and further blocks" : "",
                    use->is_written ? "to" : "from", use->name, (void *)first->buffer, more);
}

// The standard's word for a type with no displacement in bytes. Others may span several variables.
static bool is_portable(const struct vb_type *type)
{
    for (; type->derived; type = type->derived->arguments.types[0]) {
        int combiner = type->derived->arguments.combiner;
        if (type->derived->permanent)
            return true;
        if (combiner == MPI_COMBINER_HVECTOR || combiner == MPI_COMBINER_HINDEXED ||
            combiner == MPI_COMBINER_HINDEXED_BLOCK || combiner == MPI_COMBINER_STRUCT ||
            combiner == MPI_COMBINER_RESIZED)
            return false;
    }
    return true;
}

static void report_overrun(const struct vb_buffer_use *use, char *how)
{
    vb_found(VB_FOUND_OVERRUN, .parties = {party_of(use, how)});
    free(how);
}

static bool stays_within_allocation(const struct vb_buffer_use *use, struct vb_items block)
{
    struct vb_run span = span_of(block), first = span_of(vb_items_part(block, 0, 1));
    struct vb_allocation found;
    if (vb_buffer_memory(block.buffer, block.type))
        return true;
    if (!vb_allocation_find((const void *)first.start, &found)) {
        if (span.end - span.start < 4 * VB_KIB || !block.type->dense ||
            vb_is_mapped((const void *)span.start, span.end - span.start))
            return true;
        report_overrun(
            use, vb_format(", where not all %" PRIuPTR " bytes are mapped", span.end - span.start));
        return false;
    }
    struct vb_key on_stack = {vb_hash_word(use->site->hash, first.start), use->shape};
    bool is_new_on_stack = found.is_stack && !vb_map_get(&known_good, on_stack);
    if (is_new_on_stack)
        vb_allocation_narrow_to_frame((const void *)first.start, &found);
    if ((span.start >= found.start && span.end <= found.end) ||
        (first.end > found.end && !is_portable(block.type)) || !vb_allocation_confirm(&found)) {
        if (is_new_on_stack)
            remember_good(on_stack);
        return true;
    }
    char *allocation = vb_allocation_text(&found);
    report_overrun(use, vb_format(", which is bytes %" PRIdPTR " to %" PRIuPTR
                                  " of %s. That has %" PRIuPTR " bytes",
                                  (intptr_t)(span.start - found.start), span.end - 1 - found.start,
                                  allocation, found.end - found.start));
    free(allocation);
    return false;
}

static void check_self_overlap(struct vb_buffer_use *use)
{
    struct vb_key layout = vb_key(use->shape);
    if ((use->block_count == 1 && vb_type_ascends(use->blocks[0].type, use->blocks[0].count)) ||
        vb_map_get(&known_good, layout) || !make_footprint(use))
        return;
    if (!use->footprint.overlaps_itself)
        return remember_good(layout);
    char *how = vb_format(", and byte %" PRIdPTR " of that more than once",
                          (intptr_t)(use->footprint.doubled - (uintptr_t)use->blocks[0].buffer));
    vb_found(VB_FOUND_SELF_OVERLAP, .parties = {party_of(use, how)});
    free(how);
}

void vb_buffer_use_check(struct vb_buffer_use *use)
{
    for (int at = 0; at < use->block_count && stays_within_allocation(use, use->blocks[at]); at++)
        continue;
    if (use->is_written)
        check_self_overlap(use);
}

static bool overlap(struct vb_buffer_use *one, struct vb_buffer_use *other)
{
    struct vb_key layouts = {vb_hash_word(vb_hash_word(1, one->shape), other->shape),
                             (uintptr_t)one->blocks[0].buffer - (uintptr_t)other->blocks[0].buffer};
    if (vb_map_get(&known_good, layouts) || !make_footprint(one) || !make_footprint(other))
        return false;
    uintptr_t first;
    if (!vb_footprints_overlap(&one->footprint, &other->footprint, &first)) {
        remember_good(layouts);
        return false;
    }
    bool is_one_call = one->site == other->site && one->name != other->name;
    char *where = vb_format(". Both have the byte at %p", (void *)first);
    vb_found(
        one->is_origin || other->is_origin ? VB_FOUND_TOUCHED_ORIGIN : VB_FOUND_OVERLAP,
        .advice = is_one_call ? "Pass separate buffers, or use the call's form for one: "
                                "MPI_IN_PLACE, or MPI_Sendrecv_replace."
                              : NULL,
        .parties = {party_of(one, ""),
                    vb_party(vb_boot.rank, other->site, "%s %s at %p%s",
                             other->is_written ? "may still write to its" : "may still read its",
                             other->name, (void *)other->blocks[0].buffer, where)});
    free(where);
    return true;
}

static bool overlaps_any(struct vb_buffer_use *use, const struct vb_intervals *pending)
{
    struct vb_interval *span = NULL;
    for (int compared = 0;
         compared < MOST_COMPARED &&
         (span = vb_intervals_overlapping(pending, use->span.start, use->span.end, span));
         compared++)
        if (overlap(use, VB_CONTAINER(span, struct vb_buffer_use, span)))
            return true;
    return false;
}

void vb_buffer_use_begin(struct vb_buffer_use *use)
{
    if (!overlaps_any(use, &being_written) && use->is_written)
        overlaps_any(use, &being_read);
    use->is_pending = true;
    vb_intervals_add(use->is_written ? &being_written : &being_read, &use->span);
}

// Only the first block is watched: between blocks lies what is not ours.
void vb_buffer_use_guard(struct vb_buffer_use *use)
{
    struct vb_run watched = span_of(use->blocks[0]);
    vb_memory_watch_begin(&use->watch, (const void *)watched.start,
                          is_portable(use->blocks[0].type) ? watched.end - watched.start : 1);
    use->is_guarded = true;
    if (!use->is_written || use->is_filled)
        use->checksum = vb_checksum(use->blocks, use->block_count);
}

static void report_lost(struct vb_buffer_use *use, const struct vb_site *call)
{
    uintptr_t freed_at = use->watch.freed_at;
    if (use->watch.is_freed)
        vb_found(use->is_origin ? VB_FOUND_TOUCHED_ORIGIN : VB_FOUND_FREED_BUFFER,
                 .parties = {party_of(use, ""),
                             vb_party(vb_boot.rank, call,
                                      "finds that pending after the buffer was freed (%s)",
                                      vb_site_name(freed_at).text)});
    else
        vb_found(
            use->is_origin ? VB_FOUND_TOUCHED_ORIGIN : VB_FOUND_FREED_BUFFER,
            .advice = "Complete it before that function returns, or put the buffer on the heap.",
            .parties = {party_of(use, ""),
                        vb_party(vb_boot.rank, call,
                                 "finds that pending after the buffer's function has returned")});
    use->is_guarded = false;
}

static void report_lost_within(uintptr_t start, uintptr_t end, bool are_all_lost,
                               const struct vb_site *call)
{
    for (int is_written = 0; is_written < 2; is_written++)
        for (struct vb_interval *span = NULL;
             (span = vb_intervals_overlapping(is_written ? &being_written : &being_read, start, end,
                                              span));) {
            struct vb_buffer_use *use = VB_CONTAINER(span, struct vb_buffer_use, span);
            uintptr_t first = span_of(use->blocks[0]).start;
            if (use->is_guarded &&
                (use->watch.is_freed || (are_all_lost && first - start < end - start)))
                report_lost(use, call);
        }
}

void vb_buffers_report_lost(const struct vb_site *call, const void *callers_frame)
{
    static uint64_t freed_count;
    if (!being_read.root && !being_written.root)
        return;
    if (freed_count != vb_memory_watches_freed()) {
        freed_count = vb_memory_watches_freed();
        report_lost_within(0, UINTPTR_MAX, false, call);
    }
    struct vb_allocation stack;
    uintptr_t top = (uintptr_t)callers_frame;
    if (vb_allocation_find(callers_frame, &stack) && stack.is_stack)
        report_lost_within(top - vb_min((int64_t)(top - stack.start), DEEPEST_DEAD_FRAME), top,
                           true, call);
}

static void verify(struct vb_buffer_use *use, const struct vb_site *completion)
{
    if (use->watch.is_freed) {
        report_lost(use, completion);
    } else if ((!use->is_written || use->is_filled) &&
               use->checksum != vb_checksum(use->blocks, use->block_count)) {
        vb_found(use->is_origin ? VB_FOUND_TOUCHED_ORIGIN : VB_FOUND_CHANGED_BUFFER,
                 .parties = {party_of(use, ""),
                             vb_party(vb_boot.rank, completion,
                                      "completes that, and finds other contents there")});
    }
}

void vb_buffer_use_end(struct vb_buffer_use *use, const struct vb_site *completion)
{
    vb_memory_watch_end(&use->watch);
    if (use->is_guarded && completion)
        verify(use, completion);
    if (use->is_pending)
        vb_intervals_remove(use->is_written ? &being_written : &being_read, &use->span);
    use->is_pending = use->is_guarded = false;
    vb_footprint_free(&use->footprint);
}

void vb_buffer_uses_free(struct vb_buffer_use *first)
{
    for (struct vb_buffer_use *use; (use = first); free(use)) {
        first = use->next;
        vb_buffer_use_end(use, NULL);
        for (int at = 0; at < use->block_count; at++)
            vb_type_release(use->blocks[at].type);
    }
}
