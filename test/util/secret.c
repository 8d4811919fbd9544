// SipHash gives its authors' test vectors, and derived secrets differ.
//
// build: unit
// run: on=host
#include "util/secret.h"
#include "support/check.h"

int main(void)
{
    // The key is the bytes 0 to 15, and each message the bytes from 0 up.
    static const struct {
        size_t size;
        uint64_t hash;
    } vectors[] = {{0, 0x726fdb47dd0e0e31}, {1, 0x74f839c593dc67fd},  {2, 0x0d6c8009d9a94f5a},
                   {3, 0x85676696d7fb7e2d}, {7, 0xab0200f58b01d137},  {8, 0x93f5f5799a932462},
                   {9, 0x9e0082df0ba9e4b0}, {15, 0xa129ca6149be45e5}, {16, 0x3f2acc7f57c29bdb},
                   {63, 0x958a324ceb064572}};
    struct vb_secret key = {{0x0706050403020100, 0x0f0e0d0c0b0a0908}};
    uint8_t message[64];
    for (size_t at = 0; at < sizeof message; at++)
        message[at] = (uint8_t)at;
    for (size_t at = 0; at < VB_LENGTH(vectors); at++) {
        test_case("%zu bytes", vectors[at].size);
        CHECK(vb_siphash(key, message, vectors[at].size) == vectors[at].hash);
    }

    test_case("no two words are alike");
    struct vb_secret all[] = {key,
                              vb_secret_new(),
                              vb_secret_new(),
                              vb_secret_derive(key, "a", 0),
                              vb_secret_derive(key, "a", 1),
                              vb_secret_derive(key, "b", 0),
                              vb_secret_derive(vb_secret_new(), "a", 0)};
    for (size_t a = 0; a < 2 * VB_LENGTH(all); a++)
        for (size_t b = 0; b < a; b++)
            CHECK(all[a / 2].words[a % 2] != all[b / 2].words[b % 2]);
    CHECK(vb_secret_equals(all[3], vb_secret_derive(key, "a", 0)));
    return 0;
}
