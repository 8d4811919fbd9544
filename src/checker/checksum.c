#include "checker/checksum.h"
#include "dt/simd.h"
#include "util/memcheck.h"

// Enough independent lanes to keep the multipliers busy.
typedef uint32_t lanes __attribute__((vector_size(32)));
enum { VECTORS = 8, STRIPE = VECTORS * sizeof(lanes) };

static VB_ALWAYS_INLINE void hash_stripes(void *result, const char *bytes, int64_t stripes)
{
    lanes hashes[VECTORS] = {0}, words;
    for (; stripes > 0; stripes--)
#pragma GCC unroll 8
        for (int at = 0; at < VECTORS; at++, bytes += sizeof words) {
            memcpy(&words, bytes, sizeof words);
            words = (hashes[at] + words + 1) * 0x9e3779b1;
            hashes[at] = words ^ words >> 15;
        }
    memcpy(result, hashes, sizeof hashes);
}

VB_SIMD_DEFINE(stripes, (void *result, const char *bytes, int64_t count),
               hash_stripes(result, bytes, count))

static uint64_t hash_bytes(uint64_t hash, const char *bytes, int64_t size)
{
    static void (*const variants[])(void *, const char *, int64_t) = VB_SIMD_VARIANTS(stripes);
    if (size >= 2 * STRIPE) {
        char hashes[STRIPE];
        variants[vb_simd_level()](hashes, bytes, size / STRIPE);
        hash = hash_bytes(hash, hashes, STRIPE);
        bytes += size - size % STRIPE;
        size %= STRIPE;
    }
    uint64_t word = 0;
    for (; size >= 8; size -= 8, bytes += 8) {
        memcpy(&word, bytes, 8);
        hash = vb_hash_word(hash, word);
    }
    memcpy(&word, bytes, (size_t)size);
    return vb_hash_word(hash, word);
}

uint64_t vb_checksum(const struct vb_items *blocks, int count)
{
    static char piece[16 * VB_KIB];
    uint64_t hash = 1;
    for (const struct vb_items *block = blocks; block < blocks + count; block++) {
        struct vb_cursor cursor = vb_items_cursor(*block);
        if (vb_cursor_is_plain(&cursor)) {
            hash = hash_bytes(hash, cursor.base, cursor.size);
            continue;
        }
        for (int64_t size; (size = vb_min(vb_cursor_remaining(&cursor), sizeof piece));) {
            vb_cursor_pack(&cursor, piece, size);
            hash = hash_bytes(hash, piece, size);
        }
    }
    vb_memcheck_define(&hash, sizeof hash); // A buffer may have unset bytes.
    return hash;
}
