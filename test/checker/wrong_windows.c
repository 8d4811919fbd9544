// Mistakes in one-sided communication, for windows.sh.
//
// build: -g -O0 -Wno-use-after-free
#include "support/cases.h"
#include "support/growth.h"
#include <sys/mman.h>
#include <unistd.h>

enum { CELLS = 64, UNIT = sizeof(int) };

static int source[CELLS], results[CELLS], variable[CELLS], *memory;
static const int one = 1;
static MPI_Win window;
static MPI_Request request;

static void allocate(void)
{
    MPI_Win_allocate(CELLS * UNIT, UNIT, MPI_INFO_NULL, WORLD, &memory, &window);
    memset(memory, 0, CELLS * UNIT);
}

static void create(void *base, MPI_Aint bytes)
{
    MPI_Win_create(base, bytes, UNIT, MPI_INFO_NULL, WORLD, &window); // The creation.
}

static void open_fence(void)
{
    allocate();
    MPI_Win_fence(0, window);
}

static void close_fence(void)
{
    MPI_Win_fence(0, window); // The closing fence.
    MPI_Win_free(&window);
}

static void lock_all(void)
{
    allocate();
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
}

static void unlock_all(void)
{
    MPI_Win_unlock_all(window); // The unlock.
    MPI_Win_free(&window);
}

static void put(int count, int target, MPI_Aint at)
{
    MPI_Put(source, count, MPI_INT, target, at, count, MPI_INT, window); // The put.
}

static void get(int count, int target, MPI_Aint at)
{
    MPI_Get(results, count, MPI_INT, target, at, count, MPI_INT, window); // The get.
}

static void post(int origin, int assertions)
{
    MPI_Group all, group;
    MPI_Win_get_group(window, &all);
    MPI_Group_incl(all, 1, &origin, &group);
    MPI_Win_post(group, assertions, window); // The post.
    MPI_Group_free(&group);
    MPI_Group_free(&all);
}

static void start(int target, int assertions)
{
    MPI_Group all, group;
    MPI_Win_get_group(window, &all);
    MPI_Group_incl(all, 1, &target, &group);
    MPI_Win_start(group, assertions, window); // The start.
    MPI_Group_free(&group);
    MPI_Group_free(&all);
}

static void end_exposure(void)
{
    MPI_Win_complete(window);
    MPI_Win_wait(window); // The wait.
    MPI_Win_free(&window);
}

static MPI_Datatype vector(int count, int length, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(count, length, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void put_types(void)
{
    open_fence();
    MPI_Put(source, 4, MPI_INT, next, 0, 6, wrong ? MPI_FLOAT : MPI_INT, window); // The floats.
    put(2, next, 4); // The first did not reach these.
    close_fence();
}

static void result_types(void)
{
    open_fence();
    MPI_Get(results, 2, wrong ? MPI_DOUBLE : MPI_INT, next, 0, 2, MPI_INT, window);
    close_fence();
}

static void target_overlaps_itself(void)
{
    MPI_Datatype overlapping = vector(2, 2, 1), type = vector(2, 2, wrong ? 1 : 2);
    open_fence();
    MPI_Put(source, 4, MPI_INT, next, 0, 1, type, window);
    MPI_Get(results, 4, MPI_INT, next, 8, 1, overlapping, window);
    close_fence();
    MPI_Type_free(&type);
    MPI_Type_free(&overlapping);
}

static void past_window_memory(void)
{
    open_fence();
    MPI_Put(memory + CELLS - 2, 2 + wrong, MPI_INT, next, 0, 3, MPI_INT, window);
    close_fence();
}

static void window_past_block(void)
{
    MPI_Alloc_mem(100, MPI_INFO_NULL, &memory); // The block.
    create(memory + 1, wrong ? 100 : 96);
    MPI_Win_free(&window);
    MPI_Free_mem(memory);
}

// It has no mistake: the parts are one allocation.
static void across_shared_parts(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Win_allocate_shared(UNIT, UNIT, MPI_INFO_NULL, host, &memory, &window);
    MPI_Bcast(rank_in(host) ? results : memory, size_of(host), MPI_INT, 0, host);
    MPI_Win_free(&window);
    MPI_Comm_free(&host);
}

static void under_fence(void)
{
    open_fence();
    for (int round = 0; round < 5; round++) {
        if (rank == 0)
            put(4, 1, 0);
        if (!wrong)
            MPI_Win_fence(0, window);
        if (rank == 1)
            get(4, 1, 2);
        MPI_Win_fence(0, window);
    }
    MPI_Win_free(&window);
}

static void columns(void)
{
    MPI_Datatype column = vector(4, 1, size);
    open_fence();
    MPI_Put(source, 4, MPI_INT, 0, wrong ? 3 * size * rank : rank, 1, column, window);
    close_fence();
    MPI_Type_free(&column);
}

// A put reaches only as far into its target datatype as it has data.
static void short_of_target(void)
{
    MPI_Datatype all = vector(size + 1, 1, 1);
    open_fence();
    MPI_Put(source, 1, MPI_INT, 0, wrong ? 0 : rank, 1, all, window); // The short put.
    close_fence();
    MPI_Type_free(&all);
}

// Only the origin buffer must be apart from the result.
static void compared_in_result(void)
{
    lock_all();
    MPI_Compare_and_swap(wrong ? results : source, results, results, MPI_INT, next, 0, window);
    unlock_all();
}

static void under_start(void)
{
    MPI_Group all;
    allocate();
    MPI_Win_get_group(window, &all);
    for (int round = 0; round < 3; round++) {
        MPI_Win_post(all, 0, window);
        MPI_Win_start(all, 0, window);
        put(2, 0, (wrong ? 1 : 2) * ((rank + round) % size));
        MPI_Win_complete(window);
        MPI_Win_wait(window);
    }
    MPI_Group_free(&all);
    MPI_Win_free(&window);
}

static void from_one_origin(void)
{
    lock_all();
    put(2, next, 0);
    (wrong ? MPI_Win_flush_local : MPI_Win_flush)(next, window);
    get(1, next, 1);
    unlock_all();
}

static void across_barrier(void)
{
    lock_all();
    if (rank == 0)
        put(1, 1, 0);
    if (!wrong)
        MPI_Win_flush_all(window);
    MPI_Barrier(WORLD);
    if (rank == 1)
        get(1, 1, 0);
    MPI_Barrier(WORLD);
    unlock_all();
}

static void under_shared_locks(void)
{
    allocate();
    MPI_Barrier(WORLD);
    MPI_Win_lock(wrong ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window);
    put(1, 0, 0);
    if (wrong)
        MPI_Barrier(WORLD);
    MPI_Win_unlock(0, window);
    MPI_Win_free(&window);
}

static void in_attachment(void)
{
    MPI_Aint address;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, variable, sizeof variable);
    MPI_Get_address(variable, &address);
    MPI_Bcast(&address, 1, MPI_AINT, 0, WORLD);
    MPI_Win_fence(0, window);
    put(2, 0, address + (wrong ? 7 : 8) * rank);
    close_fence();
}

static void accumulated_types(void)
{
    MPI_Datatype type = wrong && rank ? MPI_FLOAT : MPI_INT;
    open_fence();
    MPI_Accumulate(source, 2, type, 0, rank, 2, type, MPI_SUM, window);
    close_fence();
}

static void accumulated_askew(void)
{
    open_fence();
    MPI_Accumulate(source, 2, MPI_DOUBLE, 0, wrong ? rank : 2 * rank, 2, MPI_DOUBLE, MPI_SUM,
                   window);
    close_fence();
}

static void mixed_operations(void)
{
    open_fence();
    MPI_Fetch_and_op(&one, results, MPI_INT, 0, 0,
                     !rank   ? MPI_SUM
                     : wrong ? MPI_MAX
                             : MPI_NO_OP,
                     window);
    close_fence();
}

// It has no mistake: a fetch that has come is over, and only a flag orders the ranks.
static void ordered_by_flag(void)
{
    lock_all();
    for (int turn = rank, seen; turn < 10 * size; turn += size) {
        do {
            MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, 0, MPI_NO_OP, window);
            MPI_Win_flush_local(0, window);
        } while (seen != turn);
        MPI_Rget(results, 8, MPI_INT, 0, 1, 8, MPI_INT, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        put(8, 0, 1);
        MPI_Win_flush(0, window);
        MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
        MPI_Win_flush(0, window);
    }
    unlock_all();
}

// It has no mistake: rank 1 takes a flag back that it has seen, before its writer's flush.
static void flag_taken_back(void)
{
    lock_all();
    if (rank == 0)
        MPI_Accumulate(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, MPI_REPLACE, window);
    for (int seen = 0; rank == 1 && !seen; MPI_Win_flush(1, window))
        MPI_Fetch_and_op(NULL, &seen, MPI_INT, 1, 0, MPI_NO_OP, window);
    if (rank == 1)
        put(1, 1, 0);
    MPI_Barrier(WORLD);
    unlock_all();
}

// It has no mistake, and the checker keeps only so much of it.
static void long_epoch(void)
{
    open_fence();
    int64_t before = heap_in_use();
    for (int left = getenv("VERBATIM_CHECK_SHARE") ? 400000 : 100; left--;)
        MPI_Accumulate(&one, 1, MPI_INT, rank, left % CELLS, 1, MPI_INT, MPI_SUM, window);
    CHECK_LT(heap_in_use(), before + (64 << 20));
    close_fence();
}

static void origin_changed(void)
{
    open_fence();
    put(4, next, 0);
    source[wrong ? 3 : 4]++;
    close_fence();
}

static void result_changed(void)
{
    lock_all();
    get(4, next, 0);
    if (!wrong)
        MPI_Win_flush_local_all(window);
    results[0]++;
    unlock_all();
}

static void result_sent(void)
{
    lock_all();
    MPI_Rget(results, 4, MPI_INT, next, 0, 4, MPI_INT, window, &request); // The request.
    if (!wrong)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Sendrecv(results, 1, MPI_INT, next, 0, source, 1, MPI_INT, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    unlock_all();
}

static void changed_before_wait(void)
{
    lock_all();
    MPI_Rput(source, 4, MPI_INT, next, 0, 4, MPI_INT, window, &request);
    if (!wrong)
        MPI_Win_flush(next, window);
    source[0]++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    unlock_all();
}

static void origin_freed(void)
{
    int *block;
    MPI_Alloc_mem(UNIT, MPI_INFO_NULL, &block);
    lock_all();
    MPI_Accumulate(block, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_BAND, window);
    if (!wrong)
        MPI_Win_flush(next, window);
    MPI_Free_mem(block); // The early release.
    unlock_all();
}

static void noprecede(void)
{
    open_fence();
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    put(1, wrong ? next : MPI_PROC_NULL, 0);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    close_fence();
}

static void nosucceed(void)
{
    allocate();
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (!wrong)
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
    put(1, next, 0);
    if (!wrong)
        MPI_Win_unlock(next, window);
    MPI_Win_free(&window);
}

static void only_some_assert(void)
{
    allocate();
    MPI_Win_fence(wrong && rank ? 0 : MPI_MODE_NOPRECEDE, window);
    close_fence();
}

static void only_some_skip(void)
{
    allocate();
    MPI_Win_fence(wrong && rank ? 0 : MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, window);
    close_fence();
}

static void noput_at_fence(void)
{
    allocate();
    MPI_Win_fence(MPI_MODE_NOPUT, window); // The promise.
    (wrong ? put : get)(1, next, 0);
    MPI_Win_fence(0, window);
    put(1, next, 0);
    MPI_Win_fence(MPI_MODE_NOPUT, window);
    MPI_Win_free(&window);
}

static void noput_at_post(void)
{
    allocate();
    post(previous, MPI_MODE_NOPUT);
    start(next, 0);
    (wrong ? put : get)(1, next, 0);
    end_exposure();
}

static void nostore(void)
{
    open_fence();
    source[0] = 5;
    put(1, next, 0);
    MPI_Win_fence(MPI_MODE_NOSTORE, window);
    memory[1] += wrong;
    MPI_Win_fence(MPI_MODE_NOSTORE, window); // The second promise.
    MPI_Win_free(&window);
}

static void nocheck_too_early(void)
{
    allocate();
    if (!wrong)
        post(previous, MPI_MODE_NOCHECK);
    MPI_Barrier(WORLD);
    start(next, MPI_MODE_NOCHECK);
    MPI_Barrier(WORLD);
    if (wrong)
        post(previous, MPI_MODE_NOCHECK);
    end_exposure();
}

static void exchange_with(int post_assertions, int start_assertions)
{
    allocate();
    post(previous, post_assertions);
    MPI_Barrier(WORLD);
    start(next, start_assertions);
    end_exposure();
}

static void nocheck_only_at_start(void)
{
    exchange_with(wrong ? 0 : MPI_MODE_NOCHECK, MPI_MODE_NOCHECK);
}

static void nocheck_only_at_post(void)
{
    exchange_with(wrong ? MPI_MODE_NOCHECK : 0, 0);
}

static void nocheck_at_lock(void)
{
    allocate();
    if (rank == 0)
        MPI_Win_lock_all(0, window);
    else
        MPI_Win_lock(wrong ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, window);
    get(1, 0, 0);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Win_unlock_all(window);
    else
        MPI_Win_unlock(0, window);
    MPI_Win_free(&window);
}

static void block_freed(void)
{
    create(memory = malloc(UNIT), UNIT);
    if (!wrong)
        MPI_Win_free(&window);
    free(memory);       // The free.
    MPI_Barrier(WORLD); // The next call.
    if (wrong)
        MPI_Win_free(&window);
}

static void mapping_removed(void)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    create(pages, (MPI_Aint)page + wrong);
    munmap(pages + page, page);
    MPI_Win_free(&window);
    munmap(pages, page);
}

static void attachment_freed(void)
{
    MPI_Alloc_mem(UNIT, MPI_INFO_NULL, &memory);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, memory, UNIT); // The attachment.
    if (!wrong)
        MPI_Win_detach(window, memory);
    MPI_Free_mem(memory); // The release.
    MPI_Win_free(&window);
}

static void under_another_window(void)
{
    allocate();
    MPI_Win lower = window;
    create(memory, UNIT);
    MPI_Win_free(wrong ? &lower : &window); // The first to go.
    MPI_Win_free(wrong ? &window : &lower);
}

static void starts_first(void)
{
    allocate();
    if (!wrong)
        post(previous, 0);
    start(next, 0);
    if (wrong)
        post(previous, 0);
    end_exposure();
}

static void waits_first(void)
{
    allocate();
    post(previous, 0);
    start(next, 0);
    if (wrong)
        MPI_Win_wait(window); // The early wait.
    end_exposure();
}

static void fence_before_send(void)
{
    open_fence();
    if (rank == 0 && wrong)
        MPI_Win_fence(0, window); // The early fence.
    MPI_Sendrecv(source, 1, MPI_INT, next, 0, results, 1, MPI_INT, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    close_fence();
}

int main(int argc, char **argv)
{
    static const struct mistake cases[] = {CASE(put_types),
                                           CASE(result_types),
                                           CASE(target_overlaps_itself),
                                           CASE(past_window_memory),
                                           CASE(window_past_block),
                                           CASE(across_shared_parts),
                                           CASE(under_fence),
                                           CASE(columns),
                                           CASE(short_of_target),
                                           CASE(compared_in_result),
                                           CASE(under_start),
                                           CASE(from_one_origin),
                                           CASE(across_barrier),
                                           CASE(under_shared_locks),
                                           CASE(in_attachment),
                                           CASE(accumulated_types),
                                           CASE(accumulated_askew),
                                           CASE(mixed_operations),
                                           CASE(ordered_by_flag),
                                           CASE(flag_taken_back),
                                           CASE(long_epoch),
                                           CASE(origin_changed),
                                           CASE(result_changed),
                                           CASE(result_sent),
                                           CASE(changed_before_wait),
                                           CASE(origin_freed),
                                           CASE(noprecede),
                                           CASE(nosucceed),
                                           CASE(only_some_assert),
                                           CASE(only_some_skip),
                                           CASE(noput_at_fence),
                                           CASE(noput_at_post),
                                           CASE(nostore),
                                           CASE(nocheck_too_early),
                                           CASE(nocheck_only_at_start),
                                           CASE(nocheck_only_at_post),
                                           CASE(nocheck_at_lock),
                                           CASE(block_freed),
                                           CASE(mapping_removed),
                                           CASE(attachment_freed),
                                           CASE(under_another_window),
                                           CASE(starts_first),
                                           CASE(waits_first),
                                           CASE(fence_before_send)};
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
