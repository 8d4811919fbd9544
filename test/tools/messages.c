// What mpirun reads from sockets, its plans and machines: whole, in pieces and damaged.
//
// build: unit src/tools/mpirun/plan.c src/tools/mpirun/machine.c src/tools/mpirun/loop.c -lhwloc
// run: on=host
#include "boot/support/fuzz.h"
#include "tools/mpirun/machine.h"
#include "tools/mpirun/plan.h"

static bool read_plan(const char *bytes, size_t size)
{
    struct vb_reader reader = {bytes, bytes + size, false};
    struct plan plan;
    plan_get(&reader, &plan);
    CHECK(reader.next <= reader.end);
    struct vb_host_map map = {0};
    if (!reader.bad && plan.size < 100 && vb_host_map_parse(&map, "(vector,(0,2,1))", plan.size)) {
        plan_pick_ranks(&plan, &map);
        CHECK_EQ(plan.rank_count, (plan.size + 1) / 2);
    }
    vb_host_map_free(&map);
    for (int index = 0; !reader.bad && index < plan.rank_count; index++)
        CHECK(plan.ranks[index].rank < plan.size &&
              plan.programs[plan.ranks[index].program].argv[0]);
    plan_free(&plan);
    return !reader.bad;
}

static void check_plans(struct rng *rng, int64_t rounds)
{
    struct plan plan = {
        .size = 2,
        .input_ranks = "0,2-4",
        .environment = (char *[]){"A=b", NULL},
        .program_count = 1,
        .programs = &(struct program){.argv = (char *[]){"echo", "", NULL}, .rank_count = 2}};
    struct vb_bytes message = {0};
    plan_put(&message, &plan);
    size_t size = vb_bytes_size(&message);
    for (size_t part = 0; part <= size; part++)
        CHECK_EQ(read_plan(message.data, part), part == size);
    while (rounds--) {
        struct sample sample = fuzz_damage(rng, message.data, size, "\1\2\x7f\xff");
        read_plan(sample.bytes, sample.size);
        free(sample.bytes);
    }
    vb_bytes_free(&message);
}

// Whatever is accepted can be walked.
static void check_machines(struct rng *rng, int64_t rounds)
{
    struct vb_bytes message = {0};
    machine_put(&message, machine_own());
    struct vb_reader whole = vb_bytes_reader(&message);
    const struct machine *copy = machine_get(&whole);
    CHECK_EQ(copy->count, machine_own()->count);
    CHECK_BYTES(copy->processors, machine_own()->processors,
                copy->count * sizeof(struct processor));
    while (rounds--) {
        struct sample sample =
            fuzz_damage(rng, message.data, vb_bytes_size(&message), "\1\2\x7f\xff");
        copy = machine_get(&(struct vb_reader){sample.bytes, sample.bytes + sample.size, false});
        for (enum level level = 0; copy && level < LEVEL_COUNT; level++)
            CHECK_LE(machine_count(copy, level, machine_span(copy)), copy->count);
        free(sample.bytes);
    }
    vb_bytes_free(&message);
}

int main(void)
{
    struct rng rng = rng_stream(0);
    check_plans(&rng, quick_or_full(30000, 2000000));
    check_machines(&rng, quick_or_full(3000, 100000));
    return 0;
}
