// The hints that the standard defines for communicators. They are kept and reported. The first
// also lets tags take different endpoints, between which messages have no order.
#include "coll/coll.h"
#include "comm/make.h"
#include "comm/repair.h"
#include "dt/op.h"

static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

static const char memory_assertion[] = "mpi_assert_memory_alloc_kinds";

static void keep(struct vb_comm *comm, const char *key, const char *value)
{
    if (!comm->hints)
        comm->hints = vb_info_new();
    vb_info_set(comm->hints, key, value);
}

void vb_comm_set_hints(struct vb_comm *comm, const struct vb_info *hints)
{
    for (size_t at = 0; at < VB_LENGTH(assertions); at++) {
        bool before = vb_info_boolean(comm->hints, assertions[at], false);
        bool is_relied_on = at == 0 && comm->tag_endpoints;
        if ((is_relied_on || vb_info_boolean(hints, assertions[at], before)) != before)
            keep(comm, assertions[at], before ? "false" : "true");
    }
    const char *kinds = vb_info_get(hints, memory_assertion);
    if (kinds && vb_memory_kinds_are_known(kinds))
        keep(comm, memory_assertion, kinds);
}

struct vb_info *vb_comm_get_hints(const struct vb_comm *comm)
{
    struct vb_info *used = vb_info_dup(comm->hints);
    for (size_t at = 0; at < VB_LENGTH(assertions); at++)
        if (!vb_info_get(used, assertions[at]))
            vb_info_set(used, assertions[at], "false");
    vb_info_set(used, "mpi_memory_alloc_kinds", VB_MEMORY_KINDS);
    return used;
}

int vb_comm_with_hints(int error, struct vb_comm **made, const struct vb_info *hints)
{
    if (!error && *made) {
        vb_comm_spread_tags(*made, hints);
        vb_comm_set_hints(*made, hints);
    }
    return error;
}

// Each member knows from the context whether its maker has threads, so others never communicate
// here. After a failure the members may disagree, so none may use the communicator.
void vb_comm_spread_tags(struct vb_comm *comm, const struct vb_info *hints)
{
    if (!vb_context_is_for_threads(comm->context) || comm->is_inter)
        return;
    int own = vb_info_boolean(hints, assertions[0], false) ? vb_endpoint_count : 1, count;
    int error = vb_allreduce(&own, &count, 1, vb_type_of(MPI_INT), vb_op_with_id(VB_OP_MIN), comm);
    if (error && own > 1)
        vb_comm_revoke_for(comm, error);
    if (error || count == 1)
        return;
    for (int index = 0; index < count; index++)
        vb_comm_on(comm, index);
    comm->tag_endpoints = count;
    vb_slow_flag_set(VB_SLOW_TAGS, true);
}
