// A file's hints, and the defaults that follow from its ranks and its stripes.
#include "boot/common.h"
#include "coll/coll.h"
#include "io/file.h"
#include <inttypes.h>
#include <stdio.h>

#define DEFAULT_CHUNK VB_MIB
#define MAX_DEFAULT_CHUNK (16 * VB_MIB)
#define MIN_CHUNK 64
#define MAX_CHUNK VB_GIB
#define COLLECTED_CHUNKS INT64_C(8)

static int64_t integer_hint(const struct vb_info *info, const char *key, int64_t least,
                            int64_t most, int64_t otherwise)
{
    int64_t value = vb_info_integer(info, key, 0);
    return value > 0 ? vb_max(vb_min(value, most), least) : otherwise;
}

struct vb_stripes vb_file_hinted_stripes(const struct vb_info *info)
{
    return (struct vb_stripes){integer_hint(info, "striping_unit", MIN_CHUNK, MAX_CHUNK, 0),
                               integer_hint(info, "striping_factor", 1, INT32_MAX, 0)};
}

// Chunks start at the multiples of their size. So if that is a multiple of the stripes' unit, no
// two aggregators want the same stripe's lock; and if a divisor, no chunk has two servers.
static int64_t fit_chunk(int64_t most, int64_t unit)
{
    while (unit > most && unit % 2 == 0)
        unit /= 2;
    return unit && unit <= most ? most / unit * unit : most;
}

// Chunks are dealt in turn, as stripes are. So if either count divides the other, each aggregator
// keeps to its own devices, or to one. That is worth giving up fewer than half of them.
static int64_t fit_aggregators(int64_t most, int64_t factor)
{
    for (int64_t count = most; factor && count > most / 2; count--)
        if (count % factor == 0 || factor % count == 0)
            return count;
    return most;
}

// An eighth of the ranks, but not so many that a collector has to hold more than a few
// chunks, unless that left subgroups without any.
static int64_t default_aggregators(const struct vb_file *file)
{
    int64_t ranks = file->comm->size;
    int64_t most = vb_max(COLLECTED_CHUNKS * file->subgroups.width, file->subgroups.count);
    return vb_max(vb_min(ranks, 4), vb_min(ranks / 8, most));
}

// In a view without gaps, each access decides how long its runs are.
static int compare_runs(struct vb_file *file)
{
    struct vb_type *tile = file->view.tile;
    const struct vb_program *program =
        tile->dense || tile->size == 0 ? NULL : vb_type_program(tile, VB_MERGED);
    int own = program && program->size / program->blocks >= vb_file_long_run(file), all = false;
    int error = vb_allreduce(&own, &all, 1, vb_type_of(MPI_INT), vb_op_of(MPI_LAND), file->comm);
    file->has_long_runs = !error && all;
    return vb_file_communicated(file, error);
}

// Rank 0's hints hold for all.
int vb_file_set_hints(struct vb_file *file, const struct vb_info *info)
{
    vb_file_drain(file);
    int ranks = file->subgroups.count * file->subgroups.width; // Those that can aggregate.
    struct vb_file_hints hints = file->hints;
    if (!hints.chunk) {
        hints.collective_buffering = true;
        hints.aggregators =
            fit_aggregators(vb_min(default_aggregators(file), ranks), hints.stripes.factor);
        hints.chunk = vb_min(vb_max(hints.stripes.unit, DEFAULT_CHUNK), MAX_DEFAULT_CHUNK);
    }
    hints.collective_buffering =
        vb_info_boolean(info, "collective_buffering", hints.collective_buffering);
    hints.aggregators = integer_hint(info, "cb_nodes", 1, ranks, hints.aggregators);
    hints.chunk = fit_chunk(integer_hint(info, "cb_buffer_size", MIN_CHUNK, MAX_CHUNK, hints.chunk),
                            hints.stripes.unit);
    int error =
        vb_file_communicated(file, vb_bcast(&hints, sizeof hints, vb_type_byte, 0, file->comm));
    if (!error)
        file->hints = hints;
    vb_file_forget_views(file);
    return error ? error : compare_runs(file);
}

static void set_integer(struct vb_info *info, const char *key, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    vb_info_set(info, key, text);
}

struct vb_info *vb_file_hints(const struct vb_file *file)
{
    struct vb_info *info = vb_info_new();
    vb_info_set(info, "collective_buffering", file->hints.collective_buffering ? "true" : "false");
    set_integer(info, "cb_nodes", file->hints.aggregators);
    set_integer(info, "cb_buffer_size", file->hints.chunk);
    if (file->hints.stripes.unit)
        set_integer(info, "striping_unit", file->hints.stripes.unit);
    if (file->hints.stripes.factor)
        set_integer(info, "striping_factor", file->hints.stripes.factor);
    if (strlen(file->name) < MPI_MAX_INFO_VAL)
        vb_info_set(info, "filename", file->name);
    vb_info_set(info, "mpi_memory_alloc_kinds", VB_MEMORY_KINDS);
    return info;
}
