#include "util/secret.h"
#include "util/diagnostic.h"
#include <endian.h>
#include <string.h>
#include <sys/random.h>

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void mix(uint64_t v[4], int rounds)
{
    while (rounds-- > 0) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

uint64_t vb_siphash(struct vb_secret key, const void *bytes, size_t size)
{
    uint64_t v[4] = {key.words[0] ^ 0x736f6d6570736575, key.words[1] ^ 0x646f72616e646f6d,
                     key.words[0] ^ 0x6c7967656e657261, key.words[1] ^ 0x7465646279746573};
    for (size_t at = 0; at <= size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        bool is_last = size - at < sizeof word;
        memcpy(&word, (const char *)bytes + at, is_last ? size - at : sizeof word);
        word = le64toh(word) | (is_last ? (uint64_t)size << 56 : 0);
        v[3] ^= word;
        mix(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    mix(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

struct vb_secret vb_secret_new(void)
{
    struct vb_secret secret;
    if (getrandom(&secret, sizeof secret, 0) != sizeof secret)
        vb_die("the kernel gives no random numbers: getrandom(2) failed.");
    return secret;
}

struct vb_secret vb_secret_derive(struct vb_secret secret, const char *purpose, uint64_t number)
{
    uint64_t of_purpose = vb_siphash(secret, purpose, strlen(purpose));
    struct vb_secret derived;
    for (size_t half = 0; half < VB_LENGTH(derived.words); half++) {
        uint64_t input[] = {of_purpose, number, half};
        derived.words[half] = vb_siphash(secret, input, sizeof input);
    }
    return derived;
}
