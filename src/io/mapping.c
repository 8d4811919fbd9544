#include "io/mapping.h"
#include "io/bus_error.h"
#include "io/disk.h"
#include <sys/mman.h>

// Fewer do not repay mapping the file.
#define MIN_RUNS 16

// A page's fault costs as much as a few writes. Over a long range the kernel may read ahead into
// larger pages, and then it is worth mapping fewer runs to a page.
#define DENSE_PITCH VB_KIB
#define SPARSE_PITCH (16 * VB_KIB)
#define LONG_SPAN (4 * VB_MIB)

// A multiple of any page size.
#define ALIGNMENT (2 * VB_MIB)

struct mapped {
    const struct vb_mapped_write *write;
    char *memory;
};

bool vb_mapping_pays(const struct vb_file *file, int64_t span, int64_t runs)
{
    return file->system == VB_FS_LOCAL && runs >= MIN_RUNS &&
           span / runs <= (span < LONG_SPAN ? DENSE_PITCH : SPARSE_PITCH);
}

static void store(void *argument)
{
    const struct mapped *mapped = argument;
    mapped->write->store(mapped->write->source, mapped->memory, mapped->write->first);
}

// A store cannot make the file longer, so the last byte goes first, by a write. That also waits for
// any other write that is extending the file, and may yet zero what follows its old end.
bool vb_mapping_write(const struct vb_file *file, const struct vb_mapped_write *write)
{
    if (vb_disk_write(file, &write->last_byte, 1, write->end - 1))
        return false;
    int64_t start = write->first / ALIGNMENT * ALIGNMENT, bytes = write->end - start;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, start);
    if (memory == MAP_FAILED)
        return false;
    struct mapped mapped = {write, memory + (write->first - start)};
    bool stored = vb_catch_bus_error(memory, bytes, store, &mapped);
    munmap(memory, bytes);
    return stored;
}
