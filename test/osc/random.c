// Random one-sided programs agree with a sequential model. Every rank draws the whole program and
// models every window; it makes only its own calls. In each epoch the windows are cut into zones.
// A zone has one origin, which does anything there in order, or all ranks add into it at once.
//
// run: ranks=1,2,5 on=shm
// run: ranks=3 on=shm deny=cma
// run: ranks=3 on=ib,mixed device=real
// run: ranks=3 on=ib device=mlx5,meagre
// run: ranks=4 on=mixed device=lid
// run: ranks=4 on=mixed device=mlx5 VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=4 on=tcp only=full limit=600 VERBATIM_OSC_SMALL_WINDOW_RANKS=0
// run: ranks=2 on=rails device=mlx5
// run: ranks=4 on=ib,mixed,rails device=strict only=full limit=600
// run: ranks=3 on=rails,pair device=real only=full limit=300
// run: ranks=3 on=tcp limit=300
// run: ranks=4 on=tcp VERBATIM_TRANSPORT=tcp only=full limit=600
// run: ranks=2 on=tcp socket_buffers=4K only=full limit=600
#include "support/random.h"
#include "windows.h"

#define MOST_RANKS 8
#define MOST_ZONES 64
#define MOST_CALLS (MOST_ZONES * MOST_RANKS)
#define SLOTS_PER_ELEMENT 3

static struct rng rng;
static int rank, ranks;

static const struct element {
    MPI_Datatype type;
    int extent, value_size, index_at; // A pair's int lies at `index_at`.
    bool is_integer;
} elements[] = {
    {MPI_INT64_T, 8, 8, 0, true},    {MPI_UNSIGNED_LONG, 8, 8, 0, true},
    {MPI_LONG_LONG, 8, 8, 0, true},  {MPI_INT, 4, 4, 0, true},
    {MPI_UINT8_T, 1, 1, 0, true},    {MPI_DOUBLE, 8, 8, 0, false},
    {MPI_SHORT_INT, 8, 2, 4, false}, {MPI_DOUBLE_INT, 16, 8, 8, false},
};

static void copy_element(const struct element *element, char *to, const char *from)
{
    memcpy(to, from, element->value_size);
    if (element->index_at)
        memcpy(to + element->index_at, from + element->index_at, sizeof(int));
}

static void draw_elements(const struct element *element, char *to, int64_t count)
{
    for (; count > 0; count--, to += element->extent) {
        uint64_t words[2] = {rng_one_in(&rng, 4) ? 0 : rng_next(&rng), rng_next(&rng)};
        if (!element->is_integer && element->value_size == sizeof(double))
            memcpy(words, &(double){(double)rng_between(&rng, -4, 4)}, sizeof(double));
        memcpy(to, words, element->extent);
    }
}

static MPI_Op draw_op(const struct element *element)
{
    static const MPI_Op ops[] = {MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP, MPI_SUM,  MPI_SUM,
                                 MPI_SUM,    MPI_PROD,   MPI_MIN,     MPI_MAX,   MPI_BAND, MPI_BOR,
                                 MPI_BXOR,   MPI_LAND,   MPI_LOR,     MPI_LXOR};
    if (element->index_at)
        return ops[rng_below(&rng, 4)];
    return ops[rng_between(&rng, 2, element->is_integer ? 15 : 9)];
}

// Some elements among SLOTS_PER_ELEMENT times as many slots.
struct layout {
    MPI_Datatype type;
    int count;
    int *slots; // Of each element.
    bool derived;
};

static MPI_Datatype draw_vector(const struct element *element, int count, int *slots)
{
    int block = 1 + (int)rng_size(&rng, count - 1);
    while (count % block)
        block--;
    int stride = block + (int)rng_size(&rng, 2 * block), blocks = count / block;
    for (int at = 0; at < count; at++)
        slots[at] = at / block * stride + at % block;
    MPI_Datatype vector, run, spaced;
    if (rng_one_in(&rng, 2)) {
        MPI_Type_vector(blocks, block, stride, element->type, &vector);
        return vector;
    }
    MPI_Type_contiguous(block, element->type, &run);
    MPI_Type_create_resized(run, 0, (MPI_Aint)stride * element->extent, &spaced);
    MPI_Type_contiguous(blocks, spaced, &vector);
    MPI_Type_free(&run);
    MPI_Type_free(&spaced);
    return vector;
}

// Blocks of any lengths, upwards or downwards.
static MPI_Datatype draw_irregular(const struct element *element, int count, int *slots)
{
    int *lengths = test_alloc(count * sizeof(int)), *starts = test_alloc(count * sizeof(int));
    MPI_Aint *offsets = test_alloc(count * sizeof(MPI_Aint));
    MPI_Datatype *types = test_alloc(count * sizeof(MPI_Datatype)), made;
    int blocks = 0, longest = 1 + (int)rng_size(&rng, count);
    bool downwards = rng_one_in(&rng, 2);
    for (int done = 0, next = 0; done < count; blocks++) {
        int length = (int)rng_between(&rng, 1, longest < count - done ? longest : count - done);
        next += (int)rng_below(&rng, 3) + length;
        lengths[blocks] = length;
        starts[blocks] = downwards ? SLOTS_PER_ELEMENT * count - next : next - length;
        offsets[blocks] = (MPI_Aint)starts[blocks] * element->extent;
        types[blocks] = element->type;
        for (int at = 0; at < length; at++)
            slots[done++] = starts[blocks] + at;
    }
    if (rng_one_in(&rng, 2))
        MPI_Type_indexed(blocks, lengths, starts, element->type, &made);
    else
        MPI_Type_create_struct(blocks, lengths, offsets, types, &made);
    free(lengths);
    free(starts);
    free(offsets);
    free(types);
    return made;
}

static struct layout draw_layout(const struct element *element, int count, bool plain)
{
    struct layout layout = {element->type, count, test_alloc(count * sizeof(int)), false};
    for (int at = 0; at < count; at++)
        layout.slots[at] = at;
    if (plain || count == 0 || rng_one_in(&rng, 2))
        return layout;
    layout.type =
        (rng_one_in(&rng, 2) ? draw_vector : draw_irregular)(element, count, layout.slots);
    layout.count = 1;
    layout.derived = true;
    MPI_Type_commit(&layout.type);
    return layout;
}

// At once, while the access is under way.
static void free_layout(struct layout *layout)
{
    if (layout->derived)
        MPI_Type_free(&layout->type);
    free(layout->slots);
}

struct zone {
    int target, origin; // The origin is -1 for all.
    int64_t offset;
    int count;
    const struct element *element;
};

enum kind { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, KINDS };
enum sync { FENCE, PSCW, LOCK, LOCK_ALL, SYNCS };

struct call {
    enum kind kind;
    MPI_Op op;
    int count;
    struct layout origin_layout, result_layout, target_layout;
    char *origin, *result, *expected, *compare;
    size_t bytes; // Of each buffer.
};

static struct window window;
static int64_t sizes[MOST_RANKS];
static char *models[MOST_RANKS];
static struct zone zones[MOST_ZONES];
static struct call calls[MOST_CALLS];
static int zone_count, call_count;

static void model_call(const struct zone *zone, const struct call *call)
{
    const struct element *element = zone->element;
    size_t extent = element->extent;
    for (int at = 0; at < call->count; at++) {
        char *target = models[zone->target] + zone->offset + call->target_layout.slots[at] * extent;
        const char *origin = call->origin + call->origin_layout.slots[at] * extent;
        if (call->kind != PUT && call->kind != ACCUMULATE)
            copy_element(element, call->expected + call->result_layout.slots[at] * extent, target);
        if (call->op == MPI_NO_OP ||
            (call->kind == COMPARE_AND_SWAP && memcmp(target, call->compare, extent) != 0))
            continue;
        _Alignas(16) char aligned[16];
        memcpy(aligned, call->op == MPI_REPLACE ? origin : target, extent);
        if (call->op != MPI_REPLACE)
            MPI_Reduce_local(origin, aligned, 1, element->type, call->op);
        copy_element(element, target, aligned);
    }
}

static struct call *draw_call(const struct zone *zone, enum kind kind, MPI_Op op)
{
    const struct element *element = zone->element;
    struct call *call = &calls[call_count++];
    bool single = kind >= FETCH_AND_OP;
    int count = single ? 1 : zone->count - (int)rng_size(&rng, zone->count) * rng_one_in(&rng, 3);
    *call = (struct call){.kind = kind, .op = op, .count = count};
    call->origin_layout = draw_layout(element, count, single);
    call->result_layout = draw_layout(element, count, single);
    call->target_layout = draw_layout(element, count, single);
    call->bytes = (size_t)SLOTS_PER_ELEMENT * count * element->extent;
    CHECK_OK(MPI_Alloc_mem((MPI_Aint)call->bytes, MPI_INFO_NULL, &call->origin));
    CHECK_OK(MPI_Alloc_mem((MPI_Aint)call->bytes, MPI_INFO_NULL, &call->result));
    CHECK_OK(MPI_Alloc_mem(element->extent, MPI_INFO_NULL, &call->compare));
    memset(call->result, 0xee, call->bytes);
    memset(call->compare, 0, element->extent);
    call->expected = memset(test_alloc(call->bytes), 0xee, call->bytes);
    draw_elements(element, call->origin, (int64_t)SLOTS_PER_ELEMENT * count);
    if (kind == COMPARE_AND_SWAP && !rng_one_in(&rng, 3))
        memcpy(call->compare, models[zone->target] + zone->offset, element->extent);
    model_call(zone, call);
    return call;
}

#define ORIGIN origin, call->origin_layout.count, call->origin_layout.type
#define RESULT result, call->result_layout.count, call->result_layout.type
#define TARGET zone->target, at, call->target_layout.count, call->target_layout.type

static int make_call(const struct zone *zone, const struct call *call, MPI_Request *request)
{
    MPI_Aint at = window_at(&window, zone->target, zone->offset);
    MPI_Datatype type = zone->element->type;
    MPI_Win win = window.win;
    void *origin = address_for_mpi(call->origin), *result = address_for_mpi(call->result);
    switch (call->kind) {
    case PUT:
        return request ? MPI_Rput(ORIGIN, TARGET, win, request) : MPI_Put(ORIGIN, TARGET, win);
    case GET:
        return request ? MPI_Rget(RESULT, TARGET, win, request) : MPI_Get(RESULT, TARGET, win);
    case ACCUMULATE:
        return request ? MPI_Raccumulate(ORIGIN, TARGET, call->op, win, request)
                       : MPI_Accumulate(ORIGIN, TARGET, call->op, win);
    case GET_ACCUMULATE:
        return request ? MPI_Rget_accumulate(ORIGIN, RESULT, TARGET, call->op, win, request)
                       : MPI_Get_accumulate(ORIGIN, RESULT, TARGET, call->op, win);
    case FETCH_AND_OP:
        return MPI_Fetch_and_op(origin, result, type, zone->target, at, call->op, win);
    default:
        return MPI_Compare_and_swap(origin, address_for_mpi(call->compare), result, type,
                                    zone->target, at, win);
    }
}

// Once a call is complete here, its result is in and its origin may be spoilt.
static void check_call(struct call *call)
{
    CHECKF(memcmp(call->result, call->expected, call->bytes) == 0,
           "a call of kind %d on %d elements gave a wrong result", call->kind, call->count);
    memset(call->origin, 0x55, call->bytes);
}

static void run_call(const struct zone *zone, int origin, enum kind kind, MPI_Op op, bool passive)
{
    struct call *call = draw_call(zone, kind, op);
    bool by_request = passive && kind < FETCH_AND_OP && rng_one_in(&rng, 4);
    bool flushes = passive && rng_one_in(&rng, 4);
    MPI_Request request;
    if (origin == rank)
        CHECK_OK(make_call(zone, call, by_request ? &request : NULL));
    else
        call->bytes = 0;
    free_layout(&call->origin_layout);
    free_layout(&call->result_layout);
    free_layout(&call->target_layout);
    if (origin != rank || !(by_request || flushes))
        return;
    CHECK_OK(by_request ? MPI_Wait(&request, MPI_STATUS_IGNORE)
                        : MPI_Win_flush_local(zone->target, window.win));
    check_call(call);
}

// Accumulates keep their order by themselves. Anything else needs a flush, or an epoch to itself.
static void run_own_zone(const struct zone *zone, bool passive)
{
    enum kind last = KINDS;
    for (int64_t left = rng_between(&rng, 1, 5); left > 0; left--) {
        enum kind kind = rng_below(&rng, zone->element->is_integer ? KINDS : COMPARE_AND_SWAP);
        MPI_Op op = draw_op(zone->element);
        if (kind == PUT || kind == COMPARE_AND_SWAP || (kind == ACCUMULATE && op == MPI_NO_OP))
            op = MPI_REPLACE;
        bool conflicts = last != KINDS && (last <= GET || kind <= GET);
        if (conflicts && !passive)
            continue;
        if (conflicts && zone->origin == rank)
            CHECK_OK(MPI_Win_flush(zone->target, window.win));
        run_call(zone, zone->origin, kind, kind == GET ? MPI_NO_OP : op, passive);
        last = kind;
    }
}

static void run_zone(const struct zone *zone, enum sync sync)
{
    MPI_Op common = rng_one_in(&rng, 2) ? MPI_SUM : MPI_BXOR;
    for (int origin = 0; origin < ranks; origin++) {
        if (zone->origin >= 0 && origin != zone->origin)
            continue;
        int lock = rng_one_in(&rng, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE;
        if (sync == LOCK && origin == rank)
            CHECK_OK(MPI_Win_lock(lock, zone->target, 0, window.win));
        if (zone->origin < 0)
            run_call(zone, origin, ACCUMULATE, common, sync >= LOCK);
        else
            run_own_zone(zone, sync >= LOCK);
        if (sync == LOCK && origin == rank)
            CHECK_OK(MPI_Win_unlock(zone->target, window.win));
    }
}

static void draw_zones(int64_t largest)
{
    int64_t used[MOST_RANKS] = {0};
    zone_count = 0;
    for (int64_t tries = rng_between(&rng, 1, 6 * ranks); tries > 0; tries--) {
        struct zone zone = {(int)rng_below(&rng, ranks), (int)rng_below(&rng, ranks),
                            .element = &elements[rng_below(&rng, LENGTH(elements))]};
        int64_t step = window.units[zone.target] * (rng_one_in(&rng, 4) ? 1 : 8);
        int64_t slot = (int64_t)SLOTS_PER_ELEMENT * zone.element->extent;
        zone.offset = (used[zone.target] + step - 1) / step * step;
        zone.count = 1 + (int)rng_size(&rng, largest);
        if (zone.element->is_integer && rng_one_in(&rng, 4))
            zone.origin = -1;
        if (zone.offset + zone.count * slot > sizes[zone.target])
            continue;
        used[zone.target] = zone.offset + zone.count * slot;
        draw_elements(zone.element, models[zone.target] + zone.offset,
                      (int64_t)SLOTS_PER_ELEMENT * zone.count);
        zones[zone_count++] = zone;
    }
    memcpy(window.base, models[rank], sizes[rank]);
}

static void open_epoch(enum sync sync, MPI_Group all)
{
    if (sync == FENCE)
        CHECK_OK(MPI_Win_fence(rng_one_in(&rng, 2) ? MPI_MODE_NOPRECEDE : 0, window.win));
    if (sync == PSCW) {
        CHECK_OK(MPI_Win_post(all, 0, window.win));
        CHECK_OK(MPI_Win_start(all, 0, window.win));
    }
    if (sync >= LOCK)
        MPI_Barrier(MPI_COMM_WORLD);
    if (sync == LOCK_ALL)
        CHECK_OK(MPI_Win_lock_all(rng_one_in(&rng, 2) ? MPI_MODE_NOCHECK : 0, window.win));
}

// MPI_Win_lock_all's epoch stays open, so that the flush alone must have done the work.
static void finish_accesses(enum sync sync)
{
    if (sync == FENCE)
        CHECK_OK(MPI_Win_fence(rng_one_in(&rng, 2) ? MPI_MODE_NOSUCCEED : 0, window.win));
    if (sync == PSCW) {
        CHECK_OK(MPI_Win_complete(window.win));
        CHECK_OK(MPI_Win_wait(window.win));
    }
    if (sync == LOCK_ALL)
        CHECK_OK(MPI_Win_flush_all(window.win));
    if (sync >= LOCK)
        MPI_Barrier(MPI_COMM_WORLD);
}

// Attaches the same memory anew in two parts, so that known keys go stale and accesses span both.
static void reattach(int64_t *cut)
{
    char *base = address_for_mpi(window.base);
    for (int owner = 0; owner < ranks; owner++) {
        int64_t at = sizes[owner] < 2 ? 0 : 1 + rng_size(&rng, sizes[owner] - 2);
        if (owner != rank || at == 0)
            continue;
        CHECK_OK(MPI_Win_detach(window.win, base));
        if (*cut)
            CHECK_OK(MPI_Win_detach(window.win, base + *cut));
        CHECK_OK(MPI_Win_attach(window.win, base + at, sizes[rank] - at));
        CHECK_OK(MPI_Win_attach(window.win, base, at));
        *cut = at;
    }
}

static void run_epoch(enum sync sync, MPI_Group all, int64_t largest)
{
    draw_zones(largest);
    open_epoch(sync, all);
    for (int index = 0; index < zone_count; index++)
        run_zone(&zones[index], sync);
    finish_accesses(sync);
    CHECK_BYTES(window.base, models[rank], sizes[rank]);
    for (; call_count > 0; call_count--) {
        struct call *call = &calls[call_count - 1];
        check_call(call);
        CHECK_OK(MPI_Free_mem(call->origin));
        CHECK_OK(MPI_Free_mem(call->result));
        CHECK_OK(MPI_Free_mem(call->compare));
        free(call->expected);
    }
    if (sync == LOCK_ALL)
        CHECK_OK(MPI_Win_unlock_all(window.win));
}

static void run_window(int number, enum flavor flavor, int epochs, int64_t largest)
{
    static const int units[] = {1, 1, 3, 4, 8, 24};
    int unit = 1;
    for (int owner = 0; owner < ranks; owner++) {
        sizes[owner] = rng_one_in(&rng, 8) ? 0 : rng_between(&rng, 16 * largest, 80 * largest);
        models[owner] = test_alloc(sizes[owner]);
        int drawn = units[rng_below(&rng, LENGTH(units))];
        unit = owner == rank ? drawn : unit;
    }
    MPI_Info info = info_of("verbatim_atomics", number % 5 == 4 ? "cpu" : "nic");
    window = window_make(flavor, sizes[rank], unit, info);
    MPI_Info_free(&info);
    MPI_Group all;
    MPI_Win_get_group(window.win, &all);
    int64_t cut = 0;
    for (int epoch = 0; epoch < epochs; epoch++) {
        enum sync sync = epoch < SYNCS ? (epoch + number) % SYNCS : rng_below(&rng, SYNCS);
        test_case("window %d (%s), epoch %d (sync %d)", number, flavor_names[flavor], epoch, sync);
        if (flavor == DYNAMIC && rng_one_in(&rng, 2))
            reattach(&cut);
        run_epoch(sync, all, largest);
    }
    MPI_Group_free(&all);
    window_free(&window);
    for (int owner = 0; owner < ranks; owner++)
        free(models[owner]);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    CHECK_LE(ranks, MOST_RANKS);
    rng = rng_stream(0);
    int flavors = flavor_count();
    bool slow = test_is_emulated();
    int windows = flavors * (int)(slow ? quick_or_full(1, 5) : quick_or_full(3, 30));
    int64_t most = test_is_on("shm") || test_is_full() ? 20000 : 4000;
    for (int number = 0; number < windows; number++) {
        bool large = number / flavors % 3 == 2;
        run_window(number, number % flavors, large || slow ? SYNCS : 10, large ? most : 600);
    }
    return MPI_Finalize();
}
