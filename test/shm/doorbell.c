// Rings move between being polled and being left out while their writers send, and every packet
// arrives in order. In each round rank 0 asks some ranks for packets, and meanwhile reviews, polls,
// arms and takes packets as a blocking receive does. Then it stops reviewing, which would make up
// for a doorbell that was not rung, and must get the rest: by polling, or by sleeping until it is
// woken.
//
// build: unit
// run: ranks=3,6 on=shm args=1500
// run: ranks=70 on=shm args=150
// run: ranks=4 on=shm args="300 no-descriptors" sanitize=no
// run: ranks=3,6,130 on=shm args=20000 only=full limit=600
#include "bare.h"
#include "shm/polling.h"
#include "support/limits.h"
#include "support/random.h"
#include <sched.h>

enum { MOST_RANKS = 130, MOST_PACKETS = 40, STOP = 0 };

#define TIMEOUT (40 * VB_SECOND)

static struct rng rng;
static int64_t received[MOST_RANKS], missing, asked_when_left_out;
static int64_t request = -1; // To a writer: so many packets, or STOP.
static bool writers_lack_doorbell;

static void receive(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes, size_t size)
{
    CHECK_EQ(size, sizeof(int64_t));
    int64_t word = *(const int64_t *)bytes;
    if (from->id == 0) {
        request = word;
    } else {
        CHECK_EQ(word, received[from->id]++);
        missing--;
    }
}

// Only a sleep that a datagram ends counts: after any other, a wake-up has been lost.
static void sleep_until_woken(enum vb_wake wake)
{
    vb_shm_transport.arm(wake);
    if (vb_shm_transport.poll())
        return;
    int64_t start = vb_now();
    vb_watch_sleep(TIMEOUT);
    CHECK_LT(vb_now() - start, TIMEOUT);
    vb_watch_serve();
}

// The last packet is urgent, so that its fence leaves no doubt that the reader's word is seen.
static void be_writer(void)
{
    for (int64_t sent = 0;; request = -1) {
        while (request < 0)
            if (!vb_shm_transport.poll())
                sleep_until_woken(VB_WAKE_URGENT);
        if (request == STOP)
            return;
        vb_watch_serve(); // The doorbell may have come.
        for (int64_t left = request; left > 0; left--) {
            for (volatile int64_t pause = rng_below(&rng, 300); pause > 0; pause--)
                continue;
            send_word(0, sent++, left == 1);
        }
        if (writers_lack_doorbell) // Both rings are mapped, and the doorbell is yet to come.
            swap_limit(RLIMIT_NOFILE, 3);
    }
}

static struct vb_shm_connection *some_connection(void)
{
    return vb_shm_connection(vb_peer_get((int)rng_between(&rng, 1, vb_boot.size - 1)));
}

static void take_directly(struct vb_shm_connection *connection)
{
    const struct vb_frame *frame = vb_ring_peek(connection->in.at);
    if (!frame)
        return;
    receive(connection->peer, frame->kind, frame + 1, frame->size);
    vb_shm_consume(connection, sizeof(int64_t));
}

static void review(void)
{
    vb_polling_review(&vb_pollings[0]);
    vb_pollings[0].review_at = UINT64_MAX;
}

static void meddle(void)
{
    for (int64_t steps = rng_below(&rng, 200); steps > 0; steps--) {
        int64_t step = rng_below(&rng, 20);
        if (step == 0)
            vb_shm_transport.arm(rng_one_in(&rng, 2) ? VB_WAKE_URGENT : VB_WAKE_ALWAYS);
        else if (step == 1)
            sched_yield();
        else if (step < 6)
            take_directly(some_connection());
        else if (step < 10)
            vb_shm_transport.poll();
        else
            review();
    }
}

static void ask(int rank, int64_t packets)
{
    missing += packets;
    send_word(rank, packets, true);
    send_delayed_datagrams();
}

static void collect(bool sleeps)
{
    for (int64_t start = vb_now(); missing > 0;) {
        CHECK_LT(vb_now() - start, TIMEOUT);
        if (vb_shm_transport.poll())
            continue;
        if (sleeps) {
            sleep_until_woken(rng_one_in(&rng, 2) ? VB_WAKE_URGENT : VB_WAKE_ALWAYS);
        } else if (writers_lack_doorbell) {
            await_datagrams();
        } else {
            sched_yield();
        }
    }
}

static void run_round(void)
{
    int first = (int)rng_between(&rng, 1, vb_boot.size - 1);
    int end = (int)vb_min(first + rng_between(&rng, 1, 3), vb_boot.size);
    vb_watch_serve();
    for (int reviews = (int)rng_below(&rng, 4); reviews > 0; reviews--)
        review();
    for (int rank = first; rank < end; rank++) {
        asked_when_left_out += !vb_peer_get(rank)->shm->is_polled;
        ask(rank, rng_one_in(&rng, 2) ? 1 : rng_between(&rng, 1, MOST_PACKETS));
    }
    if (rng_one_in(&rng, 2))
        meddle();
    collect(rng_one_in(&rng, 3));
}

static void ask_all(int64_t packets)
{
    for (int rank = 1; rank < vb_boot.size; rank++)
        ask(rank, packets);
}

static void be_reader(int64_t rounds)
{
    review();
    ask_all(1);
    collect(true);
    send_delayed_datagrams();
    for (int64_t round = 0; round < rounds; round++)
        run_round();
    CHECK_GT(asked_when_left_out, rounds / 10);
    for (int reviews = 0; reviews < 6; reviews++)
        review();
    vb_shm_transport.arm(VB_WAKE_ALWAYS);
    CHECK_EQ(vb_pollings[0].polled.count, 1);
    ask_all(STOP);
}

int main(int count, char **arguments)
{
    start_bare(receive);
    CHECK_LE(vb_boot.size, MOST_RANKS);
    writers_lack_doorbell = count > 2;
    rng = rng_stream((uint64_t)vb_boot.rank);
    if (vb_boot.rank == 0) {
        be_reader(strtol(arguments[1], NULL, 10));
    } else {
        be_writer();
        CHECK_EQ(vb_peer_get(0)->shm->doorbell.base == NULL, writers_lack_doorbell);
    }
    CHECK(vb_launcher->fence());
    return 0;
}
