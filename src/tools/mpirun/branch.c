#include "tools/mpirun/branch.h"
#include "util/memory.h"
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

struct vb_list branches = VB_LIST_INIT(branches);
bool (*branch_received)(struct branch *branch, struct vb_reader message);

static struct vb_map routes; // Branches, by host.

static struct branch *branch_to(int64_t host)
{
    return vb_map_get(&routes, vb_key((uint64_t)host));
}

void branch_add_host(struct branch *branch, int host)
{
    branch->hosts = vb_realloc(branch->hosts, (size_t)branch->host_count + 1, sizeof host);
    branch->hosts[branch->host_count++] = host;
    vb_map_put(&routes, vb_key((uint64_t)host), branch);
}

struct branch *branch_new(int host, const char *name)
{
    struct branch *branch = VB_NEW(struct branch);
    branch->name = vb_format("%s", name);
    branch_add_host(branch, host);
    vb_list_append(&branches, &branch->link);
    struct vb_bytes message = branches_begin(TO_NAME, host);
    vb_wire_put_text(&message, name);
    branch_send(branch, &message);
    return branch;
}

static bool take(struct branch *branch, struct vb_reader message)
{
    struct vb_reader rest = message;
    int64_t kind = vb_wire_get(&rest);
    if (kind == FROM_LOST) {
        vb_wire_get(&rest);
        vb_wire_get_text(&rest);
        while (vb_wire_has_more(&rest))
            vb_map_remove(&routes, vb_key((uint64_t)vb_wire_get(&rest)));
    }
    return kind == FROM_PONG || branch_received(branch, message);
}

void branch_lose(struct branch *branch, const char *format, ...)
{
    char cause[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    struct vb_bytes message = vb_wire_begin(FROM_LOST);
    vb_wire_put(&message, branch->state == BRANCH_UP);
    vb_wire_put_text(&message, cause);
    for (int index = 0; index < branch->host_count; index++)
        if (branch_to(branch->hosts[index]) == branch)
            vb_wire_put(&message, branch->hosts[index]);

    // An ssh that is still connecting has no agent to see the end of its input. An srun is shared.
    if (branch->starter && branch->hosts[0] != LOCAL_HOST && branch->started_by != SRUN)
        kill(branch->starter, SIGTERM);
    branch->starter = 0;
    branch->state = BRANCH_GONE;
    channel_close(&branch->channel);
    vb_bytes_free(&branch->unsent);
    take(branch, vb_wire_reader(&message));
    vb_bytes_free(&message);
}

static void receive(struct channel *channel)
{
    struct branch *branch = VB_CONTAINER(channel, struct branch, channel);
    branch->missed_pings = 0;
    struct vb_reader message;
    while (vb_wire_take(&channel->input, &message))
        if (!take(branch, message))
            branch_lose(branch, "its agent's messages are garbled");
}

void branch_come_up(struct branch *branch)
{
    branch->state = BRANCH_UP;
    channel_write(&branch->channel, vb_bytes_front(&branch->unsent),
                  vb_bytes_size(&branch->unsent));
    vb_bytes_free(&branch->unsent);
    branch->channel.received = receive;
    receive(&branch->channel);
}

static void pass_on(struct branch *branch, struct vb_reader message)
{
    if (branch->state == BRANCH_STARTING)
        vb_wire_append(&branch->unsent, message);
    // An agent that has only just come up must know, too, that mpirun stops.
    struct vb_reader head = message;
    if (branch->state == BRANCH_UP ||
        (branch->state == BRANCH_STARTING && vb_wire_get(&head) == TO_SIGNAL))
        channel_pass_on(&branch->channel, message);
}

void branch_send(struct branch *branch, struct vb_bytes *message)
{
    pass_on(branch, vb_wire_reader(message));
    vb_bytes_free(message);
}

struct vb_bytes branches_begin(enum to_agent kind, int host)
{
    struct vb_bytes message = vb_wire_begin(kind);
    vb_wire_put(&message, host);
    return message;
}

void branches_route(struct vb_reader message)
{
    struct vb_reader head = message;
    vb_wire_get(&head);
    int64_t host = vb_wire_get(&head);
    if (host == EVERY) {
        EACH_BRANCH (branch)
            pass_on(branch, message);
    } else if (branch_to(host)) {
        pass_on(branch_to(host), message);
    }
}

void branches_send(struct vb_bytes *message)
{
    branches_route(vb_wire_reader(message));
    vb_bytes_free(message);
}

void branches_tell_number(enum to_agent kind, int number)
{
    struct vb_bytes message = branches_begin(kind, EVERY);
    vb_wire_put(&message, number);
    branches_send(&message);
}

int branches_start_job(int job, const struct vb_host_map *map, int size, struct vb_reader plan)
{
    bool is_news = false;
    EACH_BRANCH (branch)
        is_news |= branch->next_job <= job;
    int count = 0;
    for (int rank = 0; is_news && rank < size; rank++) {
        struct branch *branch = branch_to(vb_host_map_find(map, rank));
        count += branch != NULL;
        if (!branch || branch->next_job > job)
            continue;
        branch->next_job = job + 1;
        struct vb_bytes message = branches_begin(TO_START, branch->hosts[0]);
        vb_wire_put(&message, job);
        vb_wire_put_rest(&message, plan);
        branch_send(branch, &message);
    }
    EACH_BRANCH (branch)
        branch->next_job = (int)vb_max(branch->next_job, job + 1);
    return count;
}
