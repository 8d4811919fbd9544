// Collective access. Where the ranks' short runs interleave, the file is cut into chunks that are
// dealt round-robin to a few aggregators, which read or write them whole.
//
// In each subgroup (io/subgroups.h), a collector gathers the data for some of the chunks. It knows
// the views of the ranks that it serves, so only data travels: it runs each view's loop program
// over the chunk. A chunk's aggregator is its collector in one subgroup, and the others relay
// pieces to it.
#include "coll/coll.h"
#include "io/relay.h"
#include "util/memory.h"

// Limits on the data's size against the range it lies in: chunks should be neither nearly empty
// nor filled many times over.
#define MAX_SPARSENESS 64
#define MAX_OVERLAP 4

static uint64_t two_phase_calls;
VB_COUNTER(two_phase_calls, "io_two_phase_calls", VB_EVENTS,
           "Collective reads and writes that went through aggregators.");

// Whether to aggregate follows from sums and maxima over the ranks.
enum { RANKS_WITH_DATA, BYTES, RUNS, SPANS, SUMS };
enum { NEGATED_FIRST, END, FILE_SIZE, UNSUITABLE, SHORTEST_LONG_RUN, MAXIMA };

// What each rank then tells its subgroup's collectors of its portion.
struct descriptor {
    int64_t first, end;
    int64_t displacement, position, size, program_bytes; // Of its cursor.
};

// A rank whose portion reaches over some of this collector's chunks.
struct share {
    int rank;
    struct vb_portion portion;
};

// What a share has in a chunk.
struct chunk_part {
    int rank;
    struct vb_cursor place, data;
};

struct chunk {
    int number;         // In the round.
    int64_t first, end; // The range that has data of this subgroup.
    struct chunk_part *parts, *parts_end;
};

struct vb_two_phase {
    __int128 sums[SUMS];
    int64_t maxima[MAXIMA];
    struct descriptor descriptor;
    int64_t high;        // Where the data ends.
    int64_t round_start; // The offset of this round's first chunk.

    // On a collector.
    int collector;                  // Which one this rank is, or -1.
    struct descriptor *descriptors; // Of the subgroup, only until the shares are known.
    struct share *shares, *shares_end;
    struct chunk *chunks, *chunks_end; // Those of this round in which the subgroup has data.
    struct chunk_part *parts;
    struct vb_io_relay relay;
};

static bool is_writing(const struct vb_io_access *access)
{
    return access->mode & VB_IO_WRITE;
}

// In each subgroup. They take a round's chunks in turn.
static int collector_count(const struct vb_file *file)
{
    return (int)vb_min(file->hints.aggregators, file->subgroups.width);
}

static int member_rank(const struct vb_file *file, int place)
{
    return vb_subgroup_rank(&file->subgroups, file->subgroups.ours, place);
}

static int collector_rank(const struct vb_file *file, int64_t collector)
{
    return member_rank(file, (int)(collector * file->subgroups.width / collector_count(file)));
}

static int aggregating_subgroup(const struct vb_file *file, int64_t chunk)
{
    return (int)(chunk * file->subgroups.count / file->hints.aggregators);
}

#define EACH_CHUNK_OF(number, collector, file)                                                     \
    for (int number = (collector); (number) < (file)->hints.aggregators;                           \
         (number) += collector_count(file))

static void end_two_phase(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    free(job->descriptors);
    free(job->shares);
    free(job->chunks);
    free(job->parts);
    vb_io_relay_clear(&job->relay);
    free(job);
    vb_io_room_trim(access->file->room, access->file->hints.chunk);
    access->next = NULL;
}

static void give_up(struct vb_io_access *access)
{
    access->memory.position = 0;
    end_two_phase(access);
}

static void start_allreduce(struct vb_io_access *access, void *values, int count, MPI_Datatype type,
                            MPI_Op op)
{
    access->pending++;
    vb_coll_start_then(access->file->comm,
                       vb_reduction_call(VB_ALLREDUCE, MPI_IN_PLACE, values, count,
                                         vb_type_of(type), vb_op_of(op), 0),
                       vb_io_communicated, access);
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
                                      const struct vb_portion *portion, int64_t number)
{
    int64_t chunk = access->file->hints.chunk;
    int64_t first = access->two_phase->round_start + number * chunk;
    return part_of(portion, first, vb_min(first + chunk, access->two_phase->high));
}

// This rank's data for a part of its portion.
static struct vb_cursor own_data(const struct vb_io_access *access, const struct vb_cursor *place)
{
    struct vb_cursor data = access->memory;
    vb_cursor_seek(&data, place->position - access->portion.cursor.position);
    return data;
}

// Returns the bytes of other ranks' parts.
static int64_t find_parts(const struct vb_io_access *access, struct chunk *chunk)
{
    const struct vb_two_phase *job = access->two_phase;
    int64_t total = 0;
    for (const struct share *share = job->shares; share < job->shares_end; share++) {
        struct vb_cursor place = part_in_chunk(access, &share->portion, chunk->number);
        if (vb_cursor_remaining(&place) == 0)
            continue;
        *chunk->parts_end++ = (struct chunk_part){.rank = share->rank, .place = place};
        total += share->rank == access->file->comm->rank ? 0 : vb_cursor_remaining(&place);
        chunk->first = vb_min(chunk->first, vb_offset_at(place, place.position));
        chunk->end = vb_max(chunk->end, vb_offset_at(place, place.size - 1) + 1);
    }
    return total;
}

// Finds what each rank has in this collector's chunks, and makes room for it.
static void find_chunks(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    struct chunk_part *end = job->parts;
    int64_t total = 0;
    job->chunks_end = job->chunks;
    EACH_CHUNK_OF (number, job->collector, access->file) {
        struct chunk chunk = {number, INT64_MAX, 0, end, end};
        total += find_parts(access, &chunk);
        if (chunk.parts_end > end)
            *job->chunks_end++ = chunk;
        end = chunk.parts_end;
    }
    char *room = vb_io_buffer_reserve(&access->file->room->others, total);
    for (struct chunk_part *part = job->parts; part < end; part++)
        if (part->rank == access->file->comm->rank) {
            part->data = own_data(access, &part->place);
        } else {
            vb_cursor_init_bytes(&part->data, room, vb_cursor_remaining(&part->place));
            room = vb_displace(room, part->data.size);
        }
}

static void post_parts(struct vb_io_access *access, bool sending)
{
    const struct vb_two_phase *job = access->two_phase;
    for (const struct chunk *chunk = job->chunks; chunk < job->chunks_end; chunk++)
        for (const struct chunk_part *part = chunk->parts; part < chunk->parts_end; part++)
            if (part->rank != access->file->comm->rank)
                vb_io_post(access, sending, part->data.base, part->data.size, part->rank,
                           VB_IO_DATA_TAG);
}

enum own_step { PACK_AND_SEND, RECEIVE, UNPACK };

// Takes one step with this rank's data in each of the round's chunks that another collects.
static void move_own(struct vb_io_access *access, enum own_step step)
{
    struct vb_two_phase *job = access->two_phase;
    const struct vb_file_hints *hints = &access->file->hints;
    bool plain = vb_cursor_is_plain(&access->memory);
    int64_t most = vb_min(access->memory.size, hints->aggregators * hints->chunk);
    char *stage = plain ? NULL : vb_io_buffer_reserve(&access->file->room->own, most);
    for (int64_t number = 0; number < hints->aggregators; number++) {
        struct vb_cursor place = part_in_chunk(access, &access->portion, number);
        int64_t bytes = vb_cursor_remaining(&place);
        int64_t collector = number % collector_count(access->file);
        if (bytes == 0 || collector == job->collector)
            continue;
        struct vb_cursor memory = own_data(access, &place);
        if (!plain && step == PACK_AND_SEND)
            vb_cursor_gather(&memory, stage, bytes);
        if (!plain && step == UNPACK)
            vb_cursor_scatter(&memory, stage, bytes);
        if (step != UNPACK)
            vb_io_post(access, step == PACK_AND_SEND, plain ? vb_cursor_address(&memory) : stage,
                       bytes, collector_rank(access->file, collector), VB_IO_DATA_TAG);
        stage = vb_displace(stage, bytes);
    }
}

// Between the image and the ranks' data.
static void copy_parts(struct vb_io_access *access, const struct chunk *chunk)
{
    const struct vb_io_image *image = &access->file->room->image;
    for (const struct chunk_part *part = chunk->parts; part < chunk->parts_end; part++) {
        struct vb_cursor place = vb_cursor_over(part->place, image->data.bytes, image->first);
        struct vb_cursor data = part->data;
        if (is_writing(access))
            vb_cursor_copy(&place, &data, vb_cursor_remaining(&place));
        else
            vb_cursor_copy(&data, &place, vb_cursor_remaining(&place));
    }
}

// Has the image show which bytes the subgroup accesses, with their data for a write.
static void assemble(struct vb_io_access *access, const struct chunk *chunk)
{
    struct vb_io_image *image = &access->file->room->image;
    vb_io_image_move(image, chunk->first, chunk->end);
    vb_io_image_unmark(image);
    for (const struct chunk_part *part = chunk->parts; part < chunk->parts_end; part++)
        vb_io_image_mark(image, part->place);
    if (is_writing(access))
        copy_parts(access, chunk);
}

// The first error stays, and ends the writing.
static void access_image(struct vb_io_access *access)
{
    struct vb_io_image *image = &access->file->room->image;
    if (!is_writing(access)) {
        int number = vb_io_image_read(image, access->file);
        access->disk_error = access->disk_error ?: number;
    } else if (!access->disk_error) {
        access->disk_error = vb_io_image_write(image, access->file);
    }
}

// The next four are work for vb_io_use_disk(). This one is all of it with only one subgroup.
static void access_chunk(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    struct vb_io_image *image = &access->file->room->image;
    if (is_writing(access))
        assemble(access, job->chunks);
    else
        vb_io_image_move(image, job->chunks->first, job->chunks->end);
    access_image(access);
    if (!is_writing(access))
        copy_parts(access, job->chunks);
}

static void cut_pieces(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    struct vb_io_image *image = &access->file->room->image;
    for (const struct chunk *chunk = job->chunks; chunk < job->chunks_end; chunk++) {
        struct vb_io_piece label = {.to = aggregating_subgroup(access->file, chunk->number),
                                    .from = access->file->subgroups.ours,
                                    .chunk = chunk->number};
        assemble(access, chunk);
        vb_io_image_cut(image, &label, is_writing(access), &job->relay.pieces);
    }
}

// A rank aggregates at most one chunk, so all are of that. Their answers take their place.
static void access_pieces(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    struct vb_io_image *image = &access->file->room->image;
    struct vb_bytes pieces = job->relay.pieces;
    job->relay.pieces = (struct vb_bytes){0};
    int64_t first = INT64_MAX, end = 0;
    VB_EACH_PIECE (piece, &pieces) {
        first = vb_min(first, piece->first);
        end = vb_max(end, piece->end);
    }
    vb_io_image_move(image, first, end);
    if (is_writing(access)) {
        vb_io_image_unmark(image);
        VB_EACH_PIECE (piece, &pieces)
            vb_io_image_paste(image, piece);
    }
    access_image(access);
    if (!is_writing(access))
        VB_EACH_PIECE (piece, &pieces)
            vb_io_image_answer(image, piece, &job->relay.pieces);
    vb_bytes_free(&pieces);
}

static void take_answers(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    struct vb_io_image *image = &access->file->room->image;
    for (const struct chunk *chunk = job->chunks; chunk < job->chunks_end; chunk++) {
        vb_io_image_move(image, chunk->first, chunk->end);
        VB_EACH_PIECE (piece, &job->relay.pieces)
            if (piece->chunk == chunk->number)
                vb_io_image_paste(image, piece);
        copy_parts(access, chunk);
    }
    vb_bytes_free(&job->relay.pieces);
}

static void conclude(struct vb_io_access *access)
{
    const struct vb_two_phase *job = access->two_phase;
    struct vb_cursor done = part_of(&access->portion, 0, job->high);
    access->memory.position = access->disk_error ? 0 : vb_cursor_remaining(&done);
    end_two_phase(access);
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

static void use_disk_for_chunks(struct vb_io_access *access, vb_io_state *work)
{
    if (access->two_phase->chunks_end > access->two_phase->chunks)
        vb_io_use_disk(access, work);
}

static void send_what_was_read(struct vb_io_access *access)
{
    access->next = next_round;
    move_own(access, RECEIVE);
    post_parts(access, true);
}

static void answers_came(struct vb_io_access *access)
{
    access->next = send_what_was_read;
    use_disk_for_chunks(access, take_answers);
}

static void relay_answers(struct vb_io_access *access)
{
    vb_io_relay_pieces(access, answers_came);
}

static void pieces_came(struct vb_io_access *access)
{
    access->next = is_writing(access) ? next_round : relay_answers;
    if (vb_bytes_size(&access->relay->pieces))
        vb_io_use_disk(access, access_pieces);
}

static void relay_pieces(struct vb_io_access *access)
{
    vb_io_relay_pieces(access, pieces_came);
}

static void serve_chunks(struct vb_io_access *access)
{
    bool relays = access->two_phase->collector >= 0 && access->file->subgroups.count > 1;
    access->next = relays ? relay_pieces : is_writing(access) ? next_round : send_what_was_read;
    use_disk_for_chunks(access, relays ? cut_pieces : access_chunk);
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
    if (job->collector >= 0)
        find_chunks(access);
    access->next = serve_chunks;
    if (is_writing(access)) {
        post_parts(access, false);
        move_own(access, PACK_AND_SEND);
    }
}

// A rank and a collector come to the same answer.
static bool reaches(const struct vb_file *file, const struct descriptor *descriptor, int collector)
{
    const struct vb_file_hints *hints = &file->hints;
    int64_t first = descriptor->first / hints->chunk, last = (descriptor->end - 1) / hints->chunk;
    EACH_CHUNK_OF (number, collector, file)
        if ((number + hints->aggregators - first % hints->aggregators) % hints->aggregators <=
            last - first)
            return descriptor->end > descriptor->first;
    return false;
}

static const struct vb_program *view_of(struct vb_io_access *access, int place, int64_t bytes)
{
    struct vb_file *file = access->file;
    if (place == file->subgroups.place)
        return access->portion.cursor.program;
    struct vb_program *view = vb_rank_table_get(&file->views, place);
    if (!view) {
        vb_rank_table_put(&file->views, file->subgroups.size, place, view = vb_alloc(bytes));
        vb_io_post(access, false, view, bytes, member_rank(file, place), VB_IO_VIEW_TAG);
    }
    return view;
}

static void list_shares(struct vb_io_access *access)
{
    struct vb_two_phase *job = access->two_phase;
    const struct vb_file *file = access->file;
    job->shares_end = job->shares = vb_alloc_zeroed(file->subgroups.size, sizeof(struct share));
    for (int place = 0; place < file->subgroups.size; place++) {
        const struct descriptor *descriptor = &job->descriptors[place];
        if (!reaches(file, descriptor, job->collector))
            continue;
        struct vb_cursor cursor = {.base = vb_displace(NULL, descriptor->displacement),
                                   .program = view_of(access, place, descriptor->program_bytes),
                                   .position = descriptor->position,
                                   .size = descriptor->size};
        *job->shares_end++ = (struct share){
            .rank = member_rank(file, place),
            .portion = {.cursor = cursor, .first = descriptor->first, .end = descriptor->end}};
    }
    free(job->descriptors);
    job->descriptors = NULL;
    size_t most_chunks = (file->hints.aggregators - 1) / collector_count(file) + 1;
    job->chunks = vb_alloc(most_chunks * sizeof(struct chunk));
    job->parts =
        vb_alloc(most_chunks * (job->shares_end - job->shares) * sizeof(struct chunk_part));
}

static void exchange_views(struct vb_io_access *access)
{
    struct vb_file *file = access->file;
    struct vb_two_phase *job = access->two_phase;
    const struct vb_program *mine = access->portion.cursor.program;
    access->next = start_round;
    for (int collector = 0; collector < collector_count(file); collector++) {
        if (collector == job->collector) {
            list_shares(access);
        } else if (reaches(file, &job->descriptor, collector) &&
                   !vb_rank_table_get(&file->view_sent_to, collector)) {
            vb_rank_table_put(&file->view_sent_to, collector_count(file), collector, file);
            vb_io_post(access, true, mine, mine->bytes, collector_rank(file, collector),
                       VB_IO_VIEW_TAG);
        }
    }
}

static void exchange_descriptors(struct vb_io_access *access)
{
    const struct vb_file *file = access->file;
    struct vb_two_phase *job = access->two_phase;
    access->next = exchange_views;
    for (int collector = 0; collector < collector_count(file); collector++)
        if (collector_rank(file, collector) == file->comm->rank)
            job->collector = collector;
        else
            vb_io_post(access, true, &job->descriptor, sizeof job->descriptor,
                       collector_rank(file, collector), VB_IO_VIEW_TAG);
    if (job->collector < 0)
        return;
    job->descriptors = vb_alloc_zeroed(file->subgroups.size, sizeof job->descriptor);
    for (int place = 0; place < file->subgroups.size; place++)
        if (place == file->subgroups.place)
            job->descriptors[place] = job->descriptor;
        else
            vb_io_post(access, false, &job->descriptors[place], sizeof job->descriptor,
                       member_rank(file, place), VB_IO_VIEW_TAG);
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
    struct vb_file *file = access->file;
    const struct vb_portion *portion = &access->portion;
    struct vb_two_phase *job = access->two_phase;
    job->high = vb_min(job->maxima[END], job->maxima[FILE_SIZE]);
    if (!aggregating_pays(job)) {
        end_two_phase(access);
        vb_io_independent(access);
        return;
    }
    two_phase_calls++;
    file->room = file->room ?: VB_NEW(struct vb_io_room);
    int64_t round = file->hints.aggregators * file->hints.chunk;
    job->round_start = -job->maxima[NEGATED_FIRST] / round * round;
    job->descriptor = (struct descriptor){portion->first,          portion->end,
                                          file->view.displacement, portion->cursor.position,
                                          portion->cursor.size,    portion->cursor.program->bytes};
    exchange_descriptors(access);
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
                              .collector = -1};
    access->relay = &access->two_phase->relay;
    access->give_up = give_up;
    access->next = summarise;
    if (!is_writing(access))
        vb_io_use_disk(access, look_at_size);
}
