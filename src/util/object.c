// The table of indexes. Its entries never move, so a lookup takes no lock. Each thread keeps up to
// two batches of free ones, and only trades whole batches with the others. So the table is as large
// as the most objects that ever had an index at once, and two batches for each thread.
#include "util/object.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define BATCH 512
#define LOW_BITS 16
#define INDEX_LIMIT ((VB_INDEX_PENDING - 1) << LOW_BITS)
_Static_assert(VB_PREDEFINED_LIMIT % BATCH == 0, "predefined indexes are in no block");

// A line each: neighbours soon belong to different threads, and a request's entry is written as
// often as a communicator's is read.
struct index_entry {
    _Alignas(VB_CACHE_LINE) struct vb_object *_Atomic object;
    int index;
    struct index_entry *next_free;
    // Of the first in a batch that is put aside.
    int batch_length;
    struct index_entry *next_batch;
};

static _Alignas(VB_CACHE_LINE) struct index_entry *_Atomic blocks[INDEX_LIMIT / BATCH];

// The batches that no thread has.
static struct {
    _Alignas(VB_CACHE_LINE) pthread_mutex_t mutex;
    struct index_entry *batches;
    int next_index;
} depot = {.mutex = PTHREAD_MUTEX_INITIALIZER, .next_index = VB_PREDEFINED_LIMIT};

static _Thread_local struct index_stock {
    struct index_entry *first_free;
    int room;                  // For more in that list. A thread starts with none.
    struct index_entry *spare; // A full batch, or NULL.
    bool is_returned_at_exit;
} own_stock;

static pthread_key_t exit_key;

static struct index_entry *new_batch(void)
{
    int first = depot.next_index;
    if (first == INDEX_LIMIT)
        vb_die("about %d MPI objects have integer handles, and no more can. Free those no longer "
               "needed.",
               INDEX_LIMIT - VB_PREDEFINED_LIMIT);
    struct index_entry *block = vb_alloc_aligned(VB_CACHE_LINE, BATCH * sizeof *block);
    for (int at = 0; at < BATCH; at++)
        block[at] = (struct index_entry){.index = first + at,
                                         .next_free = at + 1 < BATCH ? &block[at + 1] : NULL};
    block->batch_length = BATCH;
    atomic_store_explicit(&blocks[first / BATCH], block, memory_order_release);
    depot.next_index += BATCH;
    return block;
}

static struct index_entry *withdraw_batch(void)
{
    pthread_mutex_lock(&depot.mutex);
    struct index_entry *batch = depot.batches ? depot.batches : new_batch();
    depot.batches = batch->next_batch;
    pthread_mutex_unlock(&depot.mutex);
    return batch;
}

static void deposit_batch(struct index_entry *batch)
{
    pthread_mutex_lock(&depot.mutex);
    batch->next_batch = depot.batches;
    depot.batches = batch;
    pthread_mutex_unlock(&depot.mutex);
}

// The list becomes the spare batch, in place of any earlier one.
static void put_aside(struct index_stock *stock)
{
    if (!stock->first_free)
        return;
    if (stock->spare)
        deposit_batch(stock->spare);
    stock->spare = stock->first_free;
    stock->spare->batch_length = BATCH - stock->room;
    stock->first_free = NULL;
}

// A later destructor that calls MPI starts a new stock, and this runs again.
static void return_stock(void *argument)
{
    struct index_stock *stock = argument;
    put_aside(stock);
    if (stock->spare)
        deposit_batch(stock->spare);
    *stock = (struct index_stock){0};
}

static void make_exit_key(void)
{
    if (pthread_key_create(&exit_key, return_stock) != 0)
        vb_die("the process has used up its keys for thread-specific data, and MPI needs one. "
               "Delete some with pthread_key_delete.");
}

static void return_at_exit(struct index_stock *stock)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (stock->is_returned_at_exit)
        return;
    pthread_once(&once, make_exit_key);
    stock->is_returned_at_exit = pthread_setspecific(exit_key, stock) == 0;
}

VB_COLD static void refill(struct index_stock *stock)
{
    return_at_exit(stock);
    stock->first_free = stock->spare ? stock->spare : withdraw_batch();
    stock->room = BATCH - stock->first_free->batch_length;
    stock->spare = NULL;
}

VB_COLD static void make_room(struct index_stock *stock)
{
    return_at_exit(stock);
    put_aside(stock);
    stock->room = BATCH;
}

// The empty statement keeps gcc from calling __tls_get_addr again for each use.
static struct index_stock *this_threads_stock(void)
{
    struct index_stock *stock = &own_stock;
    __asm__("" : "+r"(stock));
    return stock;
}

static struct index_entry *take_entry(void)
{
    struct index_stock *stock = this_threads_stock();
    if (vb_unlikely(!stock->first_free))
        refill(stock);
    struct index_entry *entry = stock->first_free;
    stock->first_free = entry->next_free;
    stock->room++;
    return entry;
}

static void free_entry(struct index_entry *entry)
{
    struct index_stock *stock = this_threads_stock();
    if (vb_unlikely(stock->room == 0))
        make_room(stock);
    entry->next_free = stock->first_free;
    stock->first_free = entry;
    stock->room--;
}

static struct index_entry *entry_at(unsigned index)
{
    if (index >= INDEX_LIMIT)
        return NULL;
    struct index_entry *block = atomic_load_explicit(&blocks[index / BATCH], memory_order_acquire);
    return block ? &block[index % BATCH] : NULL;
}

static int index_in(const struct vb_object *object, int state)
{
    return (state - 1) << LOW_BITS | object->index_low;
}

// Of several threads that ask at once, the first gives the index, and the others wait for it.
VB_NOINLINE static int give_index(struct vb_object *object)
{
    struct index_entry *entry = take_entry();
    uint8_t state = VB_INDEX_NONE;
    while (vb_unlikely(!__atomic_compare_exchange_n(&object->index_state, &state, VB_INDEX_PENDING,
                                                    false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))) {
        if (state != VB_INDEX_PENDING) {
            free_entry(entry);
            return index_in(object, state);
        }
        sched_yield();
        state = VB_INDEX_NONE;
    }
    int index = entry->index;
    atomic_store_explicit(&entry->object, object, memory_order_release);
    object->index_low = (uint16_t)index;
    __atomic_store_n(&object->index_state, (index >> LOW_BITS) + 1, __ATOMIC_RELEASE);
    return index;
}

int vb_object_index(struct vb_object *object)
{
    int state = __atomic_load_n(&object->index_state, __ATOMIC_ACQUIRE);
    if (state == VB_INDEX_NONE || state == VB_INDEX_PENDING)
        return give_index(object);
    return state == VB_INDEX_PREDEFINED ? object->index_low : index_in(object, state);
}

void vb_object_drop_index(struct vb_object *object)
{
    struct index_entry *entry = entry_at(index_in(object, object->index_state));
    if (!entry) // It is predefined.
        return;
    atomic_store_explicit(&entry->object, NULL, memory_order_relaxed);
    object->index_state = VB_INDEX_NONE;
    free_entry(entry);
}

void *vb_object_at(int index, enum vb_kind kind)
{
    struct index_entry *entry = entry_at(index);
    if (!entry)
        return NULL;
    return vb_object_of(atomic_load_explicit(&entry->object, memory_order_acquire), kind);
}

const char *vb_kind_name(enum vb_kind kind)
{
    static const char *const names[] = {"communicator",  "group",   "datatype",    "operation",
                                        "request",       "message", "info object", "error handler",
                                        "attribute key", "window",  "file",        "session"};
    _Static_assert(VB_LENGTH(names) == VB_KIND_SESSION - VB_KIND_COMM + 1, "one for each kind");
    return kind == VB_KIND_NONE ? "freed object" : names[kind - VB_KIND_COMM];
}
