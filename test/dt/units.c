// A long list of short blocks becomes a table of units, of every size. It packs, unpacks and lists
// from any byte to any other as its blocks say, and a target measures it so.
//
// build: unit
// run: on=host
#include "dt/construct.h"
#include "dt/cursor.h"
#include "osc/am.h"
#include "support/random.h"

#define BLOCKS_MAX 300
#define COPIES 3
#define BYTES_MAX (COPIES * BLOCKS_MAX * 5 * VB_UNIT_MAX)
#define ROOM (8 * BYTES_MAX)

static struct rng rng;
static int64_t places[BYTES_MAX]; // Of each byte of the data.

// Its first half lies above its second, so that some offsets are negative.
static struct vb_type *draw(int64_t unit, int64_t count)
{
    int64_t values[1 + 2 * BLOCKS_MAX] = {count}, *lengths = values + 1, *starts = lengths + count;
    int64_t size = 0, next = 0;
    for (int64_t at = 0; at < count; at++) {
        next = at == count / 2 ? -8 * unit * (count - at) : next;
        starts[at] = next += unit * rng_between(&rng, 1, 3);
        next += lengths[at] = unit * (at ? rng_between(&rng, 1, 5) : 1);
        for (int64_t byte = 0; byte < lengths[at]; byte++)
            places[size++] = starts[at] + byte;
    }
    struct vb_type *type, *byte = vb_type_byte;
    struct vb_arguments arguments = {MPI_COMBINER_INDEXED, true, 1 + 2 * count, 1, values, &byte};
    CHECK_EQ(vb_type_create(&arguments, &type), MPI_SUCCESS);
    for (int64_t at = size; at < COPIES * size; at++)
        places[at] = places[at - size] + type->extent;
    return type;
}

static void check_range(struct vb_type *type, int64_t first, int64_t bytes)
{
    static char memory[ROOM], expected[ROOM], packed[BYTES_MAX];
    char *origin = memory + ROOM / 4;
    struct vb_cursor start, cursor;
    vb_cursor_init(&start, origin, COPIES, type);
    vb_cursor_seek(&start, first);

    pattern_fill(packed, bytes, first);
    memcpy(expected, memory, ROOM);
    for (int64_t at = 0; at < bytes; at++)
        expected[ROOM / 4 + places[first + at]] = packed[at];
    vb_cursor_unpack((cursor = start, &cursor), packed, bytes);
    CHECK_BYTES(memory, expected, ROOM);

    vb_cursor_pack((cursor = start, &cursor), memset(packed, 0, bytes), bytes);
    CHECK_PATTERN(packed, bytes, first);

    struct vb_span span;
    CHECK(vb_layout_measure(start.program, start.program->bytes, first, bytes, &span));
    for (cursor = start; cursor.position < first + bytes;) {
        int64_t at = cursor.position;
        struct iovec run = vb_cursor_next(&cursor, first + bytes - at);
        int64_t offset = (char *)run.iov_base - origin, length = (int64_t)run.iov_len;
        CHECK(length > 0 && offset >= span.offset && offset + length <= span.offset + span.bytes);
        for (int64_t byte = 0; byte < length; byte++)
            CHECK_EQ(places[at + byte], offset + byte);
    }
}

int main(void)
{
    vb_lock();
    for (int round = 0; round < quick_or_full(100, 5000); round++) {
        test_case("round %d", round);
        rng = rng_stream(round);
        int64_t unit = 1 << round % 5, count = rng_between(&rng, 40, BLOCKS_MAX);
        struct vb_type *type = draw(unit, count);
        const struct vb_program *program = vb_type_program(type, VB_MERGED);
        CHECK(program->root.body == VB_BODY_UNITS && vb_step_unit(&program->root) == unit);
        CHECK_EQ(program->blocks, count);
        check_range(type, 0, COPIES * type->size);
        for (int tries = 0; tries < 10; tries++) {
            int64_t first = rng_below(&rng, COPIES * type->size);
            check_range(type, first, 1 + rng_size(&rng, COPIES * type->size - first - 1));
        }
        vb_type_release(type);
    }
    return 0;
}
