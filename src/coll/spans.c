#include "coll/spans.h"

int vb_spans_next_rank(struct vb_spans *spans)
{
    if (spans->index == vb_host_size(spans->hosts, spans->host)) {
        spans->host++;
        spans->index = 0;
    }
    spans->left--;
    return vb_host_member(spans->hosts, spans->host, spans->index++);
}

bool vb_spans_next(struct vb_spans *spans, struct vb_items *span)
{
    if (spans->left && spans->hosts->are_consecutive && !spans->blocks->counts) {
        int count = spans->left;
        *span = vb_block(spans->blocks, vb_spans_next_rank(spans));
        span->count *= count;
        spans->left = 0;
        return vb_items_bytes(*span) > 0;
    }
    span->count = 0;
    for (struct vb_spans ahead = *spans; ahead.left; *spans = ahead) {
        struct vb_items block = vb_block(spans->blocks, vb_spans_next_rank(&ahead));
        if (vb_items_bytes(block) == 0)
            continue;
        if (span->count == 0)
            *span = block;
        else if (block.type == span->type &&
                 block.buffer == vb_items_part(*span, span->count, 0).buffer)
            span->count += block.count;
        else
            break;
    }
    return span->count > 0;
}

void vb_plan_packing(struct vb_schedule *schedule, struct vb_spans spans, struct vb_items packed,
                     bool into_packed)
{
    struct vb_items span;
    for (int64_t done = 0; vb_spans_next(&spans, &span); done += vb_items_bytes(span)) {
        struct vb_items place = vb_items_part(packed, done, vb_items_bytes(span));
        vb_schedule_copy(schedule, into_packed ? place : span, into_packed ? span : place);
    }
}

struct vb_hosts vb_schedule_list_hosts(struct vb_schedule *schedule, const struct vb_hosts *hosts)
{
    int *room = hosts->irregular ? vb_schedule_alloc(schedule, hosts->size, sizeof *room) : NULL;
    return vb_hosts_listed(hosts, room);
}
