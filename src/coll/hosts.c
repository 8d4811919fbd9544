#include "coll/hosts.h"
#include "util/memory.h"

// Turns the labels in `host_of` into the numbers of hosts, and finds the leaders and the locals.
static void number_hosts(struct vb_hosts *hosts, int rank, int size, int labels)
{
    int *number_after = vb_alloc_zeroed(labels, sizeof(int)), our_label = hosts->host_of[rank];
    for (int other = 0; other < size; other++) {
        int label = hosts->host_of[other];
        if (number_after[label] == 0) {
            hosts->leaders[hosts->count] = other;
            number_after[label] = ++hosts->count;
        }
        if (label == our_label)
            hosts->locals[hosts->local_size++] = other;
        hosts->host_of[other] = number_after[label] - 1;
    }
    free(number_after);
    hosts->leaders = vb_realloc(hosts->leaders, hosts->count, sizeof(int));
    hosts->locals = vb_realloc(hosts->locals, hosts->local_size, sizeof(int));
}

struct vb_hosts *vb_hosts_new(int rank, int size, int (*label_of)(const void *context, int rank),
                              const void *context)
{
    struct vb_hosts *hosts = VB_NEW(struct vb_hosts);
    hosts->leaders = vb_alloc_zeroed(size, sizeof(int));
    hosts->locals = vb_alloc_zeroed(size, sizeof(int));
    int *host_of = hosts->host_of = vb_alloc_zeroed(size, sizeof(int)), labels = 1;
    for (int other = 0; other < size; other++) {
        host_of[other] = label_of(context, other);
        labels = (int)vb_max(labels, host_of[other] + 1);
    }
    number_hosts(hosts, rank, size, labels);
    hosts->ours = host_of[rank];
    hosts->local_rank = vb_local_rank_of(hosts, rank);
    bool are_cyclic = hosts->are_consecutive = true;
    for (int other = 1; other < size; other++) {
        hosts->are_consecutive &= host_of[other] >= host_of[other - 1];
        are_cyclic = are_cyclic && host_of[other] == other % hosts->count;
    }
    if (hosts->are_consecutive || are_cyclic) {
        free(host_of);
        hosts->host_of = NULL;
    }
    if (hosts->count > 1 && hosts->count < size)
        return hosts;
    vb_hosts_free(hosts);
    return NULL;
}

void vb_hosts_free(struct vb_hosts *hosts)
{
    if (!hosts)
        return;
    free(hosts->leaders);
    free(hosts->locals);
    free(hosts->host_of);
    free(hosts);
}

// The index of the last of the ascending values that is at most `value`.
static int last_up_to(const int *values, int count, int value)
{
    int low = 0;
    while (count > 1) {
        int half = count / 2;
        if (values[low + half] <= value)
            low += half;
        count -= half;
    }
    return low;
}

int vb_host_of(const struct vb_hosts *hosts, int rank)
{
    if (hosts->are_consecutive)
        return last_up_to(hosts->leaders, hosts->count, rank);
    return hosts->host_of ? hosts->host_of[rank] : rank % hosts->count;
}

int vb_local_rank_of(const struct vb_hosts *hosts, int rank)
{
    return last_up_to(hosts->locals, hosts->local_size, rank);
}
