// Collective access. Where the ranks' short runs interleave, the file is cut into chunks that are
// dealt round-robin to a few aggregators. An aggregator knows the views of the ranks that it
// serves, so only data travels: it runs each view's loop program over its chunk, and reads or
// writes the chunk whole.
#include "coll/coll.h"
#include "io/access.h"
#include "p2p/p2p.h"
#include "util/memory.h"

// Limits on the data's size against the range it lies in: chunks should be neither nearly empty
// nor filled many times over.
#define MAX_SPARSENESS 64
#define MAX_OVERLAP 4

enum { VIEW_TAG, DATA_TAG };

static uint64_t two_phase_calls;
VB_COUNTER(two_phase_calls, "io_two_phase_calls", VB_EVENTS,
           "Collective reads and writes that went through aggregators.");

// Whether to aggregate follows from sums and maxima over the ranks.
enum { RANKS_WITH_DATA, BYTES, RUNS, SPANS, SUMS };
enum { NEGATED_FIRST, END, FILE_SIZE, UNSUITABLE, SHORTEST_LONG_RUN, MAXIMA };

// What each rank then tells all the others of its portion.
struct descriptor {
    int64_t first, end;
    int64_t displacement, position, size, program_bytes; // Of its cursor.
};

// A rank whose portion reaches over some of this aggregator's chunks.
struct share {
    int rank;
    struct vb_portion portion;
    struct vb_cursor place, data; // For this round.
};

struct staging_buffer {
    char *bytes;
    int64_t size;
};

struct vb_two_phase {
    __int128 sums[SUMS];
    int64_t maxima[MAXIMA];
    struct descriptor *descriptors; // By rank, only until the shares are known.
    int64_t high;                   // Where the data ends.
    int64_t round_start;            // The offset of this round's first chunk.
    struct staging_buffer own;      // This rank's packed data for the round, unless it is plain.

    // On an aggregator.
    int index; // Among the aggregators, or -1.
    struct share *shares, *shares_end;
    int64_t first, end; // The part of this round's chunk that has data.
    struct staging_buffer others, chunk, covered;
};

static char *reserve(struct staging_buffer *buffer, int64_t size)
{
    if (size > buffer->size) {
        free(buffer->bytes);
        *buffer = (struct staging_buffer){vb_alloc(size), size};
    }
    return buffer->bytes;
}

static bool is_writing(const struct vb_io_access *access)
{
    return access->mode & VB_IO_WRITE;
}

// Spread evenly over the ranks, and so over the hosts.
static int aggregator_rank(const struct vb_file *file, int64_t index)
{
    return (int)(index * file->comm->size / file->hints.aggregators);
}

static void end_two_phase(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    free(job->descriptors);
    free(job->shares);
    free(job->own.bytes);
    free(job->others.bytes);
    free(job->chunk.bytes);
    free(job->covered.bytes);
    free(job);
    access->next = NULL;
}

static void give_up(struct vb_io_access *access)
{
    access->memory.position = 0;
    end_two_phase(access);
}

// An error overrides the next state, so a state names that before it starts any work.
static void collective_done(void *argument, int error)
{
    struct vb_io_access *access = argument;
    if (error) {
        access->next = give_up;
        vb_request_set_error(&access->request, vb_file_communicated(access->file, error));
    }
    vb_io_work_done(access);
}

static void message_done(struct vb_request *request, void *access)
{
    collective_done(access, vb_request_outcome(request));
    vb_request_free(request);
}

static void post(struct vb_io_access *access, bool sending, const void *data, int64_t bytes,
                 int rank, int tag)
{
    struct vb_comm *comm = access->file->comm;
    access->pending++;
    vb_request_then(
        sending ? vb_isend(data, bytes, vb_type_byte, rank, tag, comm, VB_CHANNEL_USER)
                : vb_irecv((void *)data, bytes, vb_type_byte, rank, tag, comm, VB_CHANNEL_USER),
        message_done, access);
}

static void start_allreduce(struct vb_io_access *access, void *values, int count, MPI_Datatype type,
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

static struct vb_cursor part_in_chunk(const struct vb_io_access *access,
                                      const struct vb_portion *portion, int64_t index)
{
    int64_t chunk = access->file->hints.chunk;
    int64_t first = access->two_phase->round_start + index * chunk;
    return part_of(portion, first, vb_min(first + chunk, access->two_phase->high));
}

// This rank's data for a part of its portion.
static struct vb_cursor own_data(const struct vb_io_access *access, const struct vb_cursor *place)
{
    struct vb_cursor data = access->memory;
    vb_cursor_seek(&data, place->position - access->portion.cursor.position);
    return data;
}

// Finds what each rank has in this aggregator's chunk, and makes room for it.
static void find_shares(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    int own_rank = access->file->comm->rank;
    int64_t total = 0;
    job->first = INT64_MAX;
    job->end = 0;
    for (struct share *share = job->shares; share < job->shares_end; share++) {
        struct vb_cursor place = share->place = part_in_chunk(access, &share->portion, job->index);
        if (vb_cursor_remaining(&place) == 0)
            continue;
        total += share->rank == own_rank ? 0 : vb_cursor_remaining(&place);
        job->first = vb_min(job->first, vb_offset_at(place, place.position));
        job->end = vb_max(job->end, vb_offset_at(place, place.size - 1) + 1);
    }
    char *room = reserve(&job->others, total);
    for (struct share *share = job->shares; share < job->shares_end; share++)
        if (share->rank == own_rank) {
            share->data = own_data(access, &share->place);
        } else {
            vb_cursor_init_bytes(&share->data, room, vb_cursor_remaining(&share->place));
            room = vb_displace(room, share->data.size);
        }
}

static void post_shares(struct vb_io_access *access, bool sending)
{
    const struct vb_two_phase *job = access->two_phase;
    for (const struct share *share = job->shares; share < job->shares_end; share++)
        if (share->rank != access->file->comm->rank && share->data.size)
            post(access, sending, share->data.base, share->data.size, share->rank, DATA_TAG);
}

enum own_step { PACK_AND_SEND, RECEIVE, UNPACK };

// Takes one step with this rank's data in each of the round's chunks that is another's.
static void move_own(struct vb_io_access *access, enum own_step step)
{
    struct vb_two_phase *job = access->two_phase;
    const struct vb_file_hints *hints = &access->file->hints;
    bool plain = vb_cursor_is_plain(&access->memory);
    int64_t most = vb_min(access->memory.size, hints->aggregators * hints->chunk);
    char *stage = plain ? NULL : reserve(&job->own, most);
    for (int64_t index = 0; index < hints->aggregators; index++) {
        struct vb_cursor place = part_in_chunk(access, &access->portion, index);
        int64_t bytes = vb_cursor_remaining(&place);
        if (bytes == 0 || index == job->index)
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

static void copy_shares(struct vb_io_access *access, char *chunk)
{
    const struct vb_two_phase *job = access->two_phase;
    for (const struct share *share = job->shares; share < job->shares_end; share++) {
        struct vb_cursor place = vb_cursor_over(share->place, chunk, job->first);
        struct vb_cursor data = share->data;
        if (is_writing(access))
            vb_cursor_copy(&place, &data, vb_cursor_remaining(&place));
        else
            vb_cursor_copy(&data, &place, vb_cursor_remaining(&place));
    }
}

// Marks with 1 each byte of the chunk that some rank writes, and the rest with 0.
static void mark_shares(const struct vb_io_access *access, char *covered)
{
    const struct vb_two_phase *job = access->two_phase;
    char ones[8192];
    memset(ones, 1, sizeof ones);
    memset(covered, 0, job->end - job->first);
    for (const struct share *share = job->shares; share < job->shares_end; share++) {
        struct vb_cursor place = vb_cursor_over(share->place, covered, job->first);
        while (vb_cursor_remaining(&place))
            vb_cursor_unpack(&place, ones, vb_min(vb_cursor_remaining(&place), sizeof ones));
    }
}

// Writes around the holes, whose bytes may be anybody's to change at this moment.
static void write_chunk(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    int64_t size = job->end - job->first;
    char *chunk = reserve(&job->chunk, size), *covered = reserve(&job->covered, size);
    mark_shares(access, covered);
    copy_shares(access, chunk);
    for (const char *run = covered; run && !access->disk_error;) {
        int64_t at = run - covered;
        const char *hole = memchr(run, 0, size - at);
        access->disk_error =
            vb_disk_write(access->file, chunk + at, hole ? hole - run : size - at, job->first + at);
        run = hole ? memchr(hole, 1, covered + size - hole) : NULL;
    }
}

static void read_chunk(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    int64_t size = job->end - job->first, done = 0;
    char *chunk = reserve(&job->chunk, size);
    if (!access->disk_error)
        access->disk_error = vb_disk_read(access->file, chunk, size, job->first, &done);
    memset(chunk + done, 0, size - done);
    copy_shares(access, chunk);
}

static void conclude(struct vb_io_access *access)
{
    const struct vb_two_phase *job = access->two_phase;
    struct vb_cursor done = part_of(&access->portion, 0, job->high);
    access->memory.position = access->disk_error ? 0 : vb_cursor_remaining(&done);
    end_two_phase(access);
}

static bool has_chunk(const struct vb_two_phase *job)
{
    return job->end > job->first;
}

static void start_round(struct vb_io_access *access);

static void next_round(struct vb_io_access *access)
{
    const struct vb_file_hints *hints = &access->file->hints;
    if (!is_writing(access) && !vb_cursor_is_plain(&access->memory))
        move_own(access, UNPACK);
    access->two_phase->round_start += hints->aggregators * hints->chunk;
    access->next = start_round;
}

static void write_received(struct vb_io_access *access)
{
    access->next = next_round;
    if (has_chunk(access->two_phase))
        vb_io_use_disk(access, write_chunk);
}

static void send_what_was_read(struct vb_io_access *access)
{
    access->next = next_round;
    move_own(access, RECEIVE);
    if (has_chunk(access->two_phase))
        post_shares(access, true);
}

static void start_round(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    if (job->round_start >= job->high) {
        // No rank returns before its data is in the file, or without hearing that it is not.
        access->next = conclude;
        start_allreduce(access, &access->disk_error, 1, MPI_INT64_T, MPI_MAX);
        return;
    }
    find_shares(access);
    access->next = is_writing(access) ? write_received : send_what_was_read;
    if (has_chunk(job) && is_writing(access))
        post_shares(access, false);
    else if (has_chunk(job))
        vb_io_use_disk(access, read_chunk);
    if (is_writing(access))
        move_own(access, PACK_AND_SEND);
}

// A rank and an aggregator come to the same answer.
static bool reaches(const struct vb_file_hints *hints, const struct descriptor *descriptor,
                    int64_t index)
{
    int64_t first = descriptor->first / hints->chunk, last = (descriptor->end - 1) / hints->chunk;
    int64_t ahead = (index + hints->aggregators - first % hints->aggregators) % hints->aggregators;
    return descriptor->end > descriptor->first && ahead <= last - first;
}

static const struct vb_program *view_of(struct vb_io_access *access, int rank, int64_t bytes)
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

static void list_shares(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    const struct vb_file *file = access->file;
    int count = 0;
    for (int rank = 0; rank < file->comm->size; rank++)
        count += reaches(&file->hints, &job->descriptors[rank], job->index);
    job->shares_end = job->shares = vb_alloc_zeroed(count + 1, sizeof(struct share));
    for (int rank = 0; rank < file->comm->size; rank++) {
        const struct descriptor *descriptor = &job->descriptors[rank];
        if (!reaches(&file->hints, descriptor, job->index))
            continue;
        struct vb_cursor cursor = {.base = vb_displace(NULL, descriptor->displacement),
                                   .program = view_of(access, rank, descriptor->program_bytes),
                                   .position = descriptor->position,
                                   .size = descriptor->size};
        *job->shares_end++ = (struct share){
            .rank = rank,
            .portion = {.cursor = cursor, .first = descriptor->first, .end = descriptor->end}};
    }
}

static void exchange_views(struct vb_io_access *access)
{
    struct vb_file *file = access->file;
    struct vb_two_phase *job = access->two_phase;
    const struct vb_program *mine = access->portion.cursor.program;
    access->next = start_round;
    for (int index = 0; index < file->hints.aggregators; index++) {
        int rank = aggregator_rank(file, index);
        if (rank == file->comm->rank) {
            job->index = index;
            list_shares(access);
        } else if (reaches(&file->hints, &job->descriptors[file->comm->rank], index) &&
                   !vb_rank_table_get(&file->view_sent_to, rank)) {
            vb_rank_table_put(&file->view_sent_to, file->comm->size, rank, file);
            post(access, true, mine, mine->bytes, rank, VIEW_TAG);
        }
    }
    free(job->descriptors);
    job->descriptors = NULL;
}

static bool aggregating_pays(const struct vb_two_phase *job)
{
    const __int128 *sums = job->sums;
    __int128 range = (__int128)job->maxima[END] + job->maxima[NEGATED_FIRST];
    return !job->maxima[UNSUITABLE] && sums[RANKS_WITH_DATA] > 1 && sums[SPANS] >= range &&
           sums[BYTES] < sums[RUNS] * job->maxima[SHORTEST_LONG_RUN] &&
           sums[BYTES] * MAX_SPARSENESS >= range && sums[BYTES] <= range * MAX_OVERLAP &&
           job->high <= INT64_MAX / 2;
}

static void decide(struct vb_io_access *access)
{
    const struct vb_file *file = access->file;
    const struct vb_portion *portion = &access->portion;
    struct vb_two_phase *job = access->two_phase;
    job->high = vb_min(job->maxima[END], job->maxima[FILE_SIZE]);
    if (!aggregating_pays(job)) {
        end_two_phase(access);
        vb_io_independent(access);
        return;
    }
    two_phase_calls++;
    int64_t round = file->hints.aggregators * file->hints.chunk;
    job->round_start = -job->maxima[NEGATED_FIRST] / round * round;
    job->descriptors = vb_alloc_zeroed(file->comm->size, sizeof(struct descriptor));
    job->descriptors[file->comm->rank] = (struct descriptor){
        portion->first,           portion->end,         file->view.displacement,
        portion->cursor.position, portion->cursor.size, portion->cursor.program->bytes};
    struct vb_blocks descriptors =
        vb_blocks(job->descriptors, sizeof(struct descriptor), vb_type_byte);
    access->next = exchange_views;
    access->pending++;
    vb_coll_start_then(
        file->comm,
        vb_move_call(VB_ALLGATHER, vb_blocks(MPI_IN_PLACE, 0, vb_type_byte), descriptors, 0),
        collective_done, access);
}

static void summarise(struct vb_io_access *access)
{
    access->next = decide;
    start_allreduce(access, access->two_phase->sums, SUMS, MPI_INTEGER16, MPI_SUM);
    start_allreduce(access, access->two_phase->maxima, MAXIMA, MPI_INT64_T, MPI_MAX);
}

// Only a regular file's size says where reads will stop.
static void look_at_size(struct vb_io_access *access)
{
    struct stat status;
    if (vb_disk_status(access->file, &status) == 0 && S_ISREG(status.st_mode))
        access->two_phase->maxima[FILE_SIZE] = status.st_size;
    else
        access->two_phase->maxima[UNSUITABLE] = true;
}

void vb_io_collective(struct vb_io_access *access)
{
    const struct vb_file *file = access->file;
    const struct vb_portion *portion = &access->portion;
    if (file->comm->size == 1 || !file->hints.collective_buffering || file->atomic ||
        file->has_long_runs) {
        vb_io_independent(access);
        return;
    }
    int64_t bytes = vb_cursor_remaining(&portion->cursor);
    access->two_phase = vb_alloc(sizeof(struct vb_two_phase));
    *access->two_phase =
        (struct vb_two_phase){.sums = {[RANKS_WITH_DATA] = bytes > 0,
                                       [BYTES] = bytes,
                                       [RUNS] = bytes / portion->run_length,
                                       [SPANS] = portion->end - portion->first},
                              .maxima = {[NEGATED_FIRST] = bytes ? -portion->first : -INT64_MAX,
                                         [END] = portion->end,
                                         [FILE_SIZE] = INT64_MAX,
                                         [UNSUITABLE] = !portion->ascends,
                                         [SHORTEST_LONG_RUN] = vb_file_long_run(file)},
                              .index = -1};
    access->next = summarise;
    if (!is_writing(access))
        vb_io_use_disk(access, look_at_size);
}
