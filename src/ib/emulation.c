#include "ib/emulation.h"
#include "ib/cache.h"
#include "util/tsan.h"

#define FETCHES_MAX 32 // That wait for their responses.

static uint64_t served;
VB_COUNTER(served, "ib_served_requests", VB_EVENTS,
           "RDMA requests that came by datagrams, and that this rank's processor served.");

static struct vb_ib_request *stage_request(const struct vb_ib_operation *operation,
                                           const struct vb_ib_datagram_end *end, size_t size)
{
    struct vb_ib_request *request = (void *)vb_ib_staged.bytes;
    *request =
        (struct vb_ib_request){.address = operation->address,
                               .size = size,
                               .key = operation->key.of_rail[end->connection->first.remote.rail],
                               .kind = operation->kind};
    return request;
}

static bool post_write(struct vb_ib_operation *operation, struct vb_ib_datagram_end *end)
{
    while (operation->size > 0 && vb_ib_flow_has_room(&end->flow, VB_IB_BULK_SEGMENTS)) {
        struct iovec list[VB_IB_COPIED_BLOCKS_MAX];
        size_t size = VB_IB_BULK_PACKET - sizeof(struct vb_ib_request);
        int count = vb_ib_operation_take_blocks(operation, list, VB_LENGTH(list), &size);
        struct vb_ib_request *request = stage_request(operation, end, size);
        vb_ib_gather_blocks((char *)(request + 1), list, count);
        operation->address += size;
        operation->size -= size;
        operation->flags &= ~VB_RDMA_FENCE;
        end->writes++;
        vb_ib_send_staged(end, VB_IB_REQUEST, sizeof *request + size, 0);
    }
    return operation->size == 0;
}

bool vb_ib_emulation_post(struct vb_ib_operation *operation, struct vb_ib_datagram_end *end)
{
    if ((operation->flags & VB_RDMA_FENCE) && end->fetch_count > 0)
        return false;
    if (operation->kind == VB_IB_WRITE)
        return post_write(operation, end);
    if (operation->kind == VB_IB_FLUSH && end->flushed_writes == end->writes)
        return true;
    if (end->fetch_count == FETCHES_MAX || !vb_ib_flow_has_room(&end->flow, VB_IB_FLOW_WINDOW))
        return false;
    struct vb_ib_request *request =
        stage_request(operation, end, operation->kind == VB_IB_READ ? operation->size : 0);
    if (operation->kind == VB_IB_ATOMIC) {
        request->size = sizeof(uint64_t);
        request->swaps = operation->atomic.swaps;
        request->operand = operation->atomic.operand;
        request->expected = operation->atomic.expected;
    }
    operation->writes_before = end->writes;
    vb_ib_operation_keep(operation, &end->fetches);
    end->fetch_count++;
    vb_ib_works.awaited++;
    vb_ib_send_staged(end, VB_IB_REQUEST, sizeof *request, 0);
    vb_ib_watchdog_start();
    vb_watch_note_work();
    return true;
}

static void end_fetch(struct vb_ib_datagram_end *end, bool failed)
{
    end->fetch_count--;
    vb_ib_works.awaited--;
    vb_ib_work_dequeue(end->fetches.next, failed);
}

static void scatter(struct vb_ib_operation *read, const char *bytes, size_t size)
{
    struct iovec block = {0};
    for (size_t length = size; vb_ib_operation_take_blocks(read, &block, 1, &length);
         bytes += length, length = size -= length) {
        vb_ib_copy(block.iov_base, bytes, length, block.iov_base);
        read->size -= length;
    }
}

bool vb_ib_emulation_take_response(struct vb_ib_datagram_end *end, const void *bytes, size_t size)
{
    if (end->fetch_count == 0)
        return false;
    struct vb_ib_operation *fetch =
        VB_CONTAINER(end->fetches.next, struct vb_ib_operation, head.link);
    if (fetch->kind == VB_IB_READ ? size > fetch->size
                                  : size != (fetch->kind == VB_IB_ATOMIC ? sizeof(uint64_t) : 0))
        return false;
    end->connection->first.silence = 0;
    end->flushed_writes = fetch->writes_before;
    if (fetch->kind == VB_IB_READ)
        scatter(fetch, bytes, size);
    else if (fetch->kind == VB_IB_ATOMIC && fetch->atomic.old)
        vb_ib_copy(fetch->atomic.old, bytes, size, fetch->atomic.old);
    if (fetch->kind != VB_IB_READ || fetch->size == 0)
        end_fetch(end, false);
    return true;
}

// An idle region's pages may be gone from our addresses, though an adapter would still reach them.
struct vb_ib_region *vb_ib_emulation_admit(struct vb_ib_datagram_end *end,
                                           const struct vb_ib_request *request)
{
    static const unsigned rights[] = {[VB_IB_WRITE] = VB_ACCESS_REMOTE_WRITE,
                                      [VB_IB_READ] = VB_ACCESS_REMOTE_READ,
                                      [VB_IB_ATOMIC] = VB_ACCESS_REMOTE_ATOMIC};
    struct vb_ib_region *region = vb_map_get(
        &vb_ib_regions_by_key, (struct vb_key){end->queue_pair->rail->index, request->key});
    if (region && region->users > 0 && (region->access & rights[request->kind]) &&
        request->address >= region->base.start && request->address <= region->base.end &&
        request->size <= region->base.end - request->address)
        return region;
    vb_failure_set("it used a buffer or a window that had been freed here. Check the program.");
    vb_ib_connection_fail(end->connection);
    vb_ib_datagrams_send_reset(end, VB_IB_FLOW_IS_REFUSAL);
    return NULL;
}

bool vb_ib_emulation_take_request(struct vb_ib_datagram_end *end, const void *bytes, size_t size)
{
    const struct vb_ib_request *request = bytes;
    if (size < sizeof *request || request->kind > VB_IB_FLUSH ||
        size - sizeof *request != (request->kind == VB_IB_WRITE ? request->size : 0))
        return false;
    if (end->connection->failure)
        return true;
    served++;
    if (request->kind == VB_IB_WRITE) {
        void *to = (void *)(uintptr_t)request->address;
        vb_tsan_look_away(); // As from an adapter's write, which a rank may poll for.
        if (vb_ib_emulation_admit(end, request))
            vb_ib_copy(to, request + 1, request->size, to);
        vb_tsan_look_again();
        atomic_thread_fence(memory_order_seq_cst); // A later read must not pass it.
        return true;
    }
    if (end->response_count == FETCHES_MAX ||
        (request->kind == VB_IB_ATOMIC && (request->address % 8 || request->size != 8)))
        return false;
    struct vb_ib_response *response = vb_alloc(sizeof *response);
    *response = (struct vb_ib_response){.request = *request};
    vb_list_append(&end->responses, &response->link);
    end->response_count++;
    vb_ib_connection_wait(end->connection);
    return true;
}

void vb_ib_emulation_end_response(struct vb_ib_datagram_end *end, struct vb_ib_response *response)
{
    vb_list_remove(&response->link);
    free(response);
    end->response_count--;
}

void vb_ib_emulation_close(struct vb_ib_datagram_end *end)
{
    if (end->fetch_count > 0)
        vb_ib_connection_report(end->connection);
    while (end->fetch_count > 0)
        end_fetch(end, true);
    VB_LIST_EACH (link, &end->responses)
        vb_ib_emulation_end_response(end, VB_CONTAINER(link, struct vb_ib_response, link));
}
