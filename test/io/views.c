// Random views, memory layouts and hints against a model of the file's bytes, in every form of read
// and write. Bytes in the holes of all views keep their values.
//
// build: dt/model.c dt/realise.c
// run: ranks=1,2,5 on=shm
// run: ranks=7 on=shm VERBATIM_IO_SUBGROUP_RANKS=2 args=few
// run: ranks=35 on=shm VERBATIM_IO_SUBGROUP_RANKS=1 args=few only=full limit=600
// run: ranks=70 on=mixed hosts=9 device=mlx5 args=few only=full limit=600
// run: ranks=3 on=ib split=no
// run: ranks=4 on=mixed only=full split=no
// run: ranks=3 on=tcp only=full limit=300
#include "dt/model.h"
#include "support/mpi_check.h"
#include <fcntl.h>

#define MAX_RANKS 70
#define NAME "views.data"

static struct rng rng; // The same on all ranks, so each knows every rank's part.
static int rank, size;

// One rank's access: `bytes` of its view from `offset` on.
struct part {
    int64_t displacement, offset, bytes;
    struct sample memory;
};

// The ranks' tiles take turns in the file, sometimes with a gap after each round of them.
struct plan {
    struct model *tile;
    int64_t period, file_size;
    struct part parts[MAX_RANKS];
    MPI_Datatype filetype;
};

static int64_t place_of(const struct plan *plan, const struct part *part, int64_t byte)
{
    int64_t position = part->offset + byte, entries = plan->tile->entry_count;
    return part->displacement + position / entries * plan->period +
           plan->tile->entries[position % entries].offset;
}

static struct plan draw_plan(void)
{
    struct plan plan = {
        .tile = model_draw(&rng, (struct model_rules){(int)rng_below(&rng, 3), MPI_BYTE, true})};
    int64_t width = plan.tile->true_ub - plan.tile->true_lb, start = rng_size(&rng, 5000);
    int64_t bytes = rng_size(&rng, 40000) / (1 + width / plan.tile->size / 8);
    plan.period = width * size + (rng_one_in(&rng, 2) ? 0 : rng_size(&rng, 20));
    for (int at = 0; at < size; at++) {
        struct part *part = &plan.parts[at];
        part->displacement = start + at * width;
        part->offset = rng_one_in(&rng, 2) ? 0 : rng_size(&rng, 200);
        part->memory = sample_draw(
            &rng, (struct model_rules){(int)rng_below(&rng, 3), MPI_BYTE, false}, bytes, true);
        if (rng_one_in(&rng, 8))
            part->memory.count = 0;
        part->bytes = part->memory.count * part->memory.model->size;
        int64_t end = part->bytes ? place_of(&plan, part, part->bytes - 1) + 1 : 0;
        plan.file_size = end > plan.file_size ? end : plan.file_size;
    }
    MPI_Datatype tile = model_realise(plan.tile, &rng);
    CHECK_OK(MPI_Type_create_resized(tile, 0, plan.period, &plan.filetype));
    CHECK_OK(MPI_Type_commit(&plan.filetype));
    model_release(plan.tile, tile);
    return plan;
}

static void set_view(MPI_File file, struct plan *plan)
{
    MPI_Info info;
    char text[24];
    CHECK_OK(MPI_Info_create(&info));
    snprintf(text, sizeof text, "%d", (int)rng_between(&rng, 1, size));
    CHECK_OK(MPI_Info_set(info, "cb_nodes", text));
    snprintf(text, sizeof text, "%d", (int)(plan->file_size / rng_between(&rng, 1, 12) + 1));
    CHECK_OK(MPI_Info_set(info, "cb_buffer_size", text));
    CHECK_OK(MPI_File_set_view(file, plan->parts[rank].displacement, MPI_BYTE, plan->filetype,
                               "native", info));
    CHECK_OK(MPI_Info_free(&info));
    CHECK_OK(MPI_Type_free(&plan->filetype));
}

enum form { PLAIN, NONBLOCKING, ALL, NONBLOCKING_ALL, SPLIT, FORMS };

// Calls MPI_File_PREFIXreadSUFFIX or the like, with or without an explicit offset.
#define CALL(prefix, suffix, ...)                                                                  \
    (writing    ? explicit ? MPI_File_##prefix##write_at##suffix(file, part->offset, __VA_ARGS__)  \
                           : MPI_File_##prefix##write##suffix(file, __VA_ARGS__)                   \
        : explicit ? MPI_File_##prefix##read_at##suffix(file, part->offset, __VA_ARGS__)           \
                : MPI_File_##prefix##read##suffix(file, __VA_ARGS__))

static int end_split(MPI_File file, bool writing, bool explicit, void *buffer, MPI_Status *status)
{
    if (writing)
        return (explicit ? MPI_File_write_at_all_end : MPI_File_write_all_end)(file, buffer,
                                                                               status);
    return (explicit ? MPI_File_read_at_all_end : MPI_File_read_all_end)(file, buffer, status);
}

// Returns the bytes moved.
static int64_t access_file(MPI_File file, const struct part *part, bool writing)
{
    enum form form = rng_below(&rng, FORMS);
    bool explicit = rng_one_in(&rng, 2);
    void *buffer = part->memory.layout.origin;
    int count = part->memory.count, bytes;
    MPI_Datatype type = part->memory.type;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    CHECK_OK(MPI_File_seek(file, explicit ? 1 : part->offset, MPI_SEEK_SET));
    CHECK_OK(form == PLAIN             ? CALL(, , buffer, count, type, &status)
             : form == NONBLOCKING     ? CALL(i, , buffer, count, type, &request)
             : form == ALL             ? CALL(, _all, buffer, count, type, &status)
             : form == NONBLOCKING_ALL ? CALL(i, _all, buffer, count, type, &request)
                                       : CALL(, _all_begin, buffer, count, type));
    if (request != MPI_REQUEST_NULL)
        CHECK_OK(MPI_Wait(&request, &status));
    if (form == SPLIT)
        CHECK_OK(end_split(file, writing, explicit, buffer, &status));
    CHECK_OK(MPI_Get_count(&status, MPI_BYTE, &bytes));
    MPI_Offset pointer;
    CHECK_OK(MPI_File_get_position(file, &pointer));
    CHECK_EQ(pointer,
             explicit ? 1 : part->offset + (form == PLAIN || form == ALL ? bytes : part->bytes));
    return bytes;
}

static void put_file(const char *bytes, int64_t length)
{
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        int fd = open(NAME, O_WRONLY);
        CHECK(write(fd, bytes, length) == length && ftruncate(fd, length) == 0 && close(fd) == 0);
    }
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void check_write(MPI_File file, const struct plan *plan, char *expected)
{
    put_file(expected, plan->file_size);
    CHECK_EQ(access_file(file, &plan->parts[rank], true), plan->parts[rank].bytes);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank != 0)
        return;
    for (const struct part *part = plan->parts; part < plan->parts + size; part++)
        for (int64_t byte = 0; byte < part->bytes; byte++)
            expected[place_of(plan, part, byte)] =
                part->memory.layout.memory[part->memory.layout.places[byte]];
    char *found = test_alloc(plan->file_size + 1);
    int fd = open(NAME, O_RDONLY);
    CHECK_EQ(read(fd, found, plan->file_size + 1), plan->file_size);
    CHECK_BYTES(found, expected, plan->file_size);
    close(fd);
    free(found);
}

// The file often ends within the data.
static void check_read(MPI_File file, const struct plan *plan, const char *contents)
{
    int64_t length = rng_one_in(&rng, 2) ? plan->file_size : rng_between(&rng, 0, plan->file_size);
    const struct part *part = &plan->parts[rank];
    const struct layout *layout = &part->memory.layout;
    char *packed = test_alloc(part->bytes);
    int64_t bytes = 0;
    for (; bytes < part->bytes && place_of(plan, part, bytes) < length; bytes++)
        packed[bytes] = contents[place_of(plan, part, bytes)];
    char *expected = layout_after(layout, packed, bytes);
    put_file(contents, length);
    CHECK_EQ(access_file(file, part, false), bytes);
    CHECK_BYTES(layout->memory, expected, layout->memory_size);
    free(packed);
    free(expected);

    MPI_Offset end, byte;
    CHECK_OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    CHECK_OK(MPI_File_get_position(file, &end));
    CHECK_OK(MPI_File_get_byte_offset(file, end, &byte));
    CHECK_EQ(byte, place_of(plan, part, end - part->offset));
    CHECK(byte >= length && (end == 0 || place_of(plan, part, end - 1 - part->offset) < length));
}

int main(int count, char **arguments)
{
    CHECK_OK(MPI_Init(&count, &arguments));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK_LE(size, MAX_RANKS);
    MPI_File file;
    CHECK_OK(
        MPI_File_open(MPI_COMM_WORLD, NAME, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    struct counter two_phase = counter_start("io_two_phase_calls");
    int64_t rounds = count > 1 ? 40 : quick_or_full(200, 3000) / (test_is_emulated() ? 5 : 1);
    for (int round = 0; round < rounds; round++) {
        test_case("round %d", round);
        rng = rng_stream(round);
        struct plan plan = draw_plan();
        char *contents = test_alloc(plan.file_size);
        set_view(file, &plan);
        CHECK_OK(MPI_File_set_atomicity(file, rng_one_in(&rng, 10)));
        pattern_fill(contents, plan.file_size, round);
        check_write(file, &plan, contents);
        pattern_fill(contents, plan.file_size, round + rounds);
        check_read(file, &plan, contents);
        free(contents);
        for (int at = 0; at < size; at++)
            sample_free(plan.parts[at].memory);
        model_free(plan.tile);
    }
    CHECK_GE(counter_finish(two_phase), size > 1 ? rounds / 4 : 0);
    CHECK_OK(MPI_File_close(&file));
    return MPI_Finalize();
}
