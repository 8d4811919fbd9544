// What verbatim-info --tune concludes from the timings of a made-up machine, with seeded noise.
//
// build: unit src/tools/info/tune_gain.c src/tools/info/tune_search.c
// run: on=host
#include "support/check.h"
#include "support/random.h"
#include "tools/info/tune_search.h"
#include "util/setting_file.h"

static struct rng rng;
static double noise;
static int cases_left;
static double (*cost_of)(const struct tune_case *what, int64_t value);
static char text[1 << 15];

static double uniform(void)
{
    return (double)rng_below(&rng, 1000000) / 1e6;
}

// In each series, one sample is held up.
bool tune_measure(const struct tune_case *what, const int64_t *values, int count,
                  struct tune_times *times)
{
    CHECK_EQ(values[0], what->setting->default_value);
    for (int at = 0; at < count; at++) {
        for (int turn = 0; turn < TUNE_SAMPLES; turn++)
            times[at].seconds[turn] = cost_of(what, values[at]) * (1 + noise * uniform());
        times[at].seconds[rng_below(&rng, TUNE_SAMPLES)] *= 50;
    }
    return cases_left-- > 0;
}

void tune_share_time(int parts)
{
    CHECK_GT(parts, 0);
}

bool tune_has_time(void)
{
    return cases_left > 0;
}

void tune_apply(VB_UNUSED struct vb_setting *setting, VB_UNUSED int64_t value)
{
}

static double all_alike(VB_UNUSED const struct tune_case *what, VB_UNUSED int64_t value)
{
    return 1;
}

static double barely_better(const struct tune_case *what, int64_t value)
{
    return value == what->setting->default_value ? 1.08 : 1;
}

static double collective_cost(const struct tune_case *what, const char *algorithm)
{
    int64_t bytes = what->bytes;
    bool is_ring = strcmp(algorithm, "ring") == 0, is_binomial = strcmp(algorithm, "binomial") == 0;
    switch (what->work) {
    case VB_ALLREDUCE:
        return is_ring && bytes >= 20000 && what->ranks > 4      ? 0.3
               : is_binomial && bytes >= 2000 && what->ranks > 6 ? 0.6
                                                                 : 1;
    case VB_BCAST: // At one size only.
        return is_binomial && bytes == 512 ? 0.5 : 1;
    case VB_ALLGATHER: // At a power of two only.
        return is_ring && (what->ranks == 8 || what->ranks == 4) ? 0.5 : 1;
    case VB_BARRIER:
        return is_binomial && what->ranks <= 4 ? 0.5 : 1;
    case VB_ALLTOALLV: // Its rules hold for all sizes, or not at all.
        return strcmp(algorithm, "pairwise") == 0 && (bytes > 8 || what->ranks > 6) ? 0.5 : 1;
    default:
        return 1;
    }
}

// Over verbs, rendezvous wins above 2 KiB. Packing wins below 8 KiB, and on one side below 32 KiB.
// Registering for one transfer wins from 100 kB.
// Shared memory's eager protocol wins a ping-pong but loses bursts.
static double peculiar(const struct tune_case *what, int64_t value)
{
    int64_t bytes = what->bytes;
    if (what->work < VB_COLL_KINDS)
        return collective_cost(what, what->setting->choices[value]);
    if (what->work >= TUNE_BLOCKS_ON_BOTH_SIDES)
        return (bytes < value) == (bytes < (what->work == TUNE_BLOCKS_ON_ONE_SIDE ? 32768 : 8192))
                   ? 1
                   : 2;
    if (what->work == TUNE_UNCACHED_PING_PONG)
        return (bytes < value) == (bytes < 100000) ? 1 : 2;
    if (what->peer == 1)
        return (bytes <= value) == (what->work == TUNE_PING_PONG) ? 1 : 2;
    return (bytes <= value) == (bytes <= 2048) ? 1 : 2;
}

static char lines[4096];

static bool take(VB_UNUSED const char *path, VB_UNUSED int line, const char *name,
                 const char *value)
{
    snprintf(lines + strlen(lines), sizeof lines - strlen(lines), "%s=%s\n", name, value);
    return vb_setting_parse(vb_setting_find(name), value);
}

// Tunes three hosts of four ranks, and returns the settings that load from the result.
static const char *search(double (*machine)(const struct tune_case *, int64_t), double spread,
                          int cases)
{
    static const int hosts[] = {0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3};
    cost_of = machine;
    noise = spread;
    cases_left = cases;
    FILE *file = fopen("tuned", "w+");
    tune_search(&(struct tune_job){12, hosts, {[TUNE_BY_VERBS] = 4, [TUNE_BY_SHM] = 1}}, file);
    rewind(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    lines[0] = '\0';
    CHECK(vb_setting_file_read("tuned", take));
    return lines;
}

int main(void)
{
    rng = rng_stream(0);
    vb_settings_prepare();
    struct tune_times usual = {{20, 21, 22, 23, 24, 25, 26, 27, 1}};
    CHECK_NEAR(tune_gain(&usual, &(struct tune_times){{900, 10, 9, 8, 8, 8, 8, 8, 8}}), 2, 1e-9);
    CHECK(tune_gain(&usual, &(struct tune_times){{900, 900, 9, 8, 8, 8, 8, 8, 8}}) == 0);
    CHECK(tune_gain(&usual, &(struct tune_times){{0}}) == 0);

    CHECK_TEXT(search(all_alike, 0.3, 1 << 30), "");
    CHECK_TEXT(search(barely_better, 0.01, 1 << 30), "");
    CHECK_TEXT(search(peculiar, 0.1, 1 << 30),
               "P2P_IB_EAGER_LIMIT=2K\n"
               "IB_ZERO_COPY_BLOCK=8K\n"
               "IB_REGISTER_UNCACHED=128K\n"
               "COLL_ALLREDUCE=binomial:2K-32K@7-12/2-3,ring:32K-2M@7-12/2-3,ring:32K-2M@5-6/2\n"
               "COLL_BARRIER=binomial@3-4/1,binomial@2/1\n"
               "COLL_ALLTOALLV=pairwise@7-12/2-3\n");
    CHECK_CONTAINS(text, "# VERBATIM_COLL_BCAST, at 40 of 40 sizes: no gain over the default.");

    CHECK_TEXT(search(peculiar, 0.1, 3), "P2P_IB_EAGER_LIMIT=32K\n");
    CHECK_CONTAINS(text, "between ranks 0 and 4 until its time ran out");
    CHECK_CONTAINS(text, "# VERBATIM_COLL_ALLREDUCE, at 0 of 40 sizes");
    return 0;
}
