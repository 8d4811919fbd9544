// Ranks' figures, merged in any order, are those of a plain model; and stay small for any job.
//
// build: unit
// run: on=host
#include "generated/calls.h"
#include "mpit/stats.h"
#include "mpit/steps.h"
#include "support/random.h"
#include "util/memory.h"

#define MOST_RANKS 40
#define FIGURES 30 // That are not 0 everywhere.
#define SITES 20
#define PEERS 9

static struct rng rng;

static struct rank_model {
    int rank;
    int figures[FIGURES], sites[SITES], pairs[PEERS];
} model[MOST_RANKS];
static size_t figure_index[FIGURES];

static struct vb_bytes encode(const struct rank_model *own)
{
    struct vb_stats *stats = vb_figures_new();
    for (int at = 0; at < FIGURES; at++)
        stats->all[figure_index[at]].sum = own->figures[at];
    for (int at = 0; at < SITES; at++)
        if (own->sites[at])
            vb_ranking_add(
                &stats->sites,
                (struct vb_entry){vb_format("site %d", at / 2), {at % 2}, own->sites[at], {at, 1}});
    for (int at = 0; at < PEERS; at++)
        vb_ranking_add(&stats->pairs,
                       (struct vb_entry){vb_format("shm"), {own->rank, at}, own->pairs[at], {1}});
    vb_figures_attribute(stats, own->rank);
    struct vb_bytes bytes = vb_figures_encode(stats);
    vb_figures_free(stats);
    return bytes;
}

// With many zeros and ties.
static void fill(int *values, int count, int limit)
{
    for (int at = 0; at < count; at++)
        values[at] = rng_one_in(&rng, 2) ? 0 : (int)rng_below(&rng, limit);
}

static void make_rank(struct rank_model *own, int rank)
{
    own->rank = rank;
    fill(own->figures, FIGURES, 4);
    fill(own->sites, SITES, 1000);
    fill(own->pairs, PEERS, 1000);
}

static struct vb_stats *merge_at_random(int ranks)
{
    struct vb_bytes parts[MOST_RANKS + 1] = {0}; // One is of no rank.
    for (int at = 0; at < ranks; at++)
        parts[at] = encode(&model[at]);
    for (int last = ranks; last > 0; last--) {
        int64_t from = rng_below(&rng, last + 1);
        struct vb_bytes taken = parts[from];
        parts[from] = parts[last];
        vb_stats_merge(&parts[rng_below(&rng, last)], vb_bytes_reader(&taken));
        vb_bytes_free(&taken);
    }
    struct vb_stats *stats = vb_figures_new();
    struct vb_reader cut = vb_bytes_reader(&parts[0]);
    cut.end -= rng_between(&rng, 1, 7);
    vb_figures_add(stats, cut);
    CHECK_EQ(stats->ranks, 0);
    vb_figures_add(stats, vb_bytes_reader(&parts[0]));
    vb_bytes_free(&parts[0]);
    return stats;
}

static void check_figure(const struct vb_figure *figure, int index, int ranks)
{
    int sum = 0, most = 0, least = 0;
    for (int at = 0; at < ranks; at++) {
        sum += model[at].figures[index];
        most = model[at].figures[index] > model[most].figures[index] ? at : most;
        least = model[at].figures[index] < model[least].figures[index] ? at : least;
    }
    CHECK_EQ(figure->sum, sum);
    CHECK_EQ(figure->most.value, model[most].figures[index]);
    CHECK_EQ(figure->most.rank, model[most].rank);
    CHECK_EQ(figure->least.value, model[least].figures[index]);
    CHECK_EQ(figure->least.rank, model[least].rank);
}

static void check_sites(const struct vb_ranking *sites, int ranks)
{
    int unlisted = 0;
    for (int at = 0; at < ranks * SITES; at++)
        unlisted += model[at / SITES].sites[at % SITES];
    for (const struct vb_entry *site = sites->entries; site < sites->entries + sites->count;
         site++) {
        int index = 2 * atoi(site->name + strlen("site ")) + site->numbers[0], time = 0, users = 0;
        for (int at = 0; at < ranks; at++) {
            time += model[at].sites[index];
            users += model[at].sites[index] > 0;
        }
        CHECK(site->weight == time && site->amounts[0] == index * users &&
              site->amounts[1] == users);
        CHECK(site == sites->entries || site[-1].weight >= site->weight);
        unlisted -= time;
    }
    CHECK_EQ(unlisted, 0);
}

// Each pair is one rank's, so the heaviest are exact however many are dropped on the way.
static void check_pairs(const struct vb_ranking *pairs, int ranks)
{
    CHECK_EQ(pairs->count, vb_min(ranks * PEERS, VB_RANKING_MAX));
    for (int place = 0; place < pairs->count; place++) {
        int best = 0;
        for (int at = 0; at < ranks * PEERS; at++)
            if (model[at / PEERS].pairs[at % PEERS] > model[best / PEERS].pairs[best % PEERS])
                best = at;
        const struct vb_entry *pair = &pairs->entries[place];
        CHECK(pair->numbers[0] == model[best / PEERS].rank && pair->numbers[1] == best % PEERS);
        CHECK_EQ(pair->weight, model[best / PEERS].pairs[best % PEERS]);
        model[best / PEERS].pairs[best % PEERS] = -1;
    }
}

static void check_random_job(void)
{
    int ranks = (int)rng_between(&rng, 1, MOST_RANKS);
    for (int at = 0; at < ranks; at++)
        make_rank(&model[at], (at ? model[at - 1].rank : 0) + (int)rng_between(&rng, 1, 3));
    struct vb_stats *stats = merge_at_random(ranks);
    CHECK(stats->ranks == ranks && stats->lowest_rank == model[0].rank);
    for (int at = 0; at < FIGURES; at++)
        check_figure(&stats->all[figure_index[at]], at, ranks);
    check_sites(&stats->sites, ranks);
    check_pairs(&stats->pairs, ranks);
    vb_figures_free(stats);
}

static void check_large_job(int ranks)
{
    struct vb_bytes all = {0};
    size_t early_size = 0;
    for (int rank = 0; rank < ranks; rank++) {
        make_rank(model, rank);
        struct vb_bytes own = encode(model);
        vb_stats_merge(&all, vb_bytes_reader(&own));
        vb_bytes_free(&own);
        early_size = rank == 200 ? vb_bytes_size(&all) : early_size;
    }
    CHECK_EQ(vb_bytes_size(&all), early_size);
    vb_bytes_free(&all);
}

// Of many more steps than are kept, each rank has its turn at taking 3 times as long, in every
// second step. `apart` further steps are the last rank's alone.
static struct vb_straggling take_steps(int ranks, int steps, int apart)
{
    struct vb_stats *job = vb_figures_new();
    double outside = 0; // It only grows, as within one process.
    for (int rank = 0; rank < ranks; rank++) {
        struct vb_stats *own = vb_figures_new();
        for (int step = 0; step < steps + (rank == ranks - 1) * apart; step++) {
            own->of_ranks->outside.sum = outside += step % (2 * ranks) == 2 * rank ? 300 : 100;
            vb_steps_note(own->of_ranks, &(struct vb_observation){.function = VB_MPI_Sendrecv});
        }
        vb_figures_attribute(own, rank);
        struct vb_bytes bytes = vb_figures_encode(own);
        vb_figures_add(job, vb_bytes_reader(&bytes));
        vb_bytes_free(&bytes);
        vb_figures_free(own);
    }
    struct vb_straggling found =
        vb_steps_straggling(&job->of_ranks->steps[VB_EXCHANGE_STEPS], ranks);
    vb_figures_free(job);
    return found;
}

static void check_steps(void)
{
    vb_steps_start();
    int steps = (int)rng_between(&rng, 1000, 100000);
    struct vb_straggling found = take_steps(4, steps, (int)rng_below(&rng, 3));
    CHECK_EQ(found.steps, steps);
    CHECK_NEAR(found.slowest, 200, 35);
    CHECK_NEAR(found.mean, 125, 10);
    CHECK(found.ranks[0] != found.ranks[1] && found.ranks[2] >= 0);
    CHECK_EQ(take_steps(4, steps, steps / 10).steps, 0);
}

int main(void)
{
    rng = rng_stream(0);
    struct vb_stats *empty = vb_figures_new();
    for (int at = 0; at < FIGURES; at++)
        figure_index[at] = (empty->count - 1) * at / (FIGURES - 1);
    vb_figures_free(empty);
    for (int job = 0; job < quick_or_full(20, 500); job++)
        check_random_job();
    check_large_job(quick_or_full(1000, 100000));
    check_steps();
    return 0;
}
