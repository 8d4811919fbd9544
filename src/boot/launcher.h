// What src/boot needs of a launcher. Failures return false with vb_failure().
#pragma once

#include "boot/common.h"
#include "boot/directory.h"
#include "boot/host_map.h"
#include "util/thread.h"
#include <signal.h>

struct vb_launcher {
    // Sets vb_boot's rank and size, and those of job, app_number and universe_size that it knows.
    // Or else it sets is_ranks_child.
    bool (*start)(void);
    // Fills an empty map, with any numbers for the hosts. vb_own_address.host is set by then.
    bool (*map_hosts)(struct vb_host_map *hosts);
    // It answers requests in any order, also before the fence, and holds one back until that rank
    // has published. Otherwise it takes one at a time, and none before the fence.
    bool awaits_late_ranks;
    // The key is the same in all versions, which must find each other's addresses to refuse them.
    bool (*publish)(const char *address);
    // Waits for all ranks. It runs without the lock. NULL with vb_boot.needs_own_barrier.
    bool (*fence)(void);
    // Asks for a rank's address. The answer goes to vb_directory_answer(): from the poll set, or
    // from `collect`, which waits at most so long for one.
    bool (*ask)(int rank);
    void (*collect)(int milliseconds);

    // The rest are optional.
    void (*abort)(int exit_code);
    // For the time when MPI is not in use, and the process may end without notice. Either may be
    // called twice in a row.
    void (*detach)(bool is_exiting);
    bool (*attach)(void);
};

VB_EXTERN const struct vb_launcher vb_mpirun_launcher, vb_pmi2_launcher, vb_pmix_launcher,
    *vb_launcher;

// Requests made of the launcher.
VB_EXTERN uint64_t vb_launcher_requests;

// A rank's address as text, or NULL and why there is none.
void vb_directory_answer(int rank, const char *address, const char *failure);

// Whether PMIx can be used here, else false with vb_failure().
bool vb_pmix_load(void);

// The number in an environment variable, or -1 if that is not set.
long vb_number_in(const char *variable);

// A program that has started MPI as a rank notes that in its environment. The second tells the
// programs that it starts, unless a launcher has come between.
void vb_rank_note_taken(void);
bool vb_rank_is_taken(void);

// The socket whose descriptor is in an environment variable, now closed on exec; or -1.
int vb_inherited_socket(const char *variable);

// With no launcher: false if this seems to be one of several tasks, which would each take itself
// for the whole job.
bool vb_check_alone(void);

// The steps of start-up, in order. First, who is on which host: vb_boot's local_rank, local_size
// and host_count, and the general part of our address.
bool vb_directory_start(void);

// Before publishing, with vb_boot.local_size that of the real host.
void vb_oversubscription_begin(void);
void vb_uniform_publish(void);

// After it, in a process that goes on without the fence.
void vb_oversubscription_watch(void);

// After the fence.
void vb_oversubscription_end(void);

// For one address after the fence, and for each that comes before it.
bool vb_uniform_check(int rank, const struct vb_peer_address *address);
