// What mpirun reads from sockets, PMI-2 requests and its own plans: whole, in pieces and damaged.
//
// build: unit src/tools/mpirun/pmi_parse.c src/tools/mpirun/plan.c
// run: on=host
#include "boot/support/fuzz.h"
#include "tools/mpirun/plan.h"
#include "tools/mpirun/pmi_parse.h"

static struct pmi_request request;

static enum pmi_result parse(const char *bytes, size_t size)
{
    struct vb_bytes input = {0};
    vb_bytes_append(&input, bytes, size);
    enum pmi_result result = pmi_parse(&input, &request);
    CHECK(result != PMI_COMPLETE || vb_bytes_size(&input) < size);
    CHECK(result != PMI_INCOMPLETE || vb_bytes_size(&input) == size);
    vb_bytes_free(&input);
    return result;
}

static void check_examples(void)
{
    const char *line = "cmd=init pmi_version=2 pmi_subversion=0\n";
    CHECK_EQ(parse(line, strlen(line)), PMI_COMPLETE);
    CHECK(request.is_line);
    CHECK_TEXT(pmi_field(&request, "pmi_version"), "2");
    const char *put = "    30cmd=kvs-put;key=k;value=a;;=b;";
    CHECK_EQ(parse(put, strlen(put)), PMI_COMPLETE);
    CHECK_TEXT(pmi_field(&request, "value"), "a;=b");
    const char *bad[] = {"5     cmd=x", "-1    cmd=x;", "999999cmd=x;", "6     key=x;",
                         "six   cmd=x;"};
    for (size_t index = 0; index < LENGTH(bad); index++)
        CHECKF(parse(bad[index], strlen(bad[index])) == PMI_MALFORMED, "%s passed", bad[index]);
    static char endless[2 * PMI_MOST_BYTES];
    CHECK_EQ(parse(memset(endless, 'c', sizeof endless), sizeof endless), PMI_MALFORMED);
}

static void check_random_request(struct rng *rng)
{
    char value[24] = "";
    for (int64_t index = rng_below(rng, sizeof value) - 1; index >= 0; index--)
        value[index] = "a;= \n"[rng_below(rng, 5)];
    struct vb_bytes message = {0};
    pmi_format(&message, (const char *[]){"cmd", "kvs-put", "value", value, "key", "k", NULL});
    size_t size = vb_bytes_size(&message);
    CHECK_EQ(parse(message.data, (size_t)rng_below(rng, (int64_t)size)), PMI_INCOMPLETE);
    CHECK_EQ(parse(message.data, size), PMI_COMPLETE);
    CHECK_TEXT(pmi_field(&request, "value"), value);
    CHECK_TEXT(pmi_field(&request, "key"), "k");

    const char *line = "cmd=init pmi_version=2 pmi_subversion=0\n";
    struct sample sample = rng_one_in(rng, 4) ? fuzz_damage(rng, line, strlen(line), "= \nc")
                                              : fuzz_damage(rng, message.data, size, ";= 19c");
    if (parse(sample.bytes, sample.size) == PMI_COMPLETE)
        for (int index = 0; index < request.field_count; index++)
            CHECK_LT(strlen(request.fields[index].key) + strlen(request.fields[index].value),
                     sample.size);
    free(sample.bytes);
    vb_bytes_free(&message);
}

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

int main(void)
{
    check_examples();
    struct rng rng = rng_stream(0);
    for (int64_t round = quick_or_full(30000, 2000000); round > 0; round--)
        check_random_request(&rng);
    check_plans(&rng, quick_or_full(30000, 2000000));
    return 0;
}
