// The support code notices what it should: a wrong byte anywhere, and a denied system call.
//
// build: plain
// run: on=host
#include "support/deny.h"
#include "support/random.h"
#include <sys/uio.h>

static void patterns_show_each_wrong_byte(void)
{
    unsigned char bytes[40];
    for (size_t size = 0; size <= sizeof bytes; size++) {
        pattern_fill(bytes, size, size);
        CHECK_PATTERN(bytes, size, size);
        for (size_t at = 0; at < size; at++) {
            bytes[at] ^= 1;
            CHECK_EQ(pattern_mismatch(bytes, size, size), at);
            bytes[at] ^= 1;
        }
    }
    CHECK_LT(pattern_mismatch(bytes, sizeof bytes, 0), sizeof bytes);
}

static void random_numbers_reach_both_ends(void)
{
    struct rng rng = rng_stream(0);
    int seen[5] = {0};
    for (int round = 0; round < 1000; round++) {
        seen[rng_between(&rng, 1, 3)]++;
        CHECK_LE(rng_size(&rng, round), round);
    }
    CHECK(!seen[0] && seen[1] && seen[2] && seen[3] && !seen[4]);
}

static void cma_can_be_denied(void)
{
    char from = 'a', to = 0;
    struct iovec local = {&to, 1}, remote = {&from, 1};
    deny_cma();
    CHECK_EQ(process_vm_readv(getpid(), &local, 1, &remote, 1, 0), -1);
    CHECK_EQ(errno, EPERM);
}

int main(void)
{
    patterns_show_each_wrong_byte();
    random_numbers_reach_both_ends();
    cma_can_be_denied();
    return 0;
}
