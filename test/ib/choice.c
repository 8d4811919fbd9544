// Which ports are chosen, and what is said about them.
//
// build: unit -Wl,--wrap=vb_place_distance
// run: on=rails device=real,mlx5,lid,meagre
#include "boot/place.h"
#include "ib/describe.h"
#include "ib/pairing.h"
#include "support/check.h"
#include "util/diagnostic.h"
#include "util/setting.h"
#include <sched.h>
#include <sys/stat.h>

// No device here is on a bus, so their folders in sysfs are replaced by ones in this folder.
// NOLINTBEGIN(bugprone-reserved-identifier)
int __real_vb_place_distance(const char *sysfs_path);
int __wrap_vb_place_distance(const char *sysfs_path)
{
    char path[200];
    snprintf(path, sizeof path, "/proc/self/cwd%s", strrchr(sysfs_path, '/'));
    return __real_vb_place_distance(path);
}
// NOLINTEND(bugprone-reserved-identifier)

static char devices[2][80], ports[2][80];

static void place_beside(const char *device, int cpu)
{
    char path[200];
    mkdir(device, 0700);
    snprintf(path, sizeof path, "%s/device", device);
    mkdir(path, 0700);
    snprintf(path, sizeof path, "%s/device/local_cpus", device);
    FILE *file = fopen(path, "w");
    CHECK(file);
    fprintf(file, "%08x", 1U << cpu % 32);
    for (int word = 0; word < cpu / 32; word++)
        fprintf(file, ",00000000");
    fprintf(file, "\n");
    CHECK_EQ(fclose(file), 0);
}

static void set(const char *name, const char *value)
{
    CHECKF(vb_setting_parse(vb_setting_find(name), value), "%s", vb_failure());
}

// `second` is NULL if there is to be no striping. Then a further rail only serves to reach a
// subnet.
static void check_chosen(const char *first, const char *second)
{
    struct vb_ib_choice *choice = vb_ib_choice_make();
    const struct vb_ib_port *all = choice->ports;
    CHECK_EQ(choice->stripe_count, second ? 2 : 1);
    CHECK_EQ(choice->chosen_count,
             second || !vb_ib_rails_meet(&all[0].address, &all[1].address) ? 2 : 1);
    CHECK_TEXT(choice->chosen[0]->name, first);
    if (second)
        CHECK_TEXT(choice->chosen[1]->name, second);
    vb_ib_choice_free(choice);
}

static void check_description(bool is_usable, const char *part)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    CHECK_EQ(vb_ib_describe(out), is_usable);
    CHECK_EQ(fclose(out), 0);
    CHECK_CONTAINS(text, part);
    free(text);
}

static void check_nearest(void)
{
    test_case("the nearest first");
    int cpu = sched_getcpu();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    for (int near = 0; near < 2; near++) {
        place_beside(devices[near], cpu);
        place_beside(devices[!near], cpu + 1);
        set("IB_RAILS", "2");
        check_chosen(ports[near], ports[!near]);
        set("IB_RAILS", "1");
        check_chosen(ports[near], NULL);
    }
    check_description(true, "near these processors");
}

static void check_listed(void)
{
    test_case("as listed");
    char list[200];
    snprintf(list, sizeof list, "%s,%s", devices[0], ports[1]);
    set("IB_DEVICES", list);
    check_chosen(ports[0], ports[1]);
    check_description(true, "(set by VERBATIM_IB_DEVICES)");
    snprintf(list, sizeof list, "%s,%s", devices[0], ports[0]);
    set("IB_DEVICES", list);
    check_description(false, "each once");
    set("IB_DEVICES", "mlx9");
    check_description(false, "names \"mlx9\", which this host does not have");
    set("IB_DEVICES", "");
}

static void check_addresses(void)
{
    test_case("addresses");
    if (!test_device_is("lid"))
        check_description(true, "the first that is RoCE v2 with an IPv4 address");
    set("IB_MTU", "512");
    check_description(true, "MTU 512");
    set("IB_GID_INDEX", "200");
    check_description(false, "no entry 200. Correct or unset VERBATIM_IB_GID_INDEX");
    set("IB_GID_INDEX", "-1");
    set("IB_PKEY", "4660");
    check_description(false, "no partition that VERBATIM_IB_PKEY names");
}

int main(void)
{
    CHECK(vb_settings_load());
    struct vb_ib_choice *choice = vb_ib_choice_make();
    CHECK_EQ(choice->chosen_count, 2);
    for (int at = 0; at < 2; at++) {
        const struct vb_ib_port *port = choice->chosen[at];
        snprintf(ports[at], sizeof ports[at], "%s", port->name);
        snprintf(devices[at], sizeof devices[at], "%s", port->context->device->name);
    }
    vb_ib_choice_free(choice);
    check_nearest();
    check_listed();
    check_addresses();
    return 0;
}
