// Collective access. Where the ranks' short runs interleave, the file is cut into windows that are
// dealt in turn to a few aggregators. An aggregator knows every rank's view, so only data travels:
// it runs each view's loop program over its window, and reads or writes the window whole.
#include "coll/coll.h"
#include "io/access.h"
#include "p2p/p2p.h"
#include "util/memory.h"

// Runs this long are worth a system call each.
#define LONG_RUN (256 * VB_KIB)

// Limits on the data's size against the range it lies in: windows should be neither nearly empty
// nor filled many times over.
#define MAX_SPARSENESS 64
#define MAX_OVERLAP 4

enum { VIEW_TAG, DATA_TAG };

static uint64_t two_phase_calls;
VB_COUNTER(two_phase_calls, "io_two_phase_calls", VB_EVENTS,
           "Collective reads and writes that went through aggregators.");

// What each rank tells all the others.
struct claim {
    int64_t displacement, position, size; // Of its cursor.
    int64_t first, end, run_length;
    int64_t program_bytes, file_size;
    int64_t unfit; // Its portion does not ascend, or its file has no size.
};

struct buffer {
    char *bytes;
    int64_t size;
};

struct vb_exchange {
    struct claim mine, *claims;
    int64_t low, high;   // Of all the portions.
    int64_t round_start; // The offset of this round's first window.
    int64_t worst_error;
    bool broken;       // A message has failed.
    struct buffer own; // This rank's packed data for the round, unless it is dense.

    // On an aggregator, for this round.
    int index;          // Among the aggregators, or -1.
    int64_t first, end; // The part of its window that has data.
    struct share {
        struct vb_cursor place, data;
    } * shares; // By rank.
    struct buffer others, window, covered;
};

static char *reserve(struct buffer *buffer, int64_t size)
{
    if (size > buffer->size) {
        free(buffer->bytes);
        *buffer = (struct buffer){vb_alloc(size), size};
    }
    return buffer->bytes;
}

static bool is_writing(const struct vb_access *access)
{
    return access->mode & VB_IO_WRITE;
}

// Spread evenly over the ranks, and so over the hosts.
static int aggregator_rank(const struct vb_file *file, int64_t index)
{
    return (int)(index * file->comm->size / file->hints.aggregators);
}

static void collective_done(void *argument, int error)
{
    struct vb_access *access = argument;
    if (error) {
        access->exchange->broken = true;
        vb_request_set_error(&access->request, vb_file_communicated(access->file, error));
    }
    vb_access_work_done(access);
}

static void message_done(struct vb_request *request, void *access)
{
    collective_done(access, vb_request_outcome(request));
    vb_request_free(request);
}

static void post(struct vb_access *access, bool sending, const void *data, int64_t bytes, int rank,
                 int tag)
{
    struct vb_comm *comm = access->file->comm;
    access->pending++;
    vb_request_then(
        sending ? vb_isend(data, bytes, vb_type_byte, rank, tag, comm, VB_CHANNEL_USER)
                : vb_irecv((void *)data, bytes, vb_type_byte, rank, tag, comm, VB_CHANNEL_USER),
        message_done, access);
}

static void start_collective(struct vb_access *access, struct vb_coll_call call)
{
    access->pending++;
    vb_coll_start_then(access->file->comm, call, collective_done, access);
}

static void leave(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    free(exchange->claims);
    free(exchange->shares);
    free(exchange->own.bytes);
    free(exchange->others.bytes);
    free(exchange->window.bytes);
    free(exchange->covered.bytes);
    free(exchange);
    access->next = NULL;
}

static bool gives_up(struct vb_access *access)
{
    if (!access->exchange->broken)
        return false;
    access->memory.position = 0;
    leave(access);
    return true;
}

// The part of a rank's portion between two offsets. `program` is that of its view.
static struct vb_cursor part_of(const struct claim *claim, const struct vb_program *program,
                                int64_t first, int64_t end)
{
    struct vb_cursor place = {vb_displace(NULL, claim->displacement), program, claim->position,
                              claim->size, NULL};
    if (claim->first >= end || claim->end <= first)
        return (struct vb_cursor){0};
    if (first > claim->first)
        place.position = vb_position_at(place, first);
    if (end < claim->end)
        place.size = vb_position_at(place, end);
    return place;
}

static struct vb_cursor part_in_window(const struct vb_access *access, int rank, int64_t index)
{
    const struct vb_file *file = access->file;
    const struct vb_exchange *exchange = access->exchange;
    int64_t first = exchange->round_start + index * file->hints.window;
    return part_of(&exchange->claims[rank],
                   rank == file->comm->rank ? access->portion.cursor.program : file->views[rank],
                   first, vb_min(first + file->hints.window, exchange->high));
}

// Finds what each rank has in this aggregator's window, and makes room for it.
static void find_shares(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    const struct vb_comm *comm = access->file->comm;
    int64_t total = 0;
    exchange->first = INT64_MAX;
    exchange->end = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        struct vb_cursor place = exchange->shares[rank].place =
            part_in_window(access, rank, exchange->index);
        if (vb_cursor_remaining(&place) == 0)
            continue;
        total += rank == comm->rank ? 0 : vb_cursor_remaining(&place);
        exchange->first = vb_min(exchange->first, vb_offset_at(place, place.position));
        exchange->end = vb_max(exchange->end, vb_offset_at(place, place.size - 1) + 1);
    }
    char *room = reserve(&exchange->others, total);
    for (int rank = 0; rank < comm->size; rank++) {
        struct share *share = &exchange->shares[rank];
        if (rank == comm->rank) {
            share->data = access->memory;
            vb_cursor_seek(&share->data, share->place.position - exchange->mine.position);
        } else {
            vb_cursor_init_bytes(&share->data, room, vb_cursor_remaining(&share->place));
            room = vb_displace(room, share->data.size);
        }
    }
}

static void post_shares(struct vb_access *access, bool sending)
{
    const struct vb_comm *comm = access->file->comm;
    for (int rank = 0; rank < comm->size; rank++) {
        const struct vb_cursor *data = &access->exchange->shares[rank].data;
        if (rank != comm->rank && data->size)
            post(access, sending, data->base, data->size, rank, DATA_TAG);
    }
}

enum own_step { PACK_AND_SEND, RECEIVE, UNPACK };

// Takes one step with this rank's data in each of the round's windows that is another's.
static void move_own(struct vb_access *access, enum own_step step)
{
    struct vb_exchange *exchange = access->exchange;
    const struct vb_file_hints *hints = &access->file->hints;
    struct vb_cursor memory = access->memory;
    bool dense = vb_cursor_is_dense(&memory);
    char *stage =
        dense ? NULL
              : reserve(&exchange->own, vb_min(memory.size, hints->aggregators * hints->window));
    for (int64_t index = 0; index < hints->aggregators; index++) {
        struct vb_cursor place = part_in_window(access, access->file->comm->rank, index);
        int64_t bytes = vb_cursor_remaining(&place);
        if (bytes == 0 || index == exchange->index)
            continue;
        vb_cursor_seek(&memory, place.position - exchange->mine.position);
        if (!dense && step == PACK_AND_SEND)
            vb_cursor_gather(&memory, stage, bytes);
        if (!dense && step == UNPACK)
            vb_cursor_scatter(&memory, stage, bytes);
        if (step != UNPACK)
            post(access, step == PACK_AND_SEND, dense ? vb_cursor_address(&memory) : stage, bytes,
                 aggregator_rank(access->file, index), DATA_TAG);
        stage = vb_displace(stage, bytes);
    }
}

static void copy_shares(struct vb_access *access, char *window)
{
    const struct vb_exchange *exchange = access->exchange;
    for (int rank = 0; rank < access->file->comm->size; rank++) {
        struct vb_cursor place =
            vb_cursor_over(exchange->shares[rank].place, window, exchange->first);
        struct vb_cursor data = exchange->shares[rank].data;
        if (is_writing(access))
            vb_cursor_copy(&place, &data, vb_cursor_remaining(&place));
        else
            vb_cursor_copy(&data, &place, vb_cursor_remaining(&place));
    }
}

// Marks with 1 each byte of the window that some rank writes, and the rest with 0.
static void mark_shares(const struct vb_access *access, char *covered)
{
    const struct vb_exchange *exchange = access->exchange;
    char ones[8192];
    memset(ones, 1, sizeof ones);
    memset(covered, 0, exchange->end - exchange->first);
    for (int rank = 0; rank < access->file->comm->size; rank++) {
        struct vb_cursor place =
            vb_cursor_over(exchange->shares[rank].place, covered, exchange->first);
        while (vb_cursor_remaining(&place))
            vb_cursor_unpack(&place, ones, vb_min(vb_cursor_remaining(&place), sizeof ones));
    }
}

// Writes around the holes, whose bytes may be anybody's to change at this moment.
static void write_window(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    int64_t size = exchange->end - exchange->first;
    char *window = reserve(&exchange->window, size), *covered = reserve(&exchange->covered, size);
    mark_shares(access, covered);
    copy_shares(access, window);
    for (const char *run = covered; run && !access->disk_error;) {
        int64_t at = run - covered;
        const char *hole = memchr(run, 0, size - at);
        access->disk_error = vb_disk_write(access->file, window + at, hole ? hole - run : size - at,
                                           exchange->first + at);
        run = hole ? memchr(hole, 1, covered + size - hole) : NULL;
    }
}

static void read_window(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    int64_t size = exchange->end - exchange->first, done = 0;
    char *window = reserve(&exchange->window, size);
    if (!access->disk_error)
        access->disk_error = vb_disk_read(access->file, window, size, exchange->first, &done);
    memset(window + done, 0, size - done);
    copy_shares(access, window);
}

static void conclude(struct vb_access *access)
{
    const struct vb_exchange *exchange = access->exchange;
    if (gives_up(access))
        return;
    struct vb_cursor done =
        part_of(&exchange->mine, access->portion.cursor.program, 0, exchange->high);
    access->disk_error = exchange->worst_error;
    access->memory.position = access->disk_error ? 0 : vb_cursor_remaining(&done);
    leave(access);
}

static bool has_window(const struct vb_exchange *exchange)
{
    return exchange->index >= 0 && exchange->end > exchange->first;
}

static void start_round(struct vb_access *access);

static void next_round(struct vb_access *access)
{
    const struct vb_file_hints *hints = &access->file->hints;
    if (!is_writing(access) && !vb_cursor_is_dense(&access->memory))
        move_own(access, UNPACK);
    access->exchange->round_start += hints->aggregators * hints->window;
    access->next = start_round;
}

static void write_received(struct vb_access *access)
{
    if (gives_up(access))
        return;
    access->next = next_round;
    if (has_window(access->exchange))
        vb_access_use_disk(access, write_window);
}

static void send_what_was_read(struct vb_access *access)
{
    if (gives_up(access))
        return;
    access->next = next_round;
    move_own(access, RECEIVE);
    if (has_window(access->exchange))
        post_shares(access, true);
}

static void start_round(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    if (gives_up(access))
        return;
    if (exchange->round_start >= exchange->high) {
        // No rank returns before its data is in the file, or without hearing that it is not.
        access->next = conclude;
        start_collective(access, vb_reduction_call(VB_ALLREDUCE, &access->disk_error,
                                                   &exchange->worst_error, 1,
                                                   vb_type_of(MPI_INT64_T), vb_op_of(MPI_MAX), 0));
        return;
    }
    if (exchange->index >= 0)
        find_shares(access);
    access->next = is_writing(access) ? write_received : send_what_was_read;
    if (has_window(exchange) && is_writing(access))
        post_shares(access, false);
    else if (has_window(exchange))
        vb_access_use_disk(access, read_window);
    if (is_writing(access))
        move_own(access, PACK_AND_SEND);
}

static void send_views(struct vb_access *access)
{
    struct vb_file *file = access->file;
    const struct vb_exchange *exchange = access->exchange;
    const struct vb_program *mine = access->portion.cursor.program;
    file->views = vb_alloc_zeroed(file->comm->size, sizeof(struct vb_program *));
    for (int rank = 0; exchange->index >= 0 && rank < file->comm->size; rank++) {
        int64_t bytes = exchange->claims[rank].program_bytes;
        if (rank != file->comm->rank)
            post(access, false, file->views[rank] = vb_alloc(bytes), bytes, rank, VIEW_TAG);
    }
    for (int64_t index = 0; index < file->hints.aggregators; index++)
        if (index != exchange->index)
            post(access, true, mine, mine->bytes, aggregator_rank(file, index), VIEW_TAG);
}

void vb_file_forget_views(struct vb_file *file)
{
    for (int rank = 0; file->views && rank < file->comm->size; rank++)
        free(file->views[rank]);
    free(file->views);
    file->views = NULL;
}

// Every rank comes to the same answer. Also finds the range of all the portions.
static bool aggregating_pays(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    __int128 bytes = 0, runs = 0, spans = 0;
    int64_t file_size = 0;
    int ranks_with_data = 0;
    exchange->low = INT64_MAX;
    for (int rank = 0; rank < access->file->comm->size; rank++) {
        const struct claim *claim = &exchange->claims[rank];
        file_size = vb_max(file_size, claim->file_size);
        if (claim->unfit)
            return false;
        if (claim->size == claim->position)
            continue;
        ranks_with_data++;
        bytes += claim->size - claim->position;
        runs += (claim->size - claim->position) / claim->run_length;
        spans += claim->end - claim->first;
        exchange->low = vb_min(exchange->low, claim->first);
        exchange->high = vb_max(exchange->high, claim->end);
    }
    __int128 range = (__int128)exchange->high - exchange->low;
    if (!is_writing(access))
        exchange->high = vb_min(exchange->high, file_size);
    return ranks_with_data > 1 && spans >= range && bytes < runs * LONG_RUN &&
           bytes * MAX_SPARSENESS >= range && bytes <= range * MAX_OVERLAP &&
           exchange->high <= INT64_MAX / 2;
}

static void decide(struct vb_access *access)
{
    struct vb_file *file = access->file;
    struct vb_exchange *exchange = access->exchange;
    if (gives_up(access))
        return;
    if (!aggregating_pays(access)) {
        leave(access);
        vb_access_alone(access);
        return;
    }
    two_phase_calls++;
    int64_t round = file->hints.aggregators * file->hints.window;
    exchange->round_start = exchange->low / round * round;
    exchange->index = -1;
    for (int index = 0; index < file->hints.aggregators; index++)
        if (aggregator_rank(file, index) == file->comm->rank)
            exchange->index = index;
    if (exchange->index >= 0)
        exchange->shares = vb_alloc_zeroed(file->comm->size, sizeof *exchange->shares);
    if (!file->views)
        send_views(access);
    access->next = start_round;
}

static void announce(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    int64_t bytes = sizeof exchange->mine;
    access->next = decide;
    start_collective(access,
                     vb_move_call(VB_ALLGATHER, vb_blocks(&exchange->mine, bytes, vb_type_byte),
                                  vb_blocks(exchange->claims, bytes, vb_type_byte), 0));
}

// Only a regular file's size says where reads will stop.
static void look_at_size(struct vb_access *access)
{
    struct stat status;
    struct claim *mine = &access->exchange->mine;
    if (vb_disk_status(access->file, &status) == 0 && S_ISREG(status.st_mode))
        mine->file_size = status.st_size;
    else
        mine->unfit = true;
}

void vb_access_together(struct vb_access *access)
{
    const struct vb_file *file = access->file;
    const struct vb_portion *portion = &access->portion;
    if (file->comm->size == 1 || !file->hints.collective_buffering || file->atomic) {
        vb_access_alone(access);
        return;
    }
    struct vb_exchange *exchange = access->exchange = VB_NEW(struct vb_exchange);
    exchange->claims = vb_alloc_zeroed(file->comm->size, sizeof *exchange->claims);
    exchange->mine = (struct claim){.displacement = file->view.displacement,
                                    .position = portion->cursor.position,
                                    .size = portion->cursor.size,
                                    .first = portion->first,
                                    .end = portion->end,
                                    .run_length = portion->run_length,
                                    .program_bytes = portion->cursor.program->bytes,
                                    .unfit = !portion->ascends};
    access->next = announce;
    if (!is_writing(access))
        vb_access_use_disk(access, look_at_size);
}
