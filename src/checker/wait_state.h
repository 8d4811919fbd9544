// What a rank answers when it is asked whether it is blocked, and for whom it waits.
#pragma once

#include "boot/report.h"
#include "checker/forced_wait.h"

// The fixed part of an answer. The site, the text and the items of boot/report.h follow if it is
// blocked.
struct vb_wait_state {
    uint64_t question;
    uint64_t identity;          // The same while it stays in one wait for the same ranks.
    uint64_t packets, accesses; // How many it has got: the second are of one-sided communication.
    uint64_t context;
    uint8_t kind;      // enum vb_wait_kind
    uint8_t forced;    // enum vb_forced_kind, if the wait can be let go.
    bool is_blocked;   // Only another rank can end its wait.
    bool needs_anyone; // It cannot tell which.
    bool relays;       // It has a collective under way, whose messages need no call of its own.
    bool has_threads;  // Several of them wait.
    uint16_t unused;
};

void vb_wait_state_listen(void);

// With `flushes_first`, the answer comes once all that the rank has sent has arrived, and it has
// looked at its wait again.
void vb_wait_state_ask(int rank, uint64_t question, bool flushes_first);

// For how long the thread that waits in MPI has done so; -1 if none does.
int64_t vb_waiting_time(void);

// Once no rank can wait any more, and any may be gone. Sessions may start again.
void vb_wait_state_set_silent(bool silent);
