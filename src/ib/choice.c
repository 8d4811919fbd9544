// Lists the host's ports, and chooses the rails among them.
#include "boot/boot.h"
#include "boot/place.h"
#include "ib/pairing.h"
#include "ib/presence.h"
#include "ib/subnet.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>
#include <string.h>

static const char *wanted_devices = "";
VB_SETTING(wanted_devices, "IB_DEVICES", VB_TEXT,
           .help = "The ports to use, in order, as in mlx5_0:1,mlx5_1. If empty, the fastest "
                   "active ones, the nearest first.");

static int64_t rails_max = 2;
VB_SETTING(rails_max, "IB_RAILS", VB_INTEGER, .min = 1, .max = VB_RDMA_RAILS_MAX,
           .help = "How many ports a rank stripes large messages over, unless IB_DEVICES lists "
                   "them.");

static void add_port(struct vb_ib_port *port, struct ibv_device *device, int number)
{
    port->number = number;
    snprintf(port->name, sizeof port->name, "%s:%d", ibv_get_device_name(device), port->number);
    port->context = VB_IB_MAKE(ibv_open_device(device));
    int error = port->context ? ibv_query_device(port->context, &port->device) : errno;
    if (!port->context || error) {
        snprintf(port->problem, sizeof port->problem,
                 "cannot open it: %s. Check the permissions of /dev/infiniband/uverbs*, and in a "
                 "container that they are passed in.",
                 error ? strerror(error) : "no reason given");
        return;
    }
    port->distance = vb_place_distance(device->ibdev_path);
    vb_ib_port_examine(port);
}

static void list_ports(struct vb_ib_choice *choice)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    for (struct ibv_device **device = devices; device && *device; device++) {
        int ports = 1;
        for (int number = 1; number <= ports && choice->count < VB_IB_PORTS_MAX; number++) {
            struct vb_ib_port *port = &choice->ports[choice->count++];
            add_port(port, *device, number);
            ports = port->device.phys_port_cnt;
        }
    }
    if (devices)
        ibv_free_device_list(devices);
}

// "mlx5_0" means that device's first port that can be used.
static struct vb_ib_port *find_port(struct vb_ib_choice *choice, const char *name, size_t length)
{
    struct vb_ib_port *found = NULL;
    for (struct vb_ib_port *port = choice->ports; port < choice->ports + choice->count; port++) {
        if (strncmp(port->name, name, length) != 0)
            continue;
        bool is_whole = port->name[length] == '\0' || port->name[length] == ':';
        if (is_whole && (!found || (found->problem[0] && !port->problem[0])))
            found = port;
    }
    return found;
}

static bool is_chosen(const struct vb_ib_choice *choice, const struct vb_ib_port *port)
{
    for (int at = 0; at < choice->chosen_count; at++)
        if (choice->chosen[at] == port)
            return true;
    return false;
}

static bool choose_as_listed(struct vb_ib_choice *choice)
{
    choice->reason = "set by VERBATIM_IB_DEVICES";
    for (const char *name = wanted_devices; *name;) {
        size_t length = strcspn(name, ",");
        struct vb_ib_port *port = find_port(choice, name, length);
        if (!port)
            return vb_fail(false,
                           "VERBATIM_IB_DEVICES names \"%.*s\", which this host does not have. "
                           "verbatim-info lists its ports, such as %s.",
                           (int)length, name, choice->ports[0].name);
        if (port->problem[0])
            return vb_fail(false, "VERBATIM_IB_DEVICES names %s, but %s", port->name,
                           port->problem);
        if (is_chosen(choice, port) || choice->chosen_count == VB_RDMA_RAILS_MAX)
            return vb_fail(false, "VERBATIM_IB_DEVICES may name at most %d ports, each once.",
                           VB_RDMA_RAILS_MAX);
        choice->chosen[choice->chosen_count++] = port;
        name += length + (name[length] == ',');
    }
    choice->stripe_count = choice->chosen_count;
    return true;
}

// Above 0 if `a` belongs to a better fabric than `b`; 0 if they may be striped together.
static double compare_fabrics(const struct vb_ib_port *a, const struct vb_ib_port *b)
{
    if (vb_ib_port_is_roce(a) != vb_ib_port_is_roce(b))
        return vb_ib_port_is_roce(b) ? 1 : -1;
    return vb_ib_port_gigabits(a) - vb_ib_port_gigabits(b);
}

// The usable ports, the fastest first, then the nearest. Equals are in one order on all hosts.
static int compare_ports(const void *first, const void *second)
{
    const struct vb_ib_port *a = *(void *const *)first, *b = *(void *const *)second;
    if (compare_fabrics(a, b) != 0)
        return compare_fabrics(a, b) > 0 ? -1 : 1;
    if (a->distance != b->distance)
        return a->distance - b->distance;
    int subnets = vb_ib_subnet_compare(&a->address, &b->address);
    return subnets ? subnets : strverscmp(a->name, b->name);
}

// Those of the best fabric, in that order. Returns how many.
static int list_candidates(struct vb_ib_choice *choice, struct vb_ib_port **list)
{
    int usable = 0, count = 0;
    for (struct vb_ib_port *port = choice->ports; port < choice->ports + choice->count; port++)
        if (!port->problem[0])
            list[usable++] = port;
    qsort(list, usable, sizeof(void *), compare_ports);
    while (count < usable && compare_fabrics(list[count], list[0]) == 0)
        count++;
    return count;
}

// The sum of our local rank's digits, which is even over all ranks, and over every second one too.
static int own_turn(int count)
{
    int sum = 0;
    for (int rest = vb_boot.local_rank; rest > 0 && count > 1; rest /= count)
        sum += rest % count;
    return sum % count;
}

// Separate InfiniBand fabrics often share the default prefix. And on RoCE, Linux by default lets
// neither port of one host find the other, nor always a peer the right one.
static bool surely_reach_each_other(const struct vb_ib_port *a, const struct vb_ib_port *b)
{
    return !vb_ib_port_is_roce(a) && vb_ib_rails_meet(&a->address, &b->address) &&
           !vb_ib_subnet_is_default(&a->address);
}

// The ranks of a host take turns among equally near ports. A further rail is tried before it is
// relied on, but a first rail is not.
static struct vb_ib_port *nearest_unchosen(const struct vb_ib_choice *choice,
                                           struct vb_ib_port *const *list, int count)
{
    struct vb_ib_port *equals[VB_IB_PORTS_MAX];
    int equal_count = 0;
    for (int at = 0; at < count; at++) {
        if (is_chosen(choice, list[at]))
            continue;
        if (equal_count == 0 ||
            (list[at]->distance == equals[0]->distance &&
             (choice->chosen_count > 0 || surely_reach_each_other(list[at], equals[0]))))
            equals[equal_count++] = list[at];
    }
    return equal_count ? equals[own_turn(equal_count)] : NULL;
}

// The nearest port on the lowest subnet that no chosen one reaches, or NULL.
static struct vb_ib_port *lowest_unreached(const struct vb_ib_choice *choice,
                                           struct vb_ib_port *const *list, int count)
{
    struct vb_ib_port *lowest = NULL;
    for (int at = 0; at < count; at++) {
        bool is_reached = false;
        for (int index = 0; index < choice->chosen_count; index++)
            is_reached |= vb_ib_rails_meet(&choice->chosen[index]->address, &list[at]->address);
        if (!is_reached &&
            (!lowest || vb_ib_subnet_compare(&list[at]->address, &lowest->address) < 0))
            lowest = list[at];
    }
    return lowest;
}

// Where no router joins the subnets, a peer's nearest ports may be on others than ours. So the
// places that are left go to the lowest subnets, on which any two ranks then meet.
static bool choose_the_best(struct vb_ib_choice *choice)
{
    struct vb_ib_port *list[VB_IB_PORTS_MAX];
    int count = list_candidates(choice, list);
    choice->reason = "the fastest active ports, the nearest first";
    choice->stripe_count = (int)rails_max;
    while (choice->chosen_count < vb_min(count, VB_RDMA_RAILS_MAX)) {
        bool is_for_striping = choice->chosen_count < rails_max;
        struct vb_ib_port *port = NULL;
        if (!is_for_striping || choice->chosen_count == VB_RDMA_RAILS_MAX - 1)
            port = lowest_unreached(choice, list, count);
        if (port)
            choice->reason = "the fastest active ports: the nearest, then one on each subnet that "
                             "no router joins to those";
        else if (is_for_striping)
            port = nearest_unchosen(choice, list, count);
        else
            break;
        choice->chosen[choice->chosen_count++] = port;
    }
    if (choice->chosen_count)
        return true;
    const struct vb_ib_port *told = choice->ports; // One that could be mended, if there is any.
    while (told + 1 < choice->ports + choice->count && told->context &&
           told->context->device->transport_type != IBV_TRANSPORT_IB)
        told++;
    return vb_fail(false, "no RDMA port can be used. %s: %s%s", told->name, told->problem,
                   choice->count > 1 ? " verbatim-info tells of the other ports." : "");
}

static void explain_no_port(void)
{
    enum vb_presence presence = vb_ib_presence();
    if (presence == VB_ABSENT)
        vb_failure_set(
            "%s. Load its driver and ib_uverbs. Without an adapter, \"rdma link add rxe0 "
            "type rxe netdev eth0\" makes a software one.",
            vb_failure());
    else if (presence == VB_UNSUPPORTED)
        vb_failure_set("%s.", vb_failure());
}

// Whoever names devices expects verbs.
enum vb_presence vb_ib_find_device(void)
{
    return *wanted_devices ? VB_PRESENT : vb_ib_presence();
}

struct vb_ib_choice *vb_ib_choice_make(void)
{
    vb_ib_raise_locked_memory_limit();
    struct vb_ib_choice *choice = VB_NEW(struct vb_ib_choice);
    list_ports(choice);
    if (choice->count == 0)
        explain_no_port();
    else if (!(*wanted_devices ? choose_as_listed(choice) : choose_the_best(choice)))
        choice->chosen_count = 0;
    return choice;
}

void vb_ib_choice_free(struct vb_ib_choice *choice)
{
    for (int at = 0; at < choice->count; at++)
        if (choice->ports[at].context)
            ibv_close_device(choice->ports[at].context);
    free(choice);
}
