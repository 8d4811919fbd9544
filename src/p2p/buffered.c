// The attached memory is a circular queue, as in the standard's model: a message takes the room
// after the newest one that has not left, and room comes back from both ends. The buffers are
// under the process's lock.
#include "p2p/buffered.h"
#include "boot/directory.h"
#include "p2p/transfer.h"
#include "p2p/wait.h"
#include "util/memory.h"
#include <inttypes.h>

struct bsend_buffer {
    char *memory;
    int64_t size;
    struct vb_list blocks;  // Oldest first.
    struct vb_list flushes; // Oldest first.
    uint64_t blocks_made, blocks_gone;
};

struct bsend_block {
    struct vb_list link;
    struct bsend_buffer *buffer;
    char *end;
    uint64_t number;
    _Alignas(16) char data[];
};
_Static_assert(sizeof(struct bsend_block) + _Alignof(struct bsend_block) <= 88,
               "MPI_BSEND_OVERHEAD in the MPICH ABI");

struct flush {
    struct vb_request request;
    struct vb_list link;
    uint64_t blocks; // It is done when those numbered below this have gone.
};

void *vb_process_buffer;

static bool is_automatic(const struct bsend_buffer *buffer)
{
    return buffer->memory == MPI_BUFFER_AUTOMATIC;
}

int vb_buffer_attach(void **place, void *memory, int64_t size)
{
    if (*place)
        return vb_fail(MPI_ERR_BUFFER, "a buffer is attached already. Detach it first.");
    if (memory != MPI_BUFFER_AUTOMATIC && size < 0)
        return vb_fail(MPI_ERR_ARG, "size is %" PRId64 ", but cannot be negative.", size);
    if (!memory && size > 0)
        return vb_fail(MPI_ERR_BUFFER, "the buffer is NULL, but its size is %" PRId64 ".", size);
    struct bsend_buffer *buffer = VB_NEW(struct bsend_buffer);
    buffer->memory = memory;
    buffer->size = is_automatic(buffer) ? 0 : size;
    vb_list_init(&buffer->blocks);
    vb_list_init(&buffer->flushes);
    *place = buffer;
    return MPI_SUCCESS;
}

// Each message holds its communicator, so none is left by now.
static void forget_buffer(struct vb_comm *comm)
{
    struct bsend_buffer *buffer = comm->bsend;
    if (buffer && vb_list_is_empty(&buffer->blocks))
        free(buffer);
    comm->bsend = NULL;
}

int vb_buffer_attach_to_comm(struct vb_comm *comm, void *memory, int64_t size)
{
    vb_comm_at_release(comm, forget_buffer);
    return vb_buffer_attach(&comm->bsend, memory, size);
}

int vb_buffer_detach(void **place, void *memory, int64_t *size)
{
    struct bsend_buffer *buffer = *place;
    *place = NULL;
    *(void **)memory = buffer ? buffer->memory : NULL;
    *size = buffer ? buffer->size : 0;
    VB_WAIT_EVERYWHERE_UNTIL(!buffer || vb_list_is_empty(&buffer->blocks));
    free(buffer);
    return MPI_SUCCESS;
}

void vb_buffer_drop(void **place)
{
    void *memory;
    int64_t size;
    vb_buffer_detach(place, &memory, &size);
}

static void destroy_flush(struct vb_request *request)
{
    vb_pool_put(&request->endpoint->pools.buffer_flushes, request);
}

int vb_buffer_start_flush(void **place, struct vb_request **request)
{
    static const struct vb_request_kind kind = {.destroy = destroy_flush, .spans_endpoints = true};
    struct bsend_buffer *buffer = *place;
    *request = &vb_request_finished;
    if (buffer && !vb_list_is_empty(&buffer->blocks)) {
        struct flush *flush =
            vb_pool_get(&vb_main_endpoint.pools.buffer_flushes, sizeof(struct flush));
        vb_request_init(&flush->request, &kind, &vb_main_endpoint, NULL);
        flush->blocks = buffer->blocks_made;
        vb_list_append(&buffer->flushes, &flush->link);
        *request = &flush->request;
    }
    return MPI_SUCCESS;
}

int vb_buffer_flush(void **place)
{
    struct vb_request *request;
    vb_buffer_start_flush(place, &request);
    return vb_wait(request, MPI_STATUS_IGNORE);
}

static struct bsend_block *block_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct bsend_block, link);
}

static void complete_flushes(struct bsend_buffer *buffer)
{
    uint64_t oldest = vb_list_is_empty(&buffer->blocks) ? buffer->blocks_made
                                                        : block_of(buffer->blocks.next)->number;
    VB_LIST_EACH (link, &buffer->flushes) {
        struct flush *flush = VB_CONTAINER(link, struct flush, link);
        if (flush->blocks > oldest)
            break;
        vb_list_remove(link);
        vb_request_complete(&flush->request);
    }
}

static void block_was_sent(struct vb_request *request, void *context)
{
    vb_lock_process();
    struct bsend_block *block = context;
    struct bsend_buffer *buffer = block->buffer;
    vb_list_remove(&block->link);
    if (is_automatic(buffer))
        free(block);
    buffer->blocks_gone++;
    complete_flushes(buffer);
    vb_sleepers_wake(VB_PROCESS_LOCK, NULL);
    vb_request_free(request);
}

static struct bsend_block *fit(char *from, const char *to, int64_t bytes)
{
    uintptr_t start = vb_round_up((uintptr_t)from, _Alignof(struct bsend_block));
    if (start + sizeof(struct bsend_block) + bytes > (uintptr_t)to)
        return NULL;
    return (struct bsend_block *)(from + (start - (uintptr_t)from));
}

static struct bsend_block *find_room(struct bsend_buffer *buffer, int64_t bytes)
{
    if (is_automatic(buffer))
        return malloc(sizeof(struct bsend_block) + bytes);
    char *end = vb_displace(buffer->memory, buffer->size);
    if (vb_list_is_empty(&buffer->blocks))
        return fit(buffer->memory, end, bytes);
    char *oldest = (char *)block_of(buffer->blocks.next);
    char *after_newest = block_of(buffer->blocks.previous)->end;
    if (after_newest <= oldest)
        return fit(after_newest, oldest, bytes);
    struct bsend_block *block = fit(after_newest, end, bytes);
    return block ? block : fit(buffer->memory, oldest, bytes);
}

static struct bsend_buffer *buffer_for(const struct vb_comm *comm)
{
    vb_lock_process();
    if (comm->main->bsend)
        return comm->main->bsend;
    return comm->session && comm->session->bsend ? comm->session->bsend : vb_process_buffer;
}

static int no_room(const struct bsend_buffer *buffer, int64_t bytes)
{
    if (!buffer)
        return vb_fail(MPI_ERR_BUFFER, "no buffer is attached. Call MPI_Buffer_attach first.");
    if (is_automatic(buffer))
        return vb_fail(MPI_ERR_NO_MEM, "no memory for a copy of %" PRId64 " bytes.", bytes);
    return vb_fail(MPI_ERR_BUFFER,
                   "the attached buffer of %" PRId64 " bytes has no room for %" PRId64
                   " more; %" PRIu64 " earlier messages are in it. Attach a larger one, counting "
                   "MPI_BSEND_OVERHEAD for each message, or MPI_BUFFER_AUTOMATIC.",
                   buffer->size, bytes, buffer->blocks_made - buffer->blocks_gone);
}

// Earlier messages may lack only their peers' addresses.
static bool make_progress(struct vb_endpoint *endpoint)
{
    if (vb_progress(endpoint))
        return true;
    vb_endpoint_set own = vb_lock_all();
    vb_directory_await(INT64_MAX);
    bool happened = vb_progress_everywhere();
    vb_unlock_but(own);
    return happened;
}

static int copy_and_send(const void *data, int64_t count, struct vb_type *type, int rank, int tag,
                         struct vb_comm *comm)
{
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    struct vb_cursor cursor;
    vb_cursor_init(&cursor, data, count, type);
    struct bsend_buffer *buffer;
    struct bsend_block *block;
    for (bool may_find_room = true;; may_find_room = make_progress(comm->endpoint)) {
        int error = vb_source_error(comm, rank);
        if (error)
            return error;
        buffer = buffer_for(comm);
        block = buffer ? find_room(buffer, cursor.size) : NULL;
        if (block)
            break;
        if (!may_find_room)
            return no_room(buffer, cursor.size);
    }
    *block = (struct bsend_block){
        .buffer = buffer, .end = block->data + cursor.size, .number = buffer->blocks_made++};
    vb_list_append(&buffer->blocks, &block->link);
    vb_cursor_pack(&cursor, block->data, cursor.size);
    vb_request_then(
        vb_isend(block->data, cursor.size, vb_type_byte, rank, tag, comm, VB_CHANNEL_USER),
        block_was_sent, block);
    return MPI_SUCCESS;
}

int vb_buffered_send(const void *data, int64_t count, struct vb_type *type, int rank, int tag,
                     struct vb_comm *comm)
{
    int error = copy_and_send(data, count, type, rank, tag, comm);
    vb_end_burst();
    return error;
}

int vb_buffered_isend(const void *data, int64_t count, struct vb_type *type, int rank, int tag,
                      struct vb_comm *comm, struct vb_request **request)
{
    int error = copy_and_send(data, count, type, rank, tag, comm);
    *request = error ? vb_transfer_failed(comm, error) : &vb_request_finished;
    return MPI_SUCCESS;
}
