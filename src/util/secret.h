// Secrets, and tags that show knowledge of one without giving it away.
#pragma once

#include "util/compiler.h"

struct vb_secret {
    uint64_t words[2];
};

// SipHash-2-4, by Aumasson and Bernstein: a keyed hash whose results tell nothing of the key.
uint64_t vb_siphash(struct vb_secret key, const void *bytes, size_t size);

struct vb_secret vb_secret_new(void);

// Another secret for each purpose and number. None tells anything of `secret` or of the others.
struct vb_secret vb_secret_derive(struct vb_secret secret, const char *purpose, uint64_t number);

static inline bool vb_secret_equals(struct vb_secret a, struct vb_secret b)
{
    return !((a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1]));
}
