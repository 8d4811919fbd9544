// Both matching queues agree with a search from the front, and stay quick when very deep.
//
// build: unit
// run: on=host
#include "p2p/match.h"
#include "support/random.h"

#define ENTRIES 300

static struct vb_endpoint *const endpoint = &vb_main_endpoint;

static struct vb_envelope random_envelope(struct rng *rng, bool wild)
{
    return (struct vb_envelope){
        rng_below(rng, 2), wild && rng_one_in(rng, 8) ? MPI_ANY_SOURCE : (int)rng_below(rng, 5),
        wild && rng_one_in(rng, 8) ? MPI_ANY_TAG : (int)rng_below(rng, 6)};
}

static struct vb_posted *first_receive(const struct vb_envelope *sent)
{
    VB_LIST_EACH (link, &endpoint->posted)
        if (vb_envelope_matches(&VB_CONTAINER(link, struct vb_posted, in_order)->envelope, sent))
            return VB_CONTAINER(link, struct vb_posted, in_order);
    return NULL;
}

static struct vb_unexpected *first_message(const struct vb_envelope *wanted)
{
    VB_LIST_EACH (link, &endpoint->unexpected)
        if (vb_envelope_matches(wanted,
                                &VB_CONTAINER(link, struct vb_unexpected, in_order)->envelope))
            return VB_CONTAINER(link, struct vb_unexpected, in_order);
    return NULL;
}

static void check_against_search(void)
{
    static struct vb_posted receives[ENTRIES];
    static struct vb_unexpected messages[ENTRIES];
    bool queued[ENTRIES] = {0};
    struct rng rng = rng_stream(0);
    for (int step = 0; step < 200000 + ENTRIES; step++) {
        int64_t index = step < 200000 ? rng_below(&rng, ENTRIES) : step - 200000;
        if (queued[index]) {
            vb_posted_remove(endpoint, &receives[index]);
            vb_unexpected_remove(endpoint, &messages[index]);
        } else if (step < 200000) {
            receives[index].envelope = random_envelope(&rng, true);
            vb_posted_add(endpoint, &receives[index]);
            messages[index].envelope = random_envelope(&rng, false);
            vb_unexpected_add(endpoint, &messages[index]);
        }
        queued[index] = !queued[index];
        if (!rng_one_in(&rng, 3))
            continue;
        struct vb_envelope sent = random_envelope(&rng, false),
                           wanted = random_envelope(&rng, true);
        CHECK_EQ(vb_posted_find(endpoint, &sent), first_receive(&sent));
        CHECK_EQ(vb_unexpected_find(endpoint, wanted), first_message(&wanted));
    }
    CHECK(vb_list_is_empty(&endpoint->posted) && vb_list_is_empty(&endpoint->unexpected));
}

// A linear search would take 10^11 steps.
static void check_deep_queues(int depth)
{
    struct vb_posted *receives = test_alloc(depth * sizeof *receives);
    struct vb_unexpected *messages = test_alloc(depth * sizeof *messages);
    for (int tag = 0; tag < depth; tag++) {
        receives[tag].envelope = (struct vb_envelope){4, tag % 2 ? MPI_ANY_SOURCE : 1, tag};
        vb_posted_add(endpoint, &receives[tag]);
        messages[tag].envelope = (struct vb_envelope){4, 1, tag};
        vb_unexpected_add(endpoint, &messages[tag]);
    }
    for (int tag = depth - 1; tag >= 0; tag--) {
        CHECK_EQ(vb_posted_find(endpoint, &messages[tag].envelope), &receives[tag]);
        CHECK_EQ(vb_unexpected_find(endpoint, receives[tag].envelope), &messages[tag]);
        vb_posted_remove(endpoint, &receives[tag]);
        vb_unexpected_remove(endpoint, &messages[tag]);
    }
    free(receives);
    free(messages);
}

int main(void)
{
    check_against_search();
    check_deep_queues(500000);
    return 0;
}
