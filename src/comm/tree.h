// A k-nomial tree over members 0 to n - 1, by formulas. A member's parent is its number with the
// lowest digit that is not 0 cleared, so a subtree is a run that starts with its top. Among up to
// `radix` members, all are children of 0.
#pragma once

#include "util/compiler.h"

// The value of that digit's place, which is the most members of the subtree. Not for member 0.
static inline int vb_subtree_span(int member, int radix)
{
    int span = 1;
    while (member / span % radix == 0)
        span *= radix;
    return span;
}

// -1 for member 0.
static inline int vb_parent_of(int member, int radix)
{
    if (member == 0)
        return -1;
    int span = vb_subtree_span(member, radix);
    return member - member / span % radix * span;
}
