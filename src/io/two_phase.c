// Collective access. Where the ranks' short runs interleave, the file is cut into windows that are
// dealt in turn to a few aggregators. An aggregator knows the views of the ranks that it serves,
// so only data travels: it runs each view's loop program over its window, and reads or writes the
// window whole.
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

// Whether to aggregate follows from sums and maxima over the ranks.
enum { RANKS_WITH_DATA, BYTES, RUNS, SPANS, SUMS };
enum { NEGATED_FIRST, END, FILE_SIZE, UNSUITABLE, MAXIMA };

// What each rank then tells all the others of its portion.
struct claim {
    int64_t first, end;
    int64_t displacement, position, size, program_bytes; // Of its cursor.
};

// A rank whose portion reaches over some of this aggregator's windows.
struct share {
    int rank;
    struct vb_portion portion;
    struct vb_cursor place, data; // For this round.
};

struct buffer {
    char *bytes;
    int64_t size;
};

struct vb_exchange {
    __int128 sums[SUMS];
    int64_t maxima[MAXIMA];
    struct claim *claims; // By rank, only until the shares are known.
    int64_t high;         // Where the data ends.
    int64_t round_start;  // The offset of this round's first window.
    struct buffer own;    // This rank's packed data for the round, unless it is plain.

    // On an aggregator.
    int index; // Among the aggregators, or -1.
    struct share *shares, *shares_end;
    int64_t first, end; // The part of this round's window that has data.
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

static void give_up(struct vb_access *access)
{
    access->memory.position = 0;
    leave(access);
}

// An error overrides the next stage, so a stage names that before it starts any work.
static void collective_done(void *argument, int error)
{
    struct vb_access *access = argument;
    if (error) {
        access->next = give_up;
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

static void start_allreduce(struct vb_access *access, void *values, int count, MPI_Datatype type,
                            MPI_Op op)
{
    access->pending++;
    vb_coll_start_then(access->file->comm,
                       vb_reduction_call(VB_ALLREDUCE, MPI_IN_PLACE, values, count,
                                         vb_type_of(type), vb_op_of(op), 0),
                       collective_done, access);
}

// The part of a portion between two offsets.
static struct vb_cursor part_of(const struct vb_portion *portion, int64_t first, int64_t end)
{
    struct vb_cursor place = portion->cursor;
    if (portion->first >= end || portion->end <= first)
        return (struct vb_cursor){0};
    if (first > portion->first)
        place.position = vb_position_at(place, first);
    if (end < portion->end)
        place.size = vb_position_at(place, end);
    return place;
}

static struct vb_cursor part_in_window(const struct vb_access *access,
                                       const struct vb_portion *portion, int64_t index)
{
    int64_t window = access->file->hints.window;
    int64_t first = access->exchange->round_start + index * window;
    return part_of(portion, first, vb_min(first + window, access->exchange->high));
}

// This rank's data for a part of its portion.
static struct vb_cursor own_data(const struct vb_access *access, const struct vb_cursor *place)
{
    struct vb_cursor data = access->memory;
    vb_cursor_seek(&data, place->position - access->portion.cursor.position);
    return data;
}

// Finds what each rank has in this aggregator's window, and makes room for it.
static void find_shares(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    int own_rank = access->file->comm->rank;
    int64_t total = 0;
    exchange->first = INT64_MAX;
    exchange->end = 0;
    for (struct share *share = exchange->shares; share < exchange->shares_end; share++) {
        struct vb_cursor place = share->place =
            part_in_window(access, &share->portion, exchange->index);
        if (vb_cursor_remaining(&place) == 0)
            continue;
        total += share->rank == own_rank ? 0 : vb_cursor_remaining(&place);
        exchange->first = vb_min(exchange->first, vb_offset_at(place, place.position));
        exchange->end = vb_max(exchange->end, vb_offset_at(place, place.size - 1) + 1);
    }
    char *room = reserve(&exchange->others, total);
    for (struct share *share = exchange->shares; share < exchange->shares_end; share++)
        if (share->rank == own_rank) {
            share->data = own_data(access, &share->place);
        } else {
            vb_cursor_init_bytes(&share->data, room, vb_cursor_remaining(&share->place));
            room = vb_displace(room, share->data.size);
        }
}

static void post_shares(struct vb_access *access, bool sending)
{
    const struct vb_exchange *exchange = access->exchange;
    for (const struct share *share = exchange->shares; share < exchange->shares_end; share++)
        if (share->rank != access->file->comm->rank && share->data.size)
            post(access, sending, share->data.base, share->data.size, share->rank, DATA_TAG);
}

enum own_step { PACK_AND_SEND, RECEIVE, UNPACK };

// Takes one step with this rank's data in each of the round's windows that is another's.
static void move_own(struct vb_access *access, enum own_step step)
{
    struct vb_exchange *exchange = access->exchange;
    const struct vb_file_hints *hints = &access->file->hints;
    bool plain = vb_cursor_is_plain(&access->memory);
    int64_t most = vb_min(access->memory.size, hints->aggregators * hints->window);
    char *stage = plain ? NULL : reserve(&exchange->own, most);
    for (int64_t index = 0; index < hints->aggregators; index++) {
        struct vb_cursor place = part_in_window(access, &access->portion, index);
        int64_t bytes = vb_cursor_remaining(&place);
        if (bytes == 0 || index == exchange->index)
            continue;
        struct vb_cursor memory = own_data(access, &place);
        if (!plain && step == PACK_AND_SEND)
            vb_cursor_gather(&memory, stage, bytes);
        if (!plain && step == UNPACK)
            vb_cursor_scatter(&memory, stage, bytes);
        if (step != UNPACK)
            post(access, step == PACK_AND_SEND, plain ? vb_cursor_address(&memory) : stage, bytes,
                 aggregator_rank(access->file, index), DATA_TAG);
        stage = vb_displace(stage, bytes);
    }
}

static void copy_shares(struct vb_access *access, char *window)
{
    const struct vb_exchange *exchange = access->exchange;
    for (const struct share *share = exchange->shares; share < exchange->shares_end; share++) {
        struct vb_cursor place = vb_cursor_over(share->place, window, exchange->first);
        struct vb_cursor data = share->data;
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
    for (const struct share *share = exchange->shares; share < exchange->shares_end; share++) {
        struct vb_cursor place = vb_cursor_over(share->place, covered, exchange->first);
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
    struct vb_cursor done = part_of(&access->portion, 0, exchange->high);
    access->memory.position = access->disk_error ? 0 : vb_cursor_remaining(&done);
    leave(access);
}

static bool has_window(const struct vb_exchange *exchange)
{
    return exchange->end > exchange->first;
}

static void start_round(struct vb_access *access);

static void next_round(struct vb_access *access)
{
    const struct vb_file_hints *hints = &access->file->hints;
    if (!is_writing(access) && !vb_cursor_is_plain(&access->memory))
        move_own(access, UNPACK);
    access->exchange->round_start += hints->aggregators * hints->window;
    access->next = start_round;
}

static void write_received(struct vb_access *access)
{
    access->next = next_round;
    if (has_window(access->exchange))
        vb_access_use_disk(access, write_window);
}

static void send_what_was_read(struct vb_access *access)
{
    access->next = next_round;
    move_own(access, RECEIVE);
    if (has_window(access->exchange))
        post_shares(access, true);
}

static void start_round(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    if (exchange->round_start >= exchange->high) {
        // No rank returns before its data is in the file, or without hearing that it is not.
        access->next = conclude;
        start_allreduce(access, &access->disk_error, 1, MPI_INT64_T, MPI_MAX);
        return;
    }
    find_shares(access);
    access->next = is_writing(access) ? write_received : send_what_was_read;
    if (has_window(exchange) && is_writing(access))
        post_shares(access, false);
    else if (has_window(exchange))
        vb_access_use_disk(access, read_window);
    if (is_writing(access))
        move_own(access, PACK_AND_SEND);
}

// A rank and an aggregator come to the same answer.
static bool reaches(const struct vb_file_hints *hints, const struct claim *claim, int64_t index)
{
    int64_t first = claim->first / hints->window, last = (claim->end - 1) / hints->window;
    int64_t ahead = (index + hints->aggregators - first % hints->aggregators) % hints->aggregators;
    return claim->end > claim->first && ahead <= last - first;
}

static const struct vb_program *view_of(struct vb_access *access, int rank, int64_t bytes)
{
    struct vb_file *file = access->file;
    if (rank == file->comm->rank)
        return access->portion.cursor.program;
    struct vb_program *view = vb_rank_table_get(&file->views, rank);
    if (!view) {
        vb_rank_table_put(&file->views, file->comm->size, rank, view = vb_alloc(bytes));
        post(access, false, view, bytes, rank, VIEW_TAG);
    }
    return view;
}

static void list_shares(struct vb_access *access)
{
    struct vb_exchange *exchange = access->exchange;
    const struct vb_file *file = access->file;
    int count = 0;
    for (int rank = 0; rank < file->comm->size; rank++)
        count += reaches(&file->hints, &exchange->claims[rank], exchange->index);
    exchange->shares_end = exchange->shares = vb_alloc_zeroed(count + 1, sizeof(struct share));
    for (int rank = 0; rank < file->comm->size; rank++) {
        const struct claim *claim = &exchange->claims[rank];
        if (!reaches(&file->hints, claim, exchange->index))
            continue;
        struct vb_cursor cursor = {.base = vb_displace(NULL, claim->displacement),
                                   .program = view_of(access, rank, claim->program_bytes),
                                   .position = claim->position,
                                   .size = claim->size};
        *exchange->shares_end++ = (struct share){
            .rank = rank, .portion = {.cursor = cursor, .first = claim->first, .end = claim->end}};
    }
}

static void exchange_views(struct vb_access *access)
{
    struct vb_file *file = access->file;
    struct vb_exchange *exchange = access->exchange;
    const struct vb_program *mine = access->portion.cursor.program;
    access->next = start_round;
    for (int index = 0; index < file->hints.aggregators; index++) {
        int rank = aggregator_rank(file, index);
        if (rank == file->comm->rank) {
            exchange->index = index;
            list_shares(access);
        } else if (reaches(&file->hints, &exchange->claims[file->comm->rank], index) &&
                   !vb_rank_table_get(&file->view_sent_to, rank)) {
            vb_rank_table_put(&file->view_sent_to, file->comm->size, rank, file);
            post(access, true, mine, mine->bytes, rank, VIEW_TAG);
        }
    }
    free(exchange->claims);
    exchange->claims = NULL;
}

static bool aggregating_pays(const struct vb_exchange *exchange)
{
    const __int128 *sums = exchange->sums;
    __int128 range = (__int128)exchange->maxima[END] + exchange->maxima[NEGATED_FIRST];
    return !exchange->maxima[UNSUITABLE] && sums[RANKS_WITH_DATA] > 1 && sums[SPANS] >= range &&
           sums[BYTES] < sums[RUNS] * LONG_RUN && sums[BYTES] * MAX_SPARSENESS >= range &&
           sums[BYTES] <= range * MAX_OVERLAP && exchange->high <= INT64_MAX / 2;
}

static void decide(struct vb_access *access)
{
    const struct vb_file *file = access->file;
    const struct vb_portion *portion = &access->portion;
    struct vb_exchange *exchange = access->exchange;
    exchange->high = vb_min(exchange->maxima[END], exchange->maxima[FILE_SIZE]);
    if (!aggregating_pays(exchange)) {
        leave(access);
        vb_access_alone(access);
        return;
    }
    two_phase_calls++;
    int64_t round = file->hints.aggregators * file->hints.window;
    exchange->round_start = -exchange->maxima[NEGATED_FIRST] / round * round;
    exchange->claims = vb_alloc_zeroed(file->comm->size, sizeof(struct claim));
    exchange->claims[file->comm->rank] = (struct claim){
        portion->first,           portion->end,         file->view.displacement,
        portion->cursor.position, portion->cursor.size, portion->cursor.program->bytes};
    struct vb_blocks claims = vb_blocks(exchange->claims, sizeof(struct claim), vb_type_byte);
    access->next = exchange_views;
    access->pending++;
    vb_coll_start_then(
        file->comm, vb_move_call(VB_ALLGATHER, vb_blocks(MPI_IN_PLACE, 0, vb_type_byte), claims, 0),
        collective_done, access);
}

static void summarise(struct vb_access *access)
{
    access->next = decide;
    start_allreduce(access, access->exchange->sums, SUMS, MPI_INTEGER16, MPI_SUM);
    start_allreduce(access, access->exchange->maxima, MAXIMA, MPI_INT64_T, MPI_MAX);
}

// Only a regular file's size says where reads will stop.
static void look_at_size(struct vb_access *access)
{
    struct stat status;
    if (vb_disk_status(access->file, &status) == 0 && S_ISREG(status.st_mode))
        access->exchange->maxima[FILE_SIZE] = status.st_size;
    else
        access->exchange->maxima[UNSUITABLE] = true;
}

void vb_access_together(struct vb_access *access)
{
    const struct vb_file *file = access->file;
    const struct vb_portion *portion = &access->portion;
    if (file->comm->size == 1 || !file->hints.collective_buffering || file->atomic) {
        vb_access_alone(access);
        return;
    }
    int64_t bytes = vb_cursor_remaining(&portion->cursor);
    access->exchange = vb_alloc(sizeof(struct vb_exchange));
    *access->exchange =
        (struct vb_exchange){.sums = {[RANKS_WITH_DATA] = bytes > 0,
                                      [BYTES] = bytes,
                                      [RUNS] = bytes / portion->run_length,
                                      [SPANS] = portion->end - portion->first},
                             .maxima = {[NEGATED_FIRST] = bytes ? -portion->first : -INT64_MAX,
                                        [END] = portion->end,
                                        [FILE_SIZE] = INT64_MAX,
                                        [UNSUITABLE] = !portion->ascends},
                             .index = -1};
    access->next = summarise;
    if (!is_writing(access))
        vb_access_use_disk(access, look_at_size);
}
