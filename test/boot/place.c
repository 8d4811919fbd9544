// Which package, core and device a process is near, on a described machine.
//
// build: unit
// run: on=host HWLOC_SYNTHETIC="package:2 core:1 pu:1"
#include "boot/place.h"
#include "support/check.h"
#include <sched.h>
#include <sys/stat.h>

static void move_to(int first, int last)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(first, &set);
    CPU_SET(last, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0 ||
        sched_getaffinity(0, sizeof set, &set) != 0 || CPU_COUNT(&set) != last - first + 1)
        test_skip("processors 0 and 1 are not both available");
}

static void write_file(const char *path, const char *line)
{
    char folder[200];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fprintf(file, "%s\n", line) > 0 && fclose(file) == 0);
}

// As on an EPYC: no adapter is on our node, but one is on our socket. Node 2 is offline.
static void check_numa_distances(void)
{
    write_file("devices/system/node/online", "0-1,3-4");
    write_file("devices/system/node/node0/cpumap", "1");
    write_file("devices/system/node/node1/cpumap", "4");
    write_file("devices/system/node/node3/cpumap", "2");
    write_file("devices/system/node/node4/cpumap", "8");
    write_file("devices/system/node/node1/distance", "12 10 32 32");
    write_file("devices/system/node/node4/distance", "32 32 12 10");
    write_file("class/infiniband/first/device/local_cpus", "4");
    write_file("class/infiniband/first/device/numa_node", "1");
    write_file("class/infiniband/second/device/local_cpus", "8");
    write_file("class/infiniband/second/device/numa_node", "4");
    CHECK_EQ(symlink("..", "class/infiniband/first/subsystem"), 0);
    CHECK_EQ(symlink("..", "class/infiniband/second/subsystem"), 0);
    for (int cpu = 0; cpu < 2; cpu++) {
        move_to(cpu, cpu);
        CHECK_EQ(vb_place_distance("/proc/self/cwd/class/infiniband/first"), cpu ? 32 : 12);
        CHECK_EQ(vb_place_distance("/proc/self/cwd/class/infiniband/second"), cpu ? 12 : 32);
    }
    move_to(0, 1);
    CHECK_EQ(vb_place_distance("/proc/self/cwd/class/infiniband/first"), 22);
}

int main(void)
{
    write_file("hca/device/local_cpus", "00000000,00000002");

    move_to(0, 1);
    CHECK_EQ(vb_place_index("Machine"), 0);
    CHECK_EQ(vb_place_index("Package"), -1);
    CHECK_EQ(vb_place_distance("/proc/self/cwd/hca"), 15);
    move_to(0, 0);
    CHECK_EQ(vb_place_index("core"), 0);
    CHECK_EQ(vb_place_distance("/proc/self/cwd/hca"), 20);
    move_to(1, 1);
    CHECK_EQ(vb_place_index("hwloc://Package"), 1);
    CHECK_EQ(vb_place_index("Basement"), -1);
    CHECK_EQ(vb_place_distance("/proc/self/cwd/hca"), 0);
    CHECK_EQ(vb_place_distance("absent"), 20);
    check_numa_distances();

    const char *kinds[] = {"Machine", "Package", "NUMANode", "Core", "PU"};
    for (size_t index = 0; index < LENGTH(kinds); index++)
        CHECK_TEXT(vb_place_kind((int)index), kinds[index]);
    CHECK(!vb_place_kind(LENGTH(kinds)));
    return 0;
}
