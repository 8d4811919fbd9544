// What an agent keeps of each job that has ranks on its host or beneath it: the addresses that have
// passed, and how many ranks have come to the fence or ended.
#include "tools/mpirun/agent.h"
#include "util/memory.h"

static struct vb_map local_jobs; // By number.

struct local_job *local_job_add(int number, int size)
{
    struct local_job *job = VB_NEW(struct local_job);
    *job = (struct local_job){.number = number,
                              .size = size,
                              .addresses = {.job = number, .size = size},
                              .references = 1};
    vb_map_put(&local_jobs, vb_key((uint64_t)number), job);
    return job;
}

struct local_job *local_job_find(int64_t number)
{
    return vb_map_get(&local_jobs, vb_key((uint64_t)number));
}

void local_job_release(struct local_job *job)
{
    if (--job->references)
        return;
    free(job->host_map);
    free(job->port);
    free(job);
}

void local_job_forget(struct local_job *job)
{
    vb_map_remove(&local_jobs, vb_key((uint64_t)job->number));
    addresses_clear(&job->addresses);
    local_job_release(job);
}

static void give_address(struct child *child, int rank, const char *address)
{
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_ADDRESS);
    vb_wire_put(&message, rank);
    vb_wire_put_text(&message, address);
    channel_send(&child->control, &message);
}

void local_job_learn_address(struct local_job *job, int rank, const char *address)
{
    addresses_add(&job->addresses, rank, address);
    EACH_CHILD (child)
        if (child->job == job && vb_map_remove(&child->awaited, vb_key((uint64_t)rank)))
            give_address(child, rank, address);
}

static void fetch(struct local_job *job, int rank)
{
    if (!addresses_must_fetch(&job->addresses, rank))
        return;
    struct vb_bytes message = vb_wire_begin(FROM_SUBSCRIBE);
    vb_wire_put(&message, job->number);
    vb_wire_put(&message, rank);
    agent_send(&message);
}

void local_job_ask_address(struct child *child, int rank)
{
    const char *address = addresses_find(&child->job->addresses, rank);
    if (address) {
        give_address(child, rank, address);
    } else {
        vb_map_put(&child->awaited, vb_key((uint64_t)rank), child);
        fetch(child->job, rank);
    }
}

// The counts only save time: where hosts were lost beneath us, what is held leaves by the clock.
static void pass_on(struct branch *from, struct vb_reader message, enum urgency urgency)
{
    struct vb_reader rest = message;
    int64_t kind = vb_wire_get(&rest);
    struct local_job *job = kind == FROM_LOST ? NULL : local_job_find(vb_wire_get(&rest));
    int rank = job ? vb_wire_get_below(&rest, job->size) : 0;
    if (kind != FROM_SUBSCRIBE)
        upstream_pass_on(message, urgency);
    if (!job || rest.bad)
        return;
    if (kind == FROM_SUBSCRIBE) {
        addresses_subscribe(&job->addresses, rank, from);
        fetch(job, rank);
    } else if (kind == FROM_ADDRESS) {
        local_job_learn_address(job, rank, vb_wire_get_text(&rest));
    } else if (kind == FROM_FENCE || kind == FROM_EXIT) {
        ++*(kind == FROM_FENCE ? &job->in_fence : &job->ended);
        if (job->in_fence + job->ended >= job->ranks_beneath)
            upstream_flush();
    }
}

bool local_jobs_take(struct branch *from, struct vb_reader message)
{
    struct vb_reader merged = message, part;
    if (vb_wire_get(&merged) != FROM_MERGED)
        pass_on(from, message, AT_ONCE);
    else
        while (vb_wire_get_message(&merged, &part))
            pass_on(from, part, MAY_WAIT);
    return !merged.bad;
}

void local_jobs_report(struct vb_bytes *message, enum urgency urgency)
{
    pass_on(NULL, vb_wire_reader(message), urgency);
    vb_bytes_free(message);
}
