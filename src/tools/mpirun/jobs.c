// The jobs and their ranks: what they are called, and what they are told.
#include "boot/common.h"
#include "tools/mpirun/controller.h"
#include <stdio.h>

struct job **jobs;
int job_count;
int64_t running_ranks;
struct channel parent_channel;
struct timer last_deadline;
int forced_exit_code = -1;

struct rank_text rank_text(const struct rank *rank)
{
    struct rank_text result;
    if (rank->job->number == 0 && options.commands)
        snprintf(result.text, sizeof result.text, "rank %d on %s", rank->number, rank->host->name);
    else
        snprintf(result.text, sizeof result.text, "rank %d of spawned job %d on %s", rank->number,
                 rank->job->number + !options.commands, rank->host->name);
    return result;
}

bool jobs_are_ending(void)
{
    return forced_exit_code >= 0;
}

void jobs_end(int exit_code)
{
    if (!jobs_are_ending()) {
        forced_exit_code = exit_code;
        branches_tell_number(TO_END, EVERY);
    }
}

void job_admit_programs(const struct job *job)
{
    struct vb_bytes message = branches_begin(TO_ADMIT, EVERY);
    vb_wire_put(&message, job->number);
    vb_wire_put(&message, (int64_t)job->id);
    branches_send(&message);
}

// The next programs are a new job in the old one's place. Nothing of the old is still on its way:
// each rank's messages came before the news of its next program, or of its end.
void job_restart_if_due(struct job *job)
{
    if (!job->running || job->awaiting_restart < job->running)
        return;
    job->id = vb_random_word();
    job->in_fence = job->awaiting_restart = job->early_exit_code = 0;
    job->is_initialized = false;
    job->has_restarted = true;
    job->left_early = NULL;
    addresses_clear(&job->addresses);
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        rank->awaits_restart = rank->has_published = rank->has_entered_init = false;
        rank->has_used = false;
        if (rank->has_ended) {
            job->left_early = job->left_early ?: rank;
            addresses_add(&job->addresses, rank->number, "");
        }
    }
    job_admit_programs(job);
}

static void tell(int host, int job, int rank, struct vb_bytes *message)
{
    struct vb_bytes wrapped = branches_begin(TO_CONTROL, host);
    vb_wire_put(&wrapped, job);
    vb_wire_put(&wrapped, rank);
    vb_wire_append(&wrapped, vb_wire_reader(message));
    vb_bytes_free(message);
    branches_send(&wrapped);
}

void rank_tell(const struct rank *rank, struct vb_bytes *message)
{
    if (rank)
        tell(rank->host->number, rank->job->number, rank->number, message);
    else
        channel_send(&parent_channel, message);
}

void ranks_tell_all(struct vb_bytes *message)
{
    tell(EVERY, EVERY, EVERY, message);
}

void rank_answer_spawn(const struct rank *parent, int64_t request_id, uint64_t id,
                       const char *failure)
{
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_SPAWNED);
    vb_wire_put(&message, request_id);
    vb_wire_put(&message, (int64_t)id);
    vb_wire_put_text(&message, failure);
    rank_tell(parent, &message);
}

void job_answer_parent(struct job *job, const char *failure)
{
    if (job->request_id)
        rank_answer_spawn(job->parent, job->request_id, job->id, failure);
    job->request_id = 0;
}
