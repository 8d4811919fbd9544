// Trials find the cheaper kind of store for a modelled pair of cores, through interrupts and late
// requests, follow the cores when they move, and cost little.
//
// build: unit
// run: on=host
#include "shm/bypass.h"
#include "support/random.h"

#define LAP 128 // Pieces for which a change of the way still shows.

// Nanoseconds for a piece, through the cache and past it.
struct cores {
    int64_t write[2], read[2];
    bool bypassing_wins;
};

static const struct cores placements[] = {
    {{300, 600}, {400, 900}, false},  {{4000, 700}, {1500, 1400}, true},
    {{900, 500}, {700, 1300}, false}, // Bypassing spares only the writer.
    {{1500, 900}, {900, 1000}, true}, {{1000, 950}, {1000, 950}, false}, // Too little to gain.
};

static struct rng rng;
static struct vb_bypass judge;

// Gives how many of the pieces went the worse way.
static int64_t pass(const struct cores *cores, int64_t pieces)
{
    static uint32_t way, settled;
    int64_t worse = 0;
    for (int64_t piece = 0; piece < pieces; piece++) {
        if (rng_one_in(&rng, 8)) { // The writer is some pieces ahead.
            settled = (way ^ judge.request) & VB_BYPASS ? 0 : settled;
            way = judge.request;
        }
        int kind = way & VB_BYPASS ? 1 : 0;
        int64_t scale = rng_between(&rng, 1, 2); // Of the piece's size.
        int64_t write = scale * (settled++ < LAP ? 100 : cores->write[kind]);
        int64_t read = scale * cores->read[kind] + rng_one_in(&rng, 500) * 50 * VB_MILLISECOND;
        vb_bypass_count(&judge, way | (way & VB_BYPASS_TIMED ? write << VB_BYPASS_TIME_SHIFT : 0),
                        scale * VB_BYPASS_PIECE, read);
        worse += kind != cores->bypassing_wins;
    }
    return worse;
}

int main(void)
{
    rng = rng_stream(0);
    pass(&placements[1], 1000);
    CHECK(judge.chosen); // A short job profits too.
    for (int move = 0; move < 40; move++) {
        int64_t at = rng_below(&rng, LENGTH(placements));
        test_case("move %d, to placement %d", move, (int)at);
        pass(&placements[at], 70000);
        CHECK_EQ(judge.chosen, placements[at].bypassing_wins);
        CHECK_LT(pass(&placements[at], 300000), 3000);
    }
    return 0;
}
