// Without its failed members, the tree is this: a member's parent is its nearest living ancestor,
// or else the root, which is the first living member.
#include "comm/agreement.h"
#include "comm/tree.h"
#include "util/memory.h"
#include <string.h>

struct vb_agreement_link {
    int member;
    bool told[VB_AGREE_STEPS], heard[VB_AGREE_STEPS];
};

// Of the first that is not below `member`.
static int place_in(const struct vb_member_set *set, int member)
{
    int low = 0;
    for (int high = set->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (set->members[middle] < member)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool vb_member_set_has(const struct vb_member_set *set, int member)
{
    int place = place_in(set, member);
    return place < set->count && set->members[place] == member;
}

void vb_member_set_add(struct vb_member_set *set, int member)
{
    if (vb_member_set_has(set, member))
        return;
    int place = place_in(set, member);
    set->members = vb_realloc(set->members, set->count + 1, sizeof(int32_t));
    memmove(set->members + place + 1, set->members + place,
            (set->count++ - place) * sizeof(int32_t));
    set->members[place] = member;
}

static int first_living_from(const struct vb_agreement *agreement, int member)
{
    while (vb_member_set_has(&agreement->failed, member))
        member++;
    return member;
}

// -1 at the root.
static int parent_in(const struct vb_agreement *agreement)
{
    int parent = agreement->member;
    do
        parent = vb_parent_of(parent, agreement->radix);
    while (vb_member_set_has(&agreement->failed, parent));
    parent = parent >= 0 ? parent : first_living_from(agreement, 0);
    return parent == agreement->member ? -1 : parent;
}

// The first child after `child`, which may be this member; or -1.
static int next_child(const struct vb_agreement *agreement, int child)
{
    int own = agreement->member, radix = agreement->radix;
    int next =
        first_living_from(agreement, child + (child == own ? 1 : vb_subtree_span(child, radix)));
    bool is_below = parent_in(agreement) < 0 || next < own + vb_subtree_span(own, radix);
    return is_below && next < agreement->size ? next : -1;
}

#define EACH_CHILD(child, agreement)                                                               \
    for (int child = (agreement)->member; ((child) = next_child(agreement, child)) >= 0;)

static struct vb_agreement_link *find_link(const struct vb_agreement *agreement, int member)
{
    for (int at = 0; at < agreement->link_count; at++)
        if (agreement->links[at].member == member)
            return &agreement->links[at];
    return NULL;
}

static struct vb_agreement_link *link_to(struct vb_agreement *agreement, int member)
{
    struct vb_agreement_link *link = find_link(agreement, member);
    if (link)
        return link;
    agreement->links = vb_realloc(agreement->links, agreement->link_count + 1, sizeof *link);
    link = &agreement->links[agreement->link_count++];
    *link = (struct vb_agreement_link){.member = member};
    return link;
}

static bool has_said(const struct vb_agreement *agreement, int member, enum vb_agreement_step step)
{
    const struct vb_agreement_link *link = find_link(agreement, member);
    return link && link->heard[step];
}

static size_t size_of(const struct vb_agreement_message *message)
{
    return sizeof *message + message->decision_bytes +
           ((size_t)message->failed_count + message->acknowledged_count) * sizeof(int32_t);
}

static char *append(char *end, const void *bytes, size_t size)
{
    return size ? mempcpy(end, bytes, size) : end;
}

// Unless either has told the other already.
static void tell(struct vb_agreement *agreement, int member, enum vb_agreement_step step)
{
    struct vb_agreement_link *link = link_to(agreement, member);
    if (link->told[step] || link->heard[step])
        return;
    link->told[step] = true;
    struct vb_agreement_message header = {
        .step = step,
        .flags = {agreement->flags[0], agreement->flags[1]},
        .decision_bytes = step == VB_AGREE_DECISION ? (int32_t)agreement->decision_bytes : 0,
        .failed_count = step == VB_AGREE_FORGET ? 0 : agreement->failed.count,
        .acknowledged_count = step == VB_AGREE_VOTE ? agreement->acknowledged.count : 0};
    void *message = vb_alloc(size_of(&header));
    char *end = append(message, &header, sizeof header);
    end = append(end, agreement->decision, header.decision_bytes);
    end = append(end, agreement->failed.members, header.failed_count * sizeof(int32_t));
    append(end, agreement->acknowledged.members, header.acknowledged_count * sizeof(int32_t));
    agreement->calls->send(agreement, member, message, size_of(&header));
    free(message);
}

void vb_agreement_adopt(struct vb_agreement *agreement, const void *decision, size_t bytes)
{
    agreement->decision = vb_duplicate(decision, bytes);
    agreement->decision_bytes = bytes;
    if (agreement->calls->decided)
        agreement->calls->decided(agreement);
}

void vb_agreement_inform(struct vb_agreement *agreement, int member)
{
    tell(agreement, member, VB_AGREE_DECISION);
}

// To all links, since any of them may wait for us.
static void forget(struct vb_agreement *agreement)
{
    for (int at = 0; at < agreement->link_count; at++)
        tell(agreement, agreement->links[at].member, VB_AGREE_FORGET);
    agreement->is_over = true;
}

// The first child that has not said so, or -1.
static int silent_child(const struct vb_agreement *agreement, enum vb_agreement_step step)
{
    EACH_CHILD (child, agreement)
        if (!has_said(agreement, child, step))
            return child;
    return -1;
}

static void ask_adopted_children(struct vb_agreement *agreement, enum vb_agreement_step awaited)
{
    EACH_CHILD (child, agreement)
        if (vb_parent_of(child, agreement->radix) != agreement->member &&
            !has_said(agreement, child, awaited))
            tell(agreement, child, VB_AGREE_ASK);
}

static void collect_votes(struct vb_agreement *agreement, int parent)
{
    ask_adopted_children(agreement, VB_AGREE_VOTE);
    if (silent_child(agreement, VB_AGREE_VOTE) >= 0)
        return;
    if (parent >= 0)
        tell(agreement, parent, VB_AGREE_VOTE);
    else
        agreement->calls->decide(agreement);
}

// One that we count as failed on hearsay may be alive, and take us for its child.
static void report_done(struct vb_agreement *agreement, int parent)
{
    tell(agreement, parent, VB_AGREE_DONE);
    for (int at = 0; at < agreement->link_count; at++)
        if (vb_member_set_has(&agreement->failed, agreement->links[at].member))
            tell(agreement, agreement->links[at].member, VB_AGREE_DONE);
}

static void spread_decision(struct vb_agreement *agreement, int parent)
{
    if (parent >= 0)
        tell(agreement, parent, VB_AGREE_DECISION);
    EACH_CHILD (child, agreement)
        tell(agreement, child, VB_AGREE_DECISION);
    ask_adopted_children(agreement, VB_AGREE_DONE); // One may have had the decision before.
    if (silent_child(agreement, VB_AGREE_DONE) >= 0)
        return;
    if (parent >= 0)
        report_done(agreement, parent);
    else
        forget(agreement);
}

void vb_agreement_advance(struct vb_agreement *agreement)
{
    if (!agreement->decision)
        collect_votes(agreement, parent_in(agreement));
    if (agreement->decision && !agreement->is_over)
        spread_decision(agreement, parent_in(agreement));
}

int vb_agreement_awaited(const struct vb_agreement *agreement)
{
    int child = silent_child(agreement, agreement->decision ? VB_AGREE_DONE : VB_AGREE_VOTE);
    return child >= 0 ? child : parent_in(agreement);
}

static int32_t *members_in(const struct vb_agreement_message *message)
{
    return (int32_t *)(message + 1) + message->decision_bytes / sizeof(int32_t);
}

bool vb_agreement_message_fits(const struct vb_agreement_message *message, size_t size,
                               int member_count)
{
    if (size < sizeof *message || message->step < 0 || message->step >= VB_AGREE_STEPS ||
        (message->decision_bytes | message->failed_count | message->acknowledged_count) < 0 ||
        message->decision_bytes % sizeof(int32_t) || size != size_of(message))
        return false;
    for (int at = 0; at < message->failed_count + message->acknowledged_count; at++)
        if (members_in(message)[at] < 0 || members_in(message)[at] >= member_count)
            return false;
    return true;
}

// Counting one twice does no harm.
static void count_vote(struct vb_agreement *agreement, const struct vb_agreement_message *vote)
{
    struct vb_member_set *ours = &agreement->acknowledged;
    struct vb_member_set theirs = {vote->acknowledged_count, members_in(vote) + vote->failed_count};
    int kept = 0;
    for (int at = 0; at < ours->count; at++)
        if (vb_member_set_has(&theirs, ours->members[at]))
            ours->members[kept++] = ours->members[at];
    ours->count = kept;
    agreement->flags[0] &= vote->flags[0];
    agreement->flags[1] &= vote->flags[1];
}

static void learn_of_failure(struct vb_agreement *agreement, int member)
{
    if (member == agreement->member || vb_member_set_has(&agreement->failed, member))
        return;
    vb_member_set_add(&agreement->failed, member);
    if (agreement->calls->heard_of_failure)
        agreement->calls->heard_of_failure(agreement, member);
}

void vb_agreement_receive(struct vb_agreement *agreement, int from,
                          const struct vb_agreement_message *message)
{
    link_to(agreement, from)->heard[message->step] = true;
    for (int at = 0; at < message->failed_count; at++)
        learn_of_failure(agreement, members_in(message)[at]);
    if (message->step == VB_AGREE_VOTE)
        count_vote(agreement, message);
    else if (message->step == VB_AGREE_DECISION && !agreement->decision)
        vb_agreement_adopt(agreement, message + 1, message->decision_bytes);
    else if (message->step == VB_AGREE_FORGET && agreement->decision)
        forget(agreement);
    else if (message->step == VB_AGREE_FORGET) // A lost connection has made it go on without us.
        learn_of_failure(agreement, from);
}

void vb_agreement_clear(struct vb_agreement *agreement)
{
    free(agreement->acknowledged.members);
    free(agreement->failed.members);
    free(agreement->decision);
    free(agreement->links);
}
