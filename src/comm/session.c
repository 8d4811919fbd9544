#include "comm/session.h"
#include "boot/boot.h"
#include "boot/crash.h"
#include "boot/directory.h"
#include "boot/names.h"
#include "boot/spawn.h"
#include "coll/coll.h"
#include "comm/connect.h"
#include "comm/consensus.h"
#include "comm/leave.h"
#include "comm/packets.h"
#include "comm/repair.h"
#include "core/attribute.h"
#include "core/call.h"
#include "p2p/buffered.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>
#include <string.h>
#include <strings.h>

// The main endpoint's next, after those of MPI_COMM_WORLD and MPI_COMM_SELF.
enum {
    START_CONTEXT = VB_ENDPOINTS * 2 * VB_CONTEXT_USES,
    FINALIZE_CONTEXT = START_CONTEXT + VB_CONTEXT_USES,
};

struct vb_world vb_world;
void (*vb_finish_files)(void);

static int users;
static pthread_mutex_t users_mutex = PTHREAD_MUTEX_INITIALIZER;

static const struct {
    int level;
    const char *name;
} thread_levels[] = {
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
};

// NULL for what is no level.
static const char *name_of_level(int level)
{
    for (size_t at = 0; at < VB_LENGTH(thread_levels); at++)
        if (thread_levels[at].level == level)
            return thread_levels[at].name;
    return NULL;
}

static struct vb_comm *open_whole_job(uint64_t context)
{
    struct vb_group *group = vb_group_regular(vb_boot.size, 0, 1, NULL);
    struct vb_comm *comm = vb_comm_new(group, NULL, &vb_errors_are_fatal);
    vb_group_release(group);
    vb_comm_open(comm, context);
    return comm;
}

// From the other ranks, since asking the launcher for each would take it the square of the size.
static int gather_addresses(struct vb_comm *all)
{
    struct vb_peer_address *addresses = vb_alloc((size_t)vb_boot.size * sizeof *addresses);
    int error = vb_allgather_bytes(&vb_own_address, addresses, sizeof *addresses, all);
    for (int rank = 0; !error && rank < vb_boot.size; rank++)
        vb_directory_set_address(rank, &addresses[rank]);
    free(addresses);
    return error;
}

static int start_runtime(void)
{
    static bool has_started;
    if (!vb_settings_load() || !vb_settings_check_names() || !vb_boot_start() ||
        !vb_boot_begin_use())
        return MPI_ERR_OTHER;
    if (has_started)
        return vb_p2p_start();
    vb_crash_watch();
    if (vb_boot.rank == 0)
        vb_settings_warn_of_unknown();
    char size[16];
    snprintf(size, sizeof size, "%d", vb_boot.size);
    vb_info_set(vb_info_environment(), "maxprocs", size);
    vb_coll_listen();
    vb_port_listen();
    vb_revoke_listen();
    vb_consensus_listen();
    int error = vb_p2p_start();
    // Some launchers have made us wait already, and parents wait for all their children anyway.
    if (!error && (vb_boot.all_have_started || vb_boot_parent_port()))
        error = vb_p2p_await_job();
    if (!error && (vb_boot.needs_all_addresses || vb_boot_parent_port())) {
        struct vb_comm *all = open_whole_job(START_CONTEXT);
        error = vb_boot.needs_all_addresses ? gather_addresses(all) : vb_meet_parents(all);
        vb_comm_release(all);
    }
    has_started = !error;
    return error;
}

static void finish_work(void)
{
    if (vb_finish_files)
        vb_finish_files();
    vb_buffer_drop(&vb_process_buffer);
}

static void stop_runtime(void)
{
    finish_work();
    vb_names_unpublish_all();
    vb_close_all_ports();
    vb_consensus_settle();
    vb_p2p_stop();
    vb_slow_flag_set(VB_SLOW_CLOSED, true);
    vb_boot_end_use();
}

// Starting and stopping let go of the lock, so a second thread waits for the first.
static void lock_users(void)
{
    vb_unlock();
    pthread_mutex_lock(&users_mutex);
    vb_lock();
}

static int add_user(int thread_level)
{
    lock_users();
    vb_p2p_has_threads |= thread_level == MPI_THREAD_MULTIPLE;
    int error = users ? MPI_SUCCESS : start_runtime();
    if (!error)
        vb_p2p_count_endpoints();
    if (!error && users++ == 0)
        vb_slow_flag_set(VB_SLOW_CLOSED, false);
    pthread_mutex_unlock(&users_mutex);
    return error;
}

static void remove_user(void)
{
    lock_users();
    if (--users == 0)
        stop_runtime();
    else
        vb_p2p_start(); // MPI_Finalize has quiesced it.
    pthread_mutex_unlock(&users_mutex);
}

int vb_runtime_users(void)
{
    return users;
}

static int await_job(void)
{
    int error = MPI_SUCCESS;
    vb_boot.awaits_all = true;
    if (vb_boot.needs_own_barrier) {
        struct vb_comm *all = open_whole_job(START_CONTEXT);
        error = vb_barrier(all);
        vb_comm_release(all);
    }
    return error ?: vb_p2p_await_job();
}

int vb_world_open(int thread_level)
{
    if (vb_world.state != VB_WORLD_NEW)
        return vb_fail(MPI_ERR_OTHER,
                       "MPI_Init has been called before, and can be only once. Ask "
                       "MPI_Initialized first; to start MPI again, use MPI_Session_init.");
    if (!name_of_level(thread_level))
        return vb_fail(MPI_ERR_ARG, "%d is no thread level. Use an MPI_THREAD_ constant.",
                       thread_level);
    int error = add_user(thread_level);
    if (!error)
        error = await_job();
    if (error)
        return error;
    vb_comm_open_predefined();
    vb_info_set(vb_info_environment(), "thread_level", name_of_level(thread_level));
    vb_world.main_thread = pthread_self();
    vb_world.thread_level = thread_level;
    vb_world.state = VB_WORLD_OPEN;
    return MPI_SUCCESS;
}

// Nobody leaves while another may still need an answer from it. MPI_COMM_WORLD will not do: it
// may be revoked. Other jobs are waited for last: after a failure, a rank of ours may lack a
// communicator that the rest have, and only its exit ends their wait.
static int wait_for_all(void (*before_barrier)(struct vb_comm *all))
{
    vb_leave_all(NULL);
    vb_buffer_drop(&vb_comm_self.bsend);
    vb_buffer_drop(&vb_comm_world.bsend);
    if (users == 1)
        finish_work();
    vb_p2p_quiesce();
    struct vb_comm *all = open_whole_job(FINALIZE_CONTEXT);
    before_barrier(all);
    int error = MPI_SUCCESS;
    if (vb_boot.fault_tolerant)
        vb_comm_agree(all, &(int){0});
    else
        error = vb_barrier(all);
    vb_comm_release(all);
    if (!error)
        vb_await_members(NULL);
    return error;
}

int vb_world_close(void (*before_barrier)(struct vb_comm *all))
{
    if (vb_world.state != VB_WORLD_OPEN)
        return vb_fail(MPI_ERR_OTHER, vb_world.state == VB_WORLD_NEW
                                          ? "MPI_Init has not been called."
                                          : "MPI_Finalize has been called before.");
    // Libraries hang their last work on MPI_COMM_SELF, and may use all of MPI for it.
    vb_world.state = VB_WORLD_CLOSING;
    int error = vb_attributes_clear(&vb_comm_self.object);
    if (!error)
        error = vb_attributes_clear(&vb_comm_world.object);
    if (!error && users == 1)
        error = vb_attributes_clear_predefined();
    if (error) {
        vb_world.state = VB_WORLD_OPEN;
        return error;
    }
    // A second try would not bring a lost rank back, so MPI ends all the same.
    error = wait_for_all(before_barrier);
    if (error)
        vb_blame(&vb_default_error_comm->object);
    vb_p2p_quiesce();
    vb_comm_close_predefined();
    remove_user();
    vb_world.state = VB_WORLD_CLOSED;
    return error;
}

int vb_session_open(const struct vb_info *hints, struct vb_errhandler *errhandler,
                    struct vb_session **opened)
{
    const char *wanted = vb_info_get(hints, "thread_level");
    int level = wanted ? -1 : MPI_THREAD_MULTIPLE;
    for (size_t at = 0; wanted && at < VB_LENGTH(thread_levels); at++)
        if (strcmp(wanted, thread_levels[at].name) == 0)
            level = thread_levels[at].level;
    if (level < 0)
        return vb_fail(MPI_ERR_ARG,
                       "thread_level is \"%s\". Give a name such as MPI_THREAD_MULTIPLE.", wanted);
    int error = add_user(level);
    if (!error)
        *opened = vb_session_new(errhandler, level);
    return error;
}

int vb_session_close(struct vb_session *session)
{
    int error = users == 1 ? vb_attributes_clear_predefined() : MPI_SUCCESS;
    if (error)
        return error;
    vb_buffer_drop(&session->bsend);
    vb_leave_all(session);
    vb_await_members(session);
    vb_object_retire(&session->object);
    vb_session_release(session);
    remove_user();
    return MPI_SUCCESS;
}

struct vb_info *vb_session_hints(const struct vb_session *session)
{
    struct vb_info *used = vb_info_new();
    vb_info_set(used, "thread_level", name_of_level(session->thread_level));
    vb_info_set(used, "mpi_memory_alloc_kinds", VB_MEMORY_KINDS);
    return used;
}

static const char *const set_names[] = {"mpi://WORLD", "mpi://SELF"};

int vb_process_set_count(void)
{
    return VB_LENGTH(set_names);
}

const char *vb_process_set_name(int index)
{
    return set_names[index];
}

struct vb_group *vb_process_set(struct vb_session *session, const char *name)
{
    if (strcasecmp(name, set_names[0]) == 0)
        return vb_group_regular(vb_boot.size, 0, 1, session);
    if (strcasecmp(name, set_names[1]) == 0)
        return vb_group_regular(1, vb_boot.rank, 1, session);
    return NULL;
}
