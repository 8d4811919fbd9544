// A naive model of the collectives, and random calls that are checked against it.
//
// Data comes in items of two words, which a rank can work out from who sends them to whom. Each
// rank lays its items out in a way of its own, and whole buffers are compared, holes and gaps too.
#pragma once

#include "support/mpi_check.h"
#include "support/random.h"

#define MOST_RANKS 64

enum collective {
    BARRIER,
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    COLLECTIVES
};

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

// COMPOSE treats an item as the map x -> ax + b, which does not commute.
enum operation { SUM, USER_SUM, COMPOSE, OPERATIONS };

enum { WORDS, PAIRS, SHIFTED, HOLES, LAYOUTS };

// An item is `copies` of `type`. It spans `stride` words, and has its two at `first` and `second`.
static struct layout {
    MPI_Datatype type;
    int copies, stride, first, second;
} layouts[LAYOUTS];

static MPI_Op operations[OPERATIONS];

struct item {
    uint32_t a, b;
};

static inline struct item item_apply(enum operation operation, struct item left, struct item right)
{
    if (operation == COMPOSE)
        return (struct item){left.a * right.a, left.a * right.b + left.b};
    return (struct item){left.a + right.a, left.b + right.b};
}

static inline void item_put(uint32_t *words, const struct layout *layout, int64_t at,
                            struct item item)
{
    words[at * layout->stride + layout->first] = item.a;
    words[at * layout->stride + layout->second] = item.b;
}

static inline struct item item_get(const uint32_t *words, const struct layout *layout, int64_t at)
{
    return (struct item){words[at * layout->stride + layout->first],
                         words[at * layout->stride + layout->second]};
}

static inline void apply_to_all(enum operation operation, void *in, void *inout, int count,
                                MPI_Datatype type)
{
    const struct layout *layout = &layouts[PAIRS];
    while (layout->type != type)
        layout++;
    for (int at = 0; at < count; at++)
        item_put(inout, layout, at,
                 item_apply(operation, item_get(in, layout, at), item_get(inout, layout, at)));
}

// NOLINTBEGIN(readability-non-const-parameter): MPI fixes these signatures.
static inline void user_sum(void *in, void *inout, int *count, MPI_Datatype *type)
{
    apply_to_all(USER_SUM, in, inout, *count, *type);
}

static inline void user_compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
    apply_to_all(COMPOSE, in, inout, *count, *type);
}
// NOLINTEND(readability-non-const-parameter)

static inline struct layout make_layout(int stride, int first, int second)
{
    struct layout layout = {.copies = 1, .stride = stride, .first = first, .second = second};
    MPI_Datatype words;
    CHECK_OK(MPI_Type_create_indexed_block(2, 1, (int[]){first, second}, MPI_UINT32_T, &words));
    CHECK_OK(MPI_Type_create_resized(words, 0, 4L * stride, &layout.type));
    CHECK_OK(MPI_Type_commit(&layout.type));
    CHECK_OK(MPI_Type_free(&words));
    return layout;
}

static inline void model_start(void)
{
    layouts[WORDS] = (struct layout){MPI_UINT32_T, 2, 2, 0, 1};
    layouts[PAIRS] = make_layout(2, 0, 1);
    layouts[SHIFTED] = make_layout(2, 3, 4);
    layouts[HOLES] = make_layout(4, 3, 1);
    operations[SUM] = MPI_SUM;
    CHECK_OK(MPI_Op_create(user_sum, true, &operations[USER_SUM]));
    CHECK_OK(MPI_Op_create(user_compose, false, &operations[COMPOSE]));
}

static inline void model_finish(void)
{
    for (int layout = PAIRS; layout < LAYOUTS; layout++)
        CHECK_OK(MPI_Type_free(&layouts[layout].type));
    CHECK_OK(MPI_Op_free(&operations[USER_SUM]));
    CHECK_OK(MPI_Op_free(&operations[COMPOSE]));
}

// One of a call's two buffers.
struct side {
    int blocks;
    const struct layout *layout[MOST_RANKS];
    int items[MOST_RANKS], start[MOST_RANKS]; // The start is in words.
    int counts[MOST_RANKS], displacements[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
    size_t bytes;
    uint32_t *words, *expected;
};

// Processes are numbered with the high group of an intercommunicator after the low one.
struct trial {
    enum collective collective;
    enum form form;
    enum operation operation;
    MPI_Comm comm;
    uint64_t key; // The same on all ranks.
    int items;    // In a block, or the most in one.
    bool in_place;

    bool inter;
    int rank, size, self, peers, first_peer;
    int root, root_argument;
    int generation; // Of the data: a persistent call is started twice.
    struct side send, receive;
    MPI_Request request;
};

static inline bool has_root(enum collective collective)
{
    return (collective >= BCAST && collective <= SCATTERV) || collective == REDUCE;
}

static inline bool has_displacements(enum collective collective)
{
    return collective == GATHERV || collective == SCATTERV || collective == ALLGATHERV ||
           collective == ALLTOALLV || collective == ALLTOALLW;
}

static inline bool is_alltoall(enum collective collective)
{
    return collective >= ALLTOALL && collective <= ALLTOALLW;
}

static inline bool scatters_sums(enum collective collective)
{
    return collective == REDUCE_SCATTER || collective == REDUCE_SCATTER_BLOCK;
}

static inline bool is_personal(enum collective collective)
{
    return is_alltoall(collective) || collective == SCATTER || collective == SCATTERV;
}

static inline int items_between(const struct trial *trial, int from, int to)
{
    if (!has_displacements(trial->collective) && trial->collective != REDUCE_SCATTER)
        return trial->items;
    // In place, two ranks must send each other the same amount.
    int pair = !is_personal(trial->collective) ? from
               : trial->in_place               ? from * to + from + to
                                               : from * MOST_RANKS + to;
    struct rng rng = {trial->key + pair};
    return rng_one_in(&rng, 5) ? 0 : (int)rng_between(&rng, 0, trial->items);
}

static inline struct item item_sent(const struct trial *trial, int from, int to, int64_t at)
{
    int pair = from * MOST_RANKS + (is_personal(trial->collective) ? to : 0);
    uint64_t bits = rng_mix(trial->key + ((at * 2 + trial->generation) << 12) + pair);
    return (struct item){(uint32_t)bits | 1, (uint32_t)(bits >> 32)};
}

// Of a reduce-scatter. Both groups of an intercommunicator must have the same total.
static inline int share_of(const struct trial *trial, int rank)
{
    if (trial->inter)
        return trial->items * trial->peers;
    return items_between(trial, rank, rank);
}

static inline int shares_before(const struct trial *trial, int rank)
{
    int items = 0;
    while (rank-- > 0)
        items += share_of(trial, rank);
    return items;
}

static inline struct item item_reduced(const struct trial *trial, int64_t at)
{
    int count = trial->collective == SCAN     ? trial->rank + 1
                : trial->collective == EXSCAN ? trial->rank
                                              : trial->peers;
    if (scatters_sums(trial->collective))
        at += shares_before(trial, trial->rank);
    struct item total = item_sent(trial, trial->first_peer, 0, at);
    for (int peer = 1; peer < count; peer++)
        total =
            item_apply(trial->operation, total, item_sent(trial, trial->first_peer + peer, 0, at));
    return total;
}

// Blocks with displacements may come in reverse, and with gaps.
static inline void side_place(struct side *side, const struct trial *trial, struct rng *rng)
{
    bool loose = has_displacements(trial->collective) && side->blocks > 1 && rng_one_in(rng, 2);
    bool typed = trial->collective == ALLTOALLW;
    const struct layout *layout = &layouts[rng_below(rng, LAYOUTS)];
    if (trial->collective >= REDUCE) {
        int lowest = trial->operation == SUM ? WORDS : PAIRS;
        layout = &layouts[lowest + (trial->key >> 8) % (LAYOUTS - lowest)];
    }
    int words = 0;
    for (int turn = 0; turn < side->blocks || turn == 0; turn++) {
        int block = loose ? side->blocks - 1 - turn : turn;
        layout = side->layout[block] = typed ? &layouts[rng_below(rng, LAYOUTS)] : layout;
        side->start[block] = words += loose ? 4 * (int)rng_below(rng, 3) : 0;
        side->types[block] = layout->type;
        side->counts[block] = side->items[block] * layout->copies;
        side->displacements[block] = typed ? 4 * words : words / layout->stride * layout->copies;
        words += side->items[block] * layout->stride + (typed ? 4 : 0);
    }
    side->bytes = 4 * ((size_t)words + 8);
    side->words = test_alloc(side->bytes);
    side->expected = test_alloc(side->bytes);
}

static inline bool is_root(const struct trial *trial)
{
    return trial->self == trial->root;
}

static inline bool is_peer_of_root(const struct trial *trial)
{
    return trial->root >= trial->first_peer && trial->root < trial->first_peer + trial->peers;
}

static inline int blocks_sent(const struct trial *trial)
{
    if (trial->collective == SCATTER || trial->collective == SCATTERV)
        return is_root(trial) ? trial->peers : 0;
    if (trial->collective == BCAST)
        return is_root(trial);
    if (has_root(trial->collective))
        return is_peer_of_root(trial);
    return is_alltoall(trial->collective) ? trial->peers : trial->collective != BARRIER;
}

static inline int blocks_received(const struct trial *trial)
{
    if (trial->collective == GATHER || trial->collective == GATHERV)
        return is_root(trial) ? trial->peers : 0;
    if (trial->collective == REDUCE)
        return is_root(trial);
    if (has_root(trial->collective))
        return is_peer_of_root(trial);
    return trial->collective < REDUCE && trial->collective != BARRIER
               ? trial->peers
               : trial->collective != BARRIER;
}

static inline int sender_of(const struct trial *trial, int block)
{
    bool from_root =
        trial->collective == BCAST || trial->collective == SCATTER || trial->collective == SCATTERV;
    return from_root ? trial->root : trial->first_peer + block;
}

static inline void trial_lay_out(struct trial *trial)
{
    struct side *send = &trial->send, *receive = &trial->receive;
    send->blocks = blocks_sent(trial);
    receive->blocks = blocks_received(trial);
    for (int block = 0; block < send->blocks; block++)
        send->items[block] = items_between(trial, trial->self, trial->first_peer + block);
    for (int block = 0; block < receive->blocks; block++)
        receive->items[block] = items_between(trial, sender_of(trial, block), trial->self);
    if (scatters_sums(trial->collective)) {
        send->items[0] = shares_before(trial, trial->size);
        receive->items[0] = trial->in_place ? send->items[0] : share_of(trial, trial->rank);
    }
    struct rng rng = {trial->key + 7919 * (uint64_t)trial->self};
    side_place(send, trial, &rng);
    side_place(receive, trial, &rng);
}

static inline void put_block(uint32_t *words, const struct side *side, int block,
                             const struct trial *trial, int from, int to)
{
    for (int at = 0; at < side->items[block]; at++)
        item_put(words + side->start[block], side->layout[block], at,
                 item_sent(trial, from, to, at));
}

static inline bool keeps_own_block(const struct trial *trial)
{
    return trial->in_place && is_root(trial) &&
           (trial->collective == SCATTER || trial->collective == SCATTERV);
}

static inline bool sends_in_place(const struct trial *trial)
{
    return trial->in_place && trial->collective != BCAST && !keeps_own_block(trial) &&
           (!has_root(trial->collective) || is_root(trial));
}

static inline void trial_expect(struct trial *trial)
{
    struct side *receive = &trial->receive;
    memcpy(receive->expected, receive->words, receive->bytes);
    if (keeps_own_block(trial) || (trial->collective == BCAST && is_root(trial)) ||
        (trial->collective == EXSCAN && trial->rank == 0))
        return;
    for (int block = 0; block < receive->blocks && trial->collective < REDUCE; block++)
        put_block(receive->expected, receive, block, trial, sender_of(trial, block), trial->self);
    int items = scatters_sums(trial->collective) ? share_of(trial, trial->rank) : receive->items[0];
    for (int at = 0; at < items && trial->collective >= REDUCE; at++)
        item_put(receive->expected, receive->layout[0], at, item_reduced(trial, at));
}

static inline void trial_fill(struct trial *trial)
{
    struct side *send = &trial->send, *receive = &trial->receive;
    memset(send->words, 0xaa, send->bytes);
    memset(receive->words, 0x55, receive->bytes);
    for (int block = 0; block < send->blocks; block++) {
        int to = trial->first_peer + block;
        int home = is_alltoall(trial->collective) || receive->blocks == 1 ? block : trial->rank;
        if (sends_in_place(trial))
            put_block(receive->words, receive, home, trial, trial->self, to);
        else
            put_block(send->words, send, block, trial, trial->self, to);
    }
    memcpy(send->expected, send->words, send->bytes);
    trial_expect(trial);
}

#define IN_FORM(Name, name, ...)                                                                   \
    (trial->form == BLOCKING ? MPI_##Name(__VA_ARGS__)                                             \
     : trial->form == NONBLOCKING                                                                  \
         ? MPI_I##name(__VA_ARGS__, &trial->request)                                               \
         : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &trial->request))

// Arguments that a rank's call must ignore are passed as nulls.
#define SENT in, send->counts[0], in_type
#define RECEIVED out, receive->counts[0], out_type
#define ALL_SENT in, send->counts, send->displacements
#define ALL_RECEIVED out, receive->counts, receive->displacements

static inline int call_reduction(struct trial *trial, const void *in, void *out)
{
    const struct layout *layout = trial->send.layout[0];
    int count = trial->items * layout->copies, shares[MOST_RANKS];
    for (int rank = 0; rank < trial->size; rank++)
        shares[rank] = share_of(trial, rank) * layout->copies;
    MPI_Op op = operations[trial->operation];
    MPI_Comm comm = trial->comm;
    switch (trial->collective) {
    case REDUCE:
        return IN_FORM(Reduce, reduce, in, out, count, layout->type, op, trial->root_argument,
                       comm);
    case ALLREDUCE:
        return IN_FORM(Allreduce, allreduce, in, out, count, layout->type, op, comm);
    case REDUCE_SCATTER:
        return IN_FORM(Reduce_scatter, reduce_scatter, in, out, shares, layout->type, op, comm);
    case REDUCE_SCATTER_BLOCK:
        return IN_FORM(Reduce_scatter_block, reduce_scatter_block, in, out, shares[0], layout->type,
                       op, comm);
    case SCAN:
        return IN_FORM(Scan, scan, in, out, count, layout->type, op, comm);
    default:
        return IN_FORM(Exscan, exscan, in, out, count, layout->type, op, comm);
    }
}

static inline int trial_call(struct trial *trial)
{
    struct side *send = &trial->send, *receive = &trial->receive;
    void *in = sends_in_place(trial) ? MPI_IN_PLACE : send->blocks ? send->words : NULL;
    void *out = keeps_own_block(trial) ? MPI_IN_PLACE : receive->blocks ? receive->words : NULL;
    MPI_Datatype in_type = in == send->words ? send->types[0] : MPI_DATATYPE_NULL;
    MPI_Datatype out_type = out == receive->words ? receive->types[0] : MPI_DATATYPE_NULL;
    int root = trial->root_argument;
    MPI_Comm comm = trial->comm;
    switch (trial->collective) {
    case BARRIER:
        return IN_FORM(Barrier, barrier, comm);
    case BCAST:
        return is_root(trial) ? IN_FORM(Bcast, bcast, SENT, root, comm)
                              : IN_FORM(Bcast, bcast, RECEIVED, root, comm);
    case GATHER:
        return IN_FORM(Gather, gather, SENT, RECEIVED, root, comm);
    case GATHERV:
        return IN_FORM(Gatherv, gatherv, SENT, ALL_RECEIVED, out_type, root, comm);
    case SCATTER:
        return IN_FORM(Scatter, scatter, SENT, RECEIVED, root, comm);
    case SCATTERV:
        return IN_FORM(Scatterv, scatterv, ALL_SENT, in_type, RECEIVED, root, comm);
    case ALLGATHER:
        return IN_FORM(Allgather, allgather, SENT, RECEIVED, comm);
    case ALLGATHERV:
        return IN_FORM(Allgatherv, allgatherv, SENT, ALL_RECEIVED, out_type, comm);
    case ALLTOALL:
        return IN_FORM(Alltoall, alltoall, SENT, RECEIVED, comm);
    case ALLTOALLV:
        return IN_FORM(Alltoallv, alltoallv, ALL_SENT, in_type, ALL_RECEIVED, out_type, comm);
    case ALLTOALLW:
        return IN_FORM(Alltoallw, alltoallw, ALL_SENT, send->types, ALL_RECEIVED, receive->types,
                       comm);
    default:
        return call_reduction(trial, in, out);
    }
}

// The world rank of rank 0 of a group, which it frees.
static inline int first_world_rank(MPI_Group group)
{
    MPI_Group world;
    int rank;
    CHECK_OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    CHECK_OK(MPI_Group_translate_ranks(group, 1, (int[]){0}, world, &rank));
    CHECK_OK(MPI_Group_free(&group));
    CHECK_OK(MPI_Group_free(&world));
    return rank;
}

static inline void trial_take_sides(struct trial *trial)
{
    int inter;
    CHECK_OK(MPI_Comm_test_inter(trial->comm, &inter));
    trial->inter = inter;
    trial->self = trial->rank = rank_in(trial->comm);
    trial->peers = trial->size = size_of(trial->comm);
    trial->root_argument = trial->root = (int)((trial->key >> 16) % trial->size);
    if (!inter)
        return;
    MPI_Group ours, theirs;
    CHECK_OK(MPI_Comm_group(trial->comm, &ours));
    CHECK_OK(MPI_Comm_remote_group(trial->comm, &theirs));
    CHECK_OK(MPI_Comm_remote_size(trial->comm, &trial->peers));
    bool low = first_world_rank(ours) < first_world_rank(theirs);
    trial->self += low ? 0 : trial->peers;
    trial->first_peer = low ? trial->size : 0;
    trial->in_place = false;
    trial->root = (int)((trial->key >> 16) % (trial->size + trial->peers));
    trial->root_argument = is_peer_of_root(trial) ? trial->root - trial->first_peer
                           : is_root(trial)       ? MPI_ROOT
                                                  : MPI_PROC_NULL;
}

// `rng` is in the same state on all ranks.
static inline struct trial *trial_new(MPI_Comm comm, enum collective collective, int most_items,
                                      struct rng *rng)
{
    struct trial *trial = test_alloc(sizeof *trial);
    trial->comm = comm;
    trial->collective = collective;
    trial->key = rng_next(rng);
    trial->form = rng_one_in(rng, 2) ? BLOCKING : rng_between(rng, NONBLOCKING, PERSISTENT);
    trial->operation = rng_one_in(rng, 3) ? SUM : rng_below(rng, OPERATIONS);
    trial->in_place = rng_one_in(rng, 3);
    trial->items = (int)rng_size(rng, most_items);
    return trial;
}

static inline void trial_name(const struct trial *trial, const char *context)
{
    test_case("%s: collective %d in form %d at rank %d of %d, root %d, %d items, operation %d%s",
              context, trial->collective, trial->form, trial->rank, trial->size, trial->root,
              trial->items, trial->operation, trial->in_place ? ", in place" : "");
}

static inline void trial_prepare(struct trial *trial, const char *context)
{
    trial_take_sides(trial);
    trial_name(trial, context);
    trial_lay_out(trial);
    trial_fill(trial);
}

static inline void trial_start(struct trial *trial, const char *context)
{
    trial_prepare(trial, context);
    CHECK_OK(trial_call(trial));
    if (trial->form == PERSISTENT)
        CHECK_OK(MPI_Start(&trial->request));
}

static inline void trial_check(const struct trial *trial)
{
    CHECK_BYTES(trial->send.words, trial->send.expected, trial->send.bytes);
    CHECK_BYTES(trial->receive.words, trial->receive.expected, trial->receive.bytes);
}

static inline void trial_compare(struct trial *trial)
{
    if (trial->form != BLOCKING)
        CHECK_OK(MPI_Wait(&trial->request, MPI_STATUS_IGNORE));
    trial_check(trial);
}

static inline void trial_free(struct trial *trial)
{
    free(trial->send.words);
    free(trial->send.expected);
    free(trial->receive.words);
    free(trial->receive.expected);
    free(trial);
}

// Frees the trial. Ranks finish persistent trials in the same order.
static inline void trial_finish(struct trial *trial, const char *context)
{
    trial_name(trial, context);
    trial_compare(trial);
    if (trial->form == PERSISTENT) {
        trial->generation++;
        trial_fill(trial);
        CHECK_OK(MPI_Start(&trial->request));
        trial_compare(trial);
        CHECK_OK(MPI_Request_free(&trial->request));
    }
    trial_free(trial);
}

static inline void trial_run(struct trial *trial, const char *context)
{
    trial_start(trial, context);
    trial_finish(trial, context);
}
