// With no lock, an index finds its object from any thread until it is dropped. Threads that ask at
// once get the same one. Indexes are used again, whoever drops them and however threads come and
// go.
//
// build: unit
// run: on=host
#include "util/object.h"
#include "support/random.h"
#include <pthread.h>
#include <stdatomic.h>

#define THREADS 4
#define GENERATIONS 20
#define STEPS 10000
#define OBJECTS 3000
#define KEPT_BY_A_THREAD 1024
#define MOST_INDEXES (OBJECTS + THREADS * KEPT_BY_A_THREAD + 512)
#define MANY 70000 // More than the low bits of an index can count.

static struct model {
    atomic_bool is_in_use; // By a thread, as MPI demands of a request.
    struct vb_object object;
    int index;
} models[OBJECTS];
static struct model *_Atomic holders[MOST_INDEXES];

static void in_threads(void *(*work)(void *), int64_t first_number)
{
    pthread_t threads[THREADS];
    int64_t numbers[THREADS];
    for (int at = 0; at < THREADS; at++) {
        numbers[at] = first_number + at;
        CHECK_EQ(pthread_create(&threads[at], NULL, work, &numbers[at]), 0);
    }
    for (int at = 0; at < THREADS; at++)
        pthread_join(threads[at], NULL);
}

static struct model *swap_holder(int index, struct model *holder)
{
    CHECK_GE(index, VB_PREDEFINED_LIMIT);
    CHECK_LT(index, VB_PREDEFINED_LIMIT + MOST_INDEXES);
    return atomic_exchange_explicit(&holders[index - VB_PREDEFINED_LIMIT], holder,
                                    memory_order_relaxed);
}

static void give(struct model *model)
{
    vb_object_init(&model->object, VB_KIND_REQUEST);
    model->index = vb_object_index(&model->object);
    CHECK(!swap_holder(model->index, model));
}

static void look_up(struct model *model)
{
    CHECK_EQ(vb_object_index(&model->object), model->index);
    CHECK(vb_object_at(model->index, VB_KIND_REQUEST) == &model->object);
    CHECK(!vb_object_at(model->index, VB_KIND_COMM));
}

static void drop(struct model *model)
{
    CHECK(swap_holder(model->index, NULL) == model);
    vb_object_retire(&model->object);
    model->index = 0;
}

// Some threads mostly give and others mostly drop, so that free indexes must travel.
static void *churn(void *number)
{
    struct rng rng = rng_stream(*(int64_t *)number);
    int64_t percent_giving = 50 * rng_below(&rng, 3);
    for (int step = 0; step < STEPS; step++) {
        struct model *model = &models[rng_below(&rng, OBJECTS)];
        if (atomic_exchange(&model->is_in_use, true))
            continue;
        bool is_giving = rng_below(&rng, 100) < percent_giving;
        if (is_giving && !model->index)
            give(model);
        if (model->index)
            look_up(model);
        if (!is_giving && model->index)
            drop(model);
        model->is_in_use = false;
    }
    return NULL;
}

static struct vb_object common[MANY];
static int answers[THREADS][MANY];
static pthread_barrier_t barrier;

static void *ask_at_once(void *number)
{
    for (int at = 0; at < MANY; at++) {
        if (at % 1000 == 0)
            pthread_barrier_wait(&barrier);
        CHECK(vb_object_handle(&common[at]) == &common[at]);
        int index = answers[*(int64_t *)number][at] = vb_object_index(&common[at]);
        CHECK(vb_object_at(index, VB_KIND_TYPE) == &common[at]);
    }
    return NULL;
}

static void test_first_index(void)
{
    for (int at = 0; at < MANY; at++)
        vb_object_init(&common[at], VB_KIND_TYPE);
    pthread_barrier_init(&barrier, NULL, THREADS);
    in_threads(ask_at_once, 0);
    for (int at = 0; at < MANY; at++) {
        for (int thread = 1; thread < THREADS; thread++)
            CHECK_EQ(answers[thread][at], answers[0][at]);
        CHECK_LT(answers[0][at], VB_PREDEFINED_LIMIT + MANY + MOST_INDEXES);
        vb_object_retire(&common[at]);
        vb_object_init(&common[at], VB_KIND_TYPE);
        CHECK(!vb_object_at(answers[0][at], VB_KIND_TYPE));
    }
}

static void test_no_objects_index(void)
{
    struct vb_object predefined = VB_OBJECT_PREDEFINED(VB_KIND_TYPE, VB_PREDEFINED_LIMIT - 1);
    vb_object_retire(&predefined);
    CHECK(vb_object_is_predefined(&predefined));
    CHECK_EQ(vb_object_index(&predefined), VB_PREDEFINED_LIMIT - 1);
    const int numbers[] = {INT32_MIN, -1, 0, VB_PREDEFINED_LIMIT - 1, 1 << 23, 1 << 24, INT32_MAX};
    for (size_t at = 0; at < VB_LENGTH(numbers); at++)
        CHECK(!vb_object_at(numbers[at], VB_KIND_TYPE));
}

int main(void)
{
    for (int generation = 0; generation < GENERATIONS; generation++)
        in_threads(churn, (int64_t)generation * THREADS);
    test_first_index();
    test_no_objects_index();
    return 0;
}
