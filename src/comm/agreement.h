// One member's part in an agreement, whoever fails and whenever. It knows nothing of packets or
// communicators, so that a test can run all members in one process.
//
// Votes go up the tree of comm/tree.h, and its root decides. The decision goes to every neighbour
// in the tree, word that a subtree has it goes up, and then the root lets all forget. When a
// failure gives a member new neighbours, it tells them again what it has.
//
// A root decides only with a vote from each of its children, and a decision enters a subtree only
// through its top. So one that has reached any survivor is never replaced, provided that the caller
// drops messages from members that the agreement counts as failed.
#pragma once

#include "util/compiler.h"

enum vb_agreement_step {
    VB_AGREE_ASK,  // To a new child, which may not know of the failures that make it one.
    VB_AGREE_VOTE, // For the sender's subtree.
    VB_AGREE_DECISION,
    VB_AGREE_DONE,   // All of the sender's subtree has the decision.
    VB_AGREE_FORGET, // All have it. It also answers any other, once all is forgotten.
    VB_AGREE_STEPS
};

// The decision follows, then the members known to have failed, then those acknowledged.
struct vb_agreement_message {
    int32_t step;
    int32_t flags[2];
    int32_t decision_bytes, failed_count, acknowledged_count;
};

struct vb_member_set {
    int count;
    int32_t *members; // Ascending.
};

void vb_member_set_add(struct vb_member_set *set, int member);
bool vb_member_set_has(const struct vb_member_set *set, int member);

struct vb_agreement;

struct vb_agreement_calls {
    // Reliably and in order, unless that member has failed.
    void (*send)(struct vb_agreement *agreement, int member,
                 const struct vb_agreement_message *message, size_t size);
    // The root has all votes, and must call vb_agreement_adopt().
    void (*decide)(struct vb_agreement *agreement);
    // These two may be NULL. The second is for failures that another member has found.
    void (*decided)(struct vb_agreement *agreement);
    void (*heard_of_failure)(struct vb_agreement *agreement, int member);
};

// The caller fills in the fields up to `failed`, and adds to that as it finds failures.
struct vb_agreement {
    const struct vb_agreement_calls *calls;
    int member, size, radix;
    // Our vote, and then that of our subtree: the AND, and the failures that all have acknowledged.
    int32_t flags[2];
    struct vb_member_set acknowledged;
    struct vb_member_set failed; // Never with this member.

    void *decision;
    size_t decision_bytes;
    struct vb_agreement_link *links; // To those that we have told anything, or heard from.
    int link_count;
    bool is_over; // Nobody needs it any more.
};

// Copies the decision, whose size is a multiple of 4. One that is adopted from the start is merely
// spread to all; a member may then start on hearing of it.
void vb_agreement_adopt(struct vb_agreement *agreement, const void *decision, size_t bytes);

// Tells the decision to a member that need not be a neighbour.
void vb_agreement_inform(struct vb_agreement *agreement, int member);

// Whether so many bytes are a message among so many members.
bool vb_agreement_message_fits(const struct vb_agreement_message *message, size_t size,
                               int member_count);
void vb_agreement_receive(struct vb_agreement *agreement, int from,
                          const struct vb_agreement_message *message);

// After the start, and after each message or failure.
void vb_agreement_advance(struct vb_agreement *agreement);

// The member that it waits for, unless it is over.
int vb_agreement_awaited(const struct vb_agreement *agreement);

void vb_agreement_clear(struct vb_agreement *agreement);
