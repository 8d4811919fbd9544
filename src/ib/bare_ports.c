// The facts about a host's rails that a check of the fabric judges and reports.
#include "ib/bare.h"
#include "ib/pairing.h"
#include "ib/rail.h"
#include "ib/subnet.h"
#include "ib/unmap.h"
#include "util/memory.h"
#include "util/sysfs.h"
#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(struct vb_ib_address) <= sizeof((struct vb_ib_port_facts *)0)->address,
               "an address fits among a port's facts");

static struct vb_ib_choice *choice;

// Gives the last part of the path that a symbolic link leads to. False if there is no such file.
static bool read_link(const char *folder, const char *file, char name[32])
{
    char *path = vb_format("%s/%s", folder, file), *real = realpath(path, NULL);
    if (real)
        snprintf(name, 32, "%s", strrchr(real, '/') + 1);
    free(path);
    free(real);
    return real;
}

static void gather_facts(const struct vb_ib_port *port, struct vb_ib_port_facts *facts)
{
    const char *folder = port->context->device->ibdev_path;
    snprintf(facts->name, sizeof facts->name, "%s", port->name);
    snprintf(facts->kind, sizeof facts->kind, "%s", vb_ib_gid_type_text(port->address.gid_type));
    snprintf(facts->firmware, sizeof facts->firmware, "%s", port->device.fw_ver);
    snprintf(facts->board, sizeof facts->board, "%.31s", vb_sysfs_read("%s/board_id", folder).text);
    read_link(folder, "device/driver", facts->driver);
    facts->vendor = port->device.vendor_id;
    facts->part = port->device.vendor_part_id;
    facts->mtu = 128 << port->mtu;
    facts->rate = vb_ib_port_gigabits(port) * 1e9 / 8;
    facts->is_software =
        facts->vendor == VB_IB_SOFT_ROCE_VENDOR || !read_link(folder, "device", (char[32]){0});
    facts->has_atomics = port->device.atomic_cap != IBV_ATOMIC_NONE;
    // "16.0 GT/s PCIe", or "Unknown" for a virtual function.
    facts->pcie_gigatransfers =
        strtod(vb_sysfs_read("%s/device/current_link_speed", folder).text, NULL);
    if (facts->pcie_gigatransfers > 0)
        facts->pcie_lanes =
            (int)strtol(vb_sysfs_read("%s/device/current_link_width", folder).text, NULL, 10);
    memcpy(facts->address, &port->address, sizeof port->address);
}

bool vb_ib_bare_start(struct vb_ib_facts *facts)
{
    *facts = (struct vb_ib_facts){.can_cache = vb_ib_unmap_start(NULL)};
    if (facts->can_cache)
        vb_ib_unmap_stop();
    choice = vb_ib_choice_make();
    facts->locked_memory = vb_ib_locked_memory_limit();
    facts->rail_count = choice->chosen_count;
    facts->stripe_count = (int)vb_min(choice->stripe_count, choice->chosen_count);
    struct vb_ib_address addresses[VB_RDMA_RAILS_MAX];
    for (int rail = 0; rail < facts->rail_count; rail++) {
        gather_facts(choice->chosen[rail], &facts->rails[rail]);
        addresses[rail] = choice->chosen[rail]->address;
    }
    if (facts->rail_count > 0)
        facts->network = vb_ib_network_hash(addresses, facts->rail_count);
    return facts->rail_count > 0;
}

void vb_ib_bare_stop(void)
{
    if (choice)
        vb_ib_choice_free(choice);
}

const struct vb_ib_port *vb_ib_bare_port(int rail)
{
    return choice->chosen[rail];
}

int vb_ib_bare_pair_rails(const struct vb_ib_facts *lower, const struct vb_ib_facts *higher,
                          int pairs[VB_RDMA_RAILS_MAX][2])
{
    struct vb_ib_address own[VB_RDMA_RAILS_MAX], theirs[VB_RDMA_RAILS_MAX];
    for (int rail = 0; rail < VB_RDMA_RAILS_MAX; rail++) {
        memcpy(&own[rail], lower->rails[rail].address, sizeof *own);
        memcpy(&theirs[rail], higher->rails[rail].address, sizeof *theirs);
    }
    struct vb_ib_rail_pair found[VB_RDMA_RAILS_MAX];
    int count = vb_ib_pair_rails(own, lower->rail_count, theirs, higher->rail_count, true, found);
    for (int at = 0; at < count; at++) {
        pairs[at][0] = found[at].own;
        pairs[at][1] = found[at].theirs;
    }
    return count;
}
