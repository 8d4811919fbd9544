// PMI's host map: launchers' own examples, random maps written and read back, and damaged text.
//
// build: unit
// run: on=host
#include "boot/host_map.h"
#include "boot/support/fuzz.h"
#include "support/check.h"

enum { MOST = 64 };

static void check_map(const char *text, const char *hosts)
{
    test_case("%s", text);
    struct vb_host_map map = {0};
    CHECK(vb_host_map_parse(&map, text, (int)strlen(hosts)));
    for (int rank = 0; hosts[rank]; rank++)
        CHECK_EQ(vb_host_map_find(&map, rank), hosts[rank] - '0');
    vb_host_map_free(&map);
}

// Returns the map's text.
static char *check_round_trip(const int *hosts, int size)
{
    struct vb_host_map map = {0}, back = {0};
    for (int rank = 0; rank < size; rank++)
        vb_host_map_append(&map, hosts[rank]);
    vb_host_map_compress(&map);
    char *text = vb_host_map_text(&map);
    CHECK(vb_host_map_parse(&back, text, size));
    for (int rank = 0; rank < size; rank++) {
        CHECK_EQ(vb_host_map_find(&map, rank), hosts[rank]);
        CHECK_EQ(vb_host_map_find(&back, rank), hosts[rank]);
    }
    vb_host_map_free(&map);
    vb_host_map_free(&back);
    return text;
}

static void check_random_map(struct rng *rng)
{
    int size = (int)rng_between(rng, 1, MOST), hosts[MOST] = {0};
    int period = (int)rng_size(rng, MOST) + 1;
    for (int rank = 0, host = 0; rank < size; rank++) {
        host = rng_one_in(rng, 9) ? (int)rng_below(rng, 5) : host + rng_one_in(rng, 2);
        hosts[rank] = rank < period ? host : hosts[rank - period];
    }
    char *text = check_round_trip(hosts, size);

    struct sample damaged = fuzz_damage(rng, text, strlen(text), "(),-9");
    struct vb_host_map map = {0};
    if (vb_host_map_parse(&map, damaged.bytes, size))
        for (int rank = 0; rank < size; rank++)
            CHECK_GE(vb_host_map_find(&map, rank), 0);
    vb_host_map_free(&map);
    free(damaged.bytes);
    free(text);
}

static void check_large_map(int (*host_of)(int rank), const char *expected)
{
    test_case("%s", expected);
    static int hosts[128000];
    for (int rank = 0; rank < (int)LENGTH(hosts); rank++)
        hosts[rank] = host_of(rank);
    char *text = check_round_trip(hosts, LENGTH(hosts));
    CHECK_TEXT(text, expected);
    free(text);
}

static int in_blocks(int rank)
{
    return rank / 128;
}

static int in_turn(int rank)
{
    return rank % 999;
}

static int on_three_sizes_of_host(int rank)
{
    return rank < 64 ? 0 : rank < 64064 ? 1 + (rank - 64) / 128 : 501 + (rank - 64064) / 96;
}

int main(void)
{
    check_map("(vector,(0,1,1))", "000");
    check_map("(vector,(0,2,2))", "00110");
    check_map("(vector,(0,2,1),(0,1,2))", "0100");
    check_map("(vector,(0,2,3),(2,1,1))", "0001112");
    const char *bad[] = {"",
                         "(vector)",
                         "(vector,(0,0,4))",
                         "(vector,(0,1,1)",
                         "(vector,(0,-1,1))",
                         "(vector,(0,1,99999999999))"};
    for (size_t index = 0; index < LENGTH(bad); index++)
        CHECKF(!vb_host_map_parse(&(struct vb_host_map){0}, bad[index], 4), "%s was accepted",
               bad[index]);

    check_large_map(in_blocks, "(vector,(0,1000,128))");
    check_large_map(in_turn, "(vector,(0,999,1))");
    check_large_map(on_three_sizes_of_host, "(vector,(0,1,64),(1,500,128),(501,666,96))");

    test_case("random maps");
    struct rng rng = rng_stream(0);
    for (int64_t round = quick_or_full(20000, 1000000); round > 0; round--)
        check_random_map(&rng);
    return 0;
}
