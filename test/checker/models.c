// Type signatures and footprints of random datatypes agree with their type maps, entry by entry.
// A checksum changes with any byte of the data, and with none of the gaps.
//
// build: static dt/model.c dt/realise.c
// run: ranks=1 on=shm
#include "checker/checksum.h"
#include "checker/footprint.h"
#include "dt/model.h"
#include "dt/signature.h"
#include "support/mpi_check.h"

enum { BYTES = 4096, SPACE = 1 << 20 };

struct typed_data {
    struct model *model;
    MPI_Datatype handle;
    struct vb_type *type;
    int64_t count;
};

static struct rng rng;

static struct typed_data draw(MPI_Datatype only)
{
    struct typed_data sample = {
        .model = model_draw(&rng, (struct model_rules){.depth = 3, .only = only})};
    sample.handle = model_realise(sample.model, &rng);
    sample.type = vb_type_of(sample.handle);
    sample.count = rng_between(&rng, 0, vb_min(model_count(sample.model, BYTES), 5));
    return sample;
}

static void discard(struct typed_data sample)
{
    model_release(sample.model, sample.handle);
    model_free(sample.model);
}

// A struct of the first entries one by one, in which `changed` is of another type of its size.
static MPI_Datatype flat_copy(struct typed_data sample, int entries, int changed)
{
    int *ones = test_alloc(entries * sizeof *ones);
    MPI_Aint *places = test_alloc(entries * sizeof *places);
    MPI_Datatype *types = test_alloc(entries * sizeof(MPI_Datatype)), flat;
    for (int at = 0; at < entries; at++) {
        const struct entry *entry = &sample.model->entries[at % sample.model->entry_count];
        ones[at] = at == changed ? entry->size : 1;
        types[at] = at != changed                                    ? entry->basic
                    : entry->size == 1 && entry->basic == MPI_C_BOOL ? MPI_CHAR
                                                                     : MPI_C_BOOL;
    }
    CHECK_OK(MPI_Type_create_struct(entries, ones, places, types, &flat));
    free(ones);
    free(places);
    free(types);
    return flat;
}

static enum vb_likeness likeness_of_flat(struct typed_data sample, int entries, int changed)
{
    MPI_Datatype flat = flat_copy(sample, entries, changed);
    struct vb_signature sent = vb_signature_of(1, vb_type_of(flat));
    CHECK_OK(MPI_Type_free(&flat));
    return vb_signature_fits(&sent, sample.count, sample.type);
}

static void check_signature(void)
{
    struct typed_data sample = draw(0);
    int all = (int)(sample.count * sample.model->entry_count),
        some = (int)rng_between(&rng, 0, all);
    CHECK_EQ(vb_signature_of(sample.count, sample.type).bytes, sample.count * sample.model->size);
    CHECK_EQ(likeness_of_flat(sample, all, -1), VB_SAME_TYPES);
    CHECK_EQ(likeness_of_flat(sample, some, -1), VB_SAME_TYPES);
    if (sample.model->entry_count)
        CHECK_EQ(likeness_of_flat(sample, all + 1, -1), VB_OTHER_TYPES);
    if (some && !vb_signature_of(1, sample.type).is_packed)
        CHECK_NE(likeness_of_flat(sample, some, (int)rng_below(&rng, some)), VB_SAME_TYPES);
    discard(sample);
}

static enum vb_likeness likeness(int count, MPI_Datatype one, int other_count, MPI_Datatype other)
{
    struct vb_signature sent = vb_signature_of(count, vb_type_of(one));
    return vb_signature_fits(&sent, other_count, vb_type_of(other));
}

static void check_predefined(void)
{
    CHECK_EQ(likeness(1, MPI_2INT, 2, MPI_INT), VB_SAME_TYPES);
    CHECK_EQ(likeness(1, MPI_FLOAT, 1, MPI_FLOAT_INT), VB_SAME_TYPES);
    CHECK_EQ(likeness(8, MPI_PACKED, 2, MPI_DOUBLE), VB_SAME_TYPES);
    CHECK_EQ(likeness(8, MPI_BYTE, 2, MPI_DOUBLE), VB_SAME_FORMATS);
    CHECK_EQ(likeness(3, MPI_INT, 3, MPI_INTEGER), VB_SAME_FORMATS);
    CHECK_EQ(likeness(1, MPI_C_DOUBLE_COMPLEX, 2, MPI_DOUBLE), VB_SAME_FORMATS);
    CHECK_EQ(likeness(1, MPI_DOUBLE, 1, MPI_C_DOUBLE_COMPLEX), VB_OTHER_TYPES);
    CHECK_EQ(likeness(2, MPI_INT, 1, MPI_LONG), VB_OTHER_TYPES);
    CHECK_EQ(likeness(1, MPI_INT, 1, MPI_UNSIGNED), VB_OTHER_TYPES);
    CHECK_EQ(likeness(0, MPI_INT, 0, MPI_FLOAT), VB_SAME_TYPES);
}

// Adds `mark` to each of its bytes, and gives the lowest that had it already, or SPACE.
static int64_t paint(char *space, struct typed_data sample, int64_t origin, int mark)
{
    int64_t doubled = SPACE;
    for (int64_t copy = 0; copy < sample.count; copy++)
        for (const struct entry *entry = sample.model->entries;
             entry < sample.model->entries + sample.model->entry_count; entry++)
            for (int byte = 0; byte < entry->size; byte++) {
                int64_t at = origin + copy * model_extent(sample.model) + entry->offset + byte;
                doubled = space[at] & mark ? vb_min(doubled, at) : doubled;
                space[at] = (char)(space[at] | mark);
            }
    return doubled;
}

// True if they overlap.
static bool check_footprints(char *space, const struct typed_data *samples)
{
    struct vb_footprint footprints[2];
    memset(space, 0, SPACE);
    for (int at = 0; at < 2; at++) {
        int64_t origin = SPACE / 2 + (int64_t)rng_below(&rng, 64);
        int64_t doubled = paint(space, samples[at], origin, 1 << at);
        footprints[at] = vb_footprint_make(
            &(struct vb_items){space + origin, samples[at].count, samples[at].type}, 1);
        CHECK_EQ(footprints[at].overlaps_itself, doubled < SPACE);
        CHECK(doubled == SPACE || footprints[at].doubled == (uintptr_t)(space + doubled));
    }
    uintptr_t first;
    const char *shared = memchr(space, 3, SPACE);
    CHECK_EQ(vb_footprints_overlap(footprints, footprints + 1, &first), shared != NULL);
    CHECK(!shared || first == (uintptr_t)shared);
    vb_footprint_free(footprints);
    vb_footprint_free(footprints + 1);
    return shared;
}

static void check_checksum(struct typed_data sample)
{
    int64_t count = model_count(sample.model, (int64_t)rng_size(&rng, 40000));
    struct layout layout = layout_new(sample.model, count, 1);
    struct vb_items items = {layout.origin, count, sample.type};
    uint64_t before = vb_checksum(&items, 1);
    int64_t changed = layout.size && rng_one_in(&rng, 2)
                          ? layout.places[rng_below(&rng, layout.size)]
                          : (int64_t)rng_below(&rng, layout.memory_size);
    bool is_data = false;
    for (int64_t at = 0; at < layout.size; at++)
        is_data |= layout.places[at] == changed;
    layout.memory[changed] = (char)(layout.memory[changed] ^ 1 << rng_below(&rng, 8));
    CHECK_EQ(vb_checksum(&items, 1) != before, is_data);
    layout_free(layout);
}

static bool fits(struct typed_data sample)
{
    struct vb_span span = vb_type_span(sample.type, sample.count);
    return span.offset > -SPACE / 4 && span.offset + span.bytes < SPACE / 4;
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    rng = rng_stream(0);
    check_predefined();
    char *space = test_alloc(SPACE);
    int outcomes[2] = {0};
    for (int round = 0; round < quick_or_full(1000, 20000); round++) {
        test_case("round %d", round);
        check_signature();
        struct typed_data samples[2] = {draw(0), draw(MPI_SHORT)};
        check_checksum(samples[0]);
        if (fits(samples[0]) && fits(samples[1]))
            outcomes[check_footprints(space, samples)]++;
        discard(samples[0]);
        discard(samples[1]);
    }
    CHECK(outcomes[0] > 50 && outcomes[1] > 50);
    free(space);
    return MPI_Finalize();
}
