#include "ib/describe.h"
#include "ib/rail.h"
#include "ib/subnet.h"
#include "ib/unmap.h"
#include "util/diagnostic.h"

#define AMPLE_LOCKED_MEMORY VB_GIB

static void describe_limits(FILE *out, const struct vb_ib_port *port)
{
    const struct ibv_device_attr *device = &port->device;
    fprintf(out, "    firmware %s, %d scatter-gather entries, messages to %s, %s, %s\n",
            device->fw_ver, device->max_sge, vb_size_text(port->attributes.max_msg_sz).text,
            device->max_srq ? "shared receive queue" : "no shared receive queue",
            device->atomic_cap == IBV_ATOMIC_NONE ? "no atomics" : "atomics");
}

static void describe_port(FILE *out, const struct vb_ib_port *port)
{
    if (port->problem[0]) {
        fprintf(out, "  %s: problem: %s\n", port->name, port->problem);
        return;
    }
    fprintf(out, "  %s: active, %s, %g Gb/s, MTU %d", port->name,
            vb_ib_gid_type_text(port->address.gid_type), vb_ib_port_gigabits(port),
            128 << port->mtu);
    if (vb_ib_port_is_roce(port))
        fprintf(out, ", traffic class %d", port->traffic_class);
    else
        fprintf(out, ", partition 0x%04x", port->address.pkey);
    if (port->address.path_count > 1)
        fprintf(out, ", %d paths", port->address.path_count);
    fprintf(out, "%s\n    GID %d, %s%s: %s\n", port->distance == 0 ? ", near these processors" : "",
            port->gid_index, vb_ib_address_text(&port->address).text,
            port->address.is_routed ? ", with a gateway" : "", port->gid_reason);
    describe_limits(out, port);
}

static void describe_memory(FILE *out)
{
    int64_t limit = vb_ib_locked_memory_limit();
    fprintf(out, "  locked memory (memlock): %s\n",
            limit == INT64_MAX ? "unlimited" : vb_size_text(limit).text);
    if (limit < AMPLE_LOCKED_MEMORY)
        fprintf(out, "    problem: %s. " VB_IB_MEMLOCK_REMEDY "\n",
                limit < VB_MIB ? "that is too little for verbs"
                               : "buffers that do not fit are copied, which is slower");
    if (vb_ib_unmap_start(NULL)) {
        vb_ib_unmap_stop();
        fprintf(out, "  registration cache: available\n");
    } else {
        fprintf(out, "  registration cache: problem: %s\n", vb_failure());
    }
}

bool vb_ib_describe(FILE *out)
{
    if (vb_ib_find_device() != VB_PRESENT) {
        fprintf(out, "  not in use: %s\n", vb_failure());
        return false;
    }
    struct vb_ib_choice *choice = vb_ib_choice_make();
    for (int at = 0; at < choice->count; at++)
        describe_port(out, &choice->ports[at]);
    bool is_usable = choice->chosen_count > 0;
    if (is_usable) {
        fprintf(out, "  chosen:");
        for (int at = 0; at < choice->chosen_count; at++)
            fprintf(out, " %s", choice->chosen[at]->name);
        fprintf(out, " (%s)\n", choice->reason);
    } else {
        fprintf(out, "  problem: %s\n", vb_failure());
    }
    vb_ib_choice_free(choice);
    describe_memory(out);
    return is_usable;
}
