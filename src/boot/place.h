// Where in its host this process runs. The topology is loaded on first need, which takes
// milliseconds.
#pragma once

#include "util/compiler.h"

// For comparing devices: 0 if all of our processors are local to the device, else their mean NUMA
// distance from it. `sysfs_path` is as in "/sys/class/infiniband/mlx5_0". It needs no topology.
int vb_place_distance(const char *sysfs_path);

// The kinds of resource that this host has, largest first: "Machine", "Package", "NUMANode",
// "L3Cache", "Core", "PU". NULL past the last.
const char *vb_place_kind(int index);

// Which resource of a kind holds all of our processors, numbered from 0 within the host; -1 if no
// single one does or the kind is unknown. Any of hwloc's spellings will do, also after "hwloc://".
int vb_place_index(const char *kind);
