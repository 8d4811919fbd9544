#include "api/fortran/sections.h"
#include "api/lengths.h"

// The call itself refuses a bad datatype, through the right error handler.
static bool is_good(MPI_Datatype type)
{
    MPI_Datatype element;
    return PMPIX_Type_get_element(type, &element) == MPI_SUCCESS;
}

static MPI_Count bytes_in(MPI_Count count, MPI_Datatype type)
{
    MPI_Count size, bytes;
    if (count <= 0 || !is_good(type))
        return 0;
    PMPI_Type_size_c(type, &size);
    return __builtin_mul_overflow(count, size, &bytes) ? 0 : bytes;
}

static MPI_Count extent_of(MPI_Datatype type)
{
    MPI_Count lb, extent;
    PMPI_Type_get_extent_c(type, &lb, &extent);
    return extent;
}

static void complain(const char *problem)
{
    fprintf(stderr, "verbatim: the buffer is an array section with gaps, %s\n", problem);
}

static void *refuse(const struct vb_array *array, MPI_Datatype *type)
{
    *type = MPI_DATATYPE_NULL;
    return array->base;
}

// Finds where the data lie in the array. NULL if it cannot.
static struct vb_section *locate(struct vb_sections *sections, const struct vb_array *array,
                                 int uses, MPI_Count count, MPI_Datatype type, int *is_split)
{
    struct vb_section *section = &sections->all[sections->count];
    *section = (struct vb_section){.array = array->base, .is_written = uses & VB_WRITTEN};
    if (PMPIX_Type_create_section(count, type, array->element_size, array->rank, array->extents,
                                  array->strides, &section->layout, is_split))
        return NULL;
    sections->count++;
    if (uses & VB_RECEIVED || bytes_in(1, section->layout) == bytes_in(count, type))
        return section;
    complain("and the count and datatype reach beyond it. They apply to its elements as if those "
             "were contiguous.");
    return NULL;
}

// Takes over `data`, which names the section's data as if it had no gaps. The copy has room for
// whole elements, since a user's operation may assign their padding too.
static void *make_copy(struct vb_section *section, const struct vb_array *array, MPI_Datatype data)
{
    MPI_Count low, span, unit = array->element_size;
    PMPI_Type_get_true_extent_c(data, &low, &span);
    MPI_Count first = low / unit * unit, end = (low + span + unit - 1) / unit * unit;
    section->memory = vb_binding_alloc(end - first);
    section->copy =
        (void *)((uintptr_t)section->memory - first); // NOLINT(performance-no-int-to-ptr)
    section->copy_layout = data;
    // Also for a result, of which the operation may write only a part.
    PMPIX_Buffer_copy(section->array, section->layout, section->copy, data);
    return section->copy;
}

static void *stage(struct vb_sections *sections, const struct vb_array *array, int uses,
                   MPI_Datatype data, MPI_Datatype *type)
{
    int is_split;
    PMPI_Type_commit(&data);
    struct vb_section *section = locate(sections, array, uses, 1, data, &is_split);
    if (section)
        return make_copy(section, array, data);
    PMPI_Type_free(&data);
    return refuse(array, type);
}

// Whether there is more to do than to pass the address.
static bool examine(const struct vb_descriptor *descriptor, struct vb_array *array, MPI_Count bytes,
                    MPI_Datatype *type)
{
    vb_array_read(descriptor, array);
    if (bytes == 0)
        return false;
    if (vb_array_suits(array, *type, bytes))
        return vb_array_has_gaps(array);
    refuse(array, type);
    return false;
}

void *vb_section_describe(struct vb_sections *sections, const struct vb_descriptor *descriptor,
                          int uses, MPI_Count *count, MPI_Datatype *type)
{
    struct vb_array array;
    int is_split;
    if (!examine(descriptor, &array, bytes_in(*count, *type), type))
        return array.base;
    struct vb_section *section = locate(sections, &array, uses, *count, *type, &is_split);
    if (!section)
        return refuse(&array, type);
    if (!is_split || !(uses & VB_CONVERTED)) {
        *count = 1;
        *type = section->layout;
        return array.base;
    }
    if (uses & VB_UNTRACKED) {
        complain("which divide numbers of the datatype. Use a datatype of the array's own type.");
        return refuse(&array, type);
    }
    MPI_Datatype data;
    PMPI_Type_contiguous_c(*count, *type, &data);
    PMPI_Type_commit(&data);
    return make_copy(section, &array, data);
}

static MPI_Count integer_at(struct vb_integers integers, int at)
{
    return integers.width == sizeof(int) ? ((const int *)integers.values)[at]
                                         : ((const MPI_Count *)integers.values)[at];
}

// Beyond the edge of a grid there is nobody to write the block.
static bool has_sender(const MPI_Comm *grid, int block)
{
    int topology = MPI_UNDEFINED, ranks[2] = {0};
    if (grid)
        PMPI_Topo_test(*grid, &topology);
    if (topology == MPI_CART)
        PMPI_Cart_shift(*grid, block / 2, 1, &ranks[0], &ranks[1]);
    return ranks[block % 2] != MPI_PROC_NULL;
}

void *vb_section_stage(struct vb_sections *sections, const struct vb_descriptor *descriptor,
                       int uses, struct vb_selection selection)
{
    VB_ARENA(arena);
    MPI_Count *counts = vb_arena_take(&arena, selection.blocks, sizeof *counts);
    MPI_Count *offsets = vb_arena_take(&arena, selection.blocks, sizeof *offsets);
    MPI_Datatype *types = vb_arena_take(&arena, selection.blocks, sizeof(MPI_Datatype));
    MPI_Datatype *used = selection.types, data;
    MPI_Count kept = 0, next = 0, bytes = 0;
    for (int block = 0; block < selection.blocks; block++) {
        MPI_Datatype *type = &selection.types[selection.is_typed ? block : 0];
        MPI_Count count =
            selection.counts.values ? integer_at(selection.counts, block) : selection.count;
        MPI_Count at =
            selection.displacements.values ? integer_at(selection.displacements, block) : next;
        MPI_Count size = bytes_in(count, *type);
        next += count;
        if (size == 0 || !has_sender(selection.grid, block))
            continue;
        bytes += size;
        used = type;
        counts[kept] = count;
        offsets[kept] = selection.is_typed ? at : at * extent_of(*type);
        types[kept++] = *type;
    }
    struct vb_array array;
    // NOLINTBEGIN(clang-analyzer-unix.Malloc): it overlooks the arena's cleanup.
    if (!examine(descriptor, &array, bytes, used))
        return array.base;
    if (PMPI_Type_create_struct_c(kept, counts, offsets, types, &data))
        return refuse(&array, used);
    return stage(sections, &array, uses, data, used);
    // NOLINTEND(clang-analyzer-unix.Malloc)
}

void *vb_section_partition(struct vb_sections *sections, const struct vb_descriptor *descriptor,
                           int partitions, MPI_Count count, MPI_Datatype *type)
{
    struct vb_array array;
    int is_split;
    if (partitions < 0 || __builtin_mul_overflow(partitions, count, &count))
        count = 0;
    if (!examine(descriptor, &array, bytes_in(count, *type), type))
        return array.base;
    struct vb_section *section = locate(sections, &array, 0, count, *type, &is_split);
    if (!section)
        return refuse(&array, type);
    section->is_partitioned = true;
    return array.base;
}

void *vb_section_packed(struct vb_sections *sections, const struct vb_descriptor *descriptor,
                        int uses, MPI_Count position, MPI_Count size, MPI_Count count,
                        MPI_Datatype *type)
{
    struct vb_array array;
    vb_array_read(descriptor, &array);
    MPI_Count bytes = bytes_in(count, *type);
    if (bytes && uses & VB_CONVERTED)
        PMPI_Pack_external_size_c("external32", count, *type, &bytes);
    if (!vb_array_has_gaps(&array) || position < 0 || position >= size || bytes == 0)
        return array.base;
    MPI_Datatype data;
    bytes = bytes < size - position ? bytes : size - position;
    PMPI_Type_create_hindexed_block_c(1, bytes, &position, MPI_BYTE, &data);
    return stage(sections, &array, uses, data, type);
}

void *vb_section_single(const struct vb_descriptor *descriptor, MPI_Datatype *type)
{
    struct vb_array array;
    MPI_Count bytes = bytes_in(1, *type);
    if (!examine(descriptor, &array, bytes, type) || bytes <= array.run)
        return array.base;
    complain("which divide the number. Use a datatype of the array's own type.");
    return refuse(&array, type);
}

int vb_sections_fetch(const struct vb_descriptor *origin, const struct vb_descriptor *result,
                      MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    struct vb_sections sections = {0};
    MPI_Count counts[2] = {op != MPI_NO_OP, 1};
    MPI_Datatype types[2] = {type, type};
    void *from = vb_section_describe(&sections, origin, 0, &counts[0], &types[0]);
    void *to = vb_section_describe(&sections, result, VB_WRITTEN, &counts[1], &types[1]);
    int code = VB_IN_C(MPI_Get_accumulate_c)(from, counts[0], types[0], to, counts[1], types[1],
                                             rank, displacement, 1, type, op, win);
    vb_sections_end(&sections, MPI_REQUEST_NULL);
    return code;
}

MPI_Count vb_section_size(const struct vb_descriptor *descriptor, MPI_Count size)
{
    struct vb_array array;
    vb_array_read(descriptor, &array);
    if (!vb_array_has_gaps(&array) || size <= array.run)
        return size;
    complain("but MPI needs contiguous memory here. Pass a contiguous array.");
    return -1;
}

void vb_sections_end(struct vb_sections *sections, MPI_Request request)
{
    for (struct vb_section *one = sections->all; one < sections->all + sections->count; one++) {
        if (one->memory && request != MPI_REQUEST_NULL) {
            PMPIX_Request_stage(request, one->array, one->layout, one->copy, one->copy_layout,
                                one->is_written, one->memory);
        } else if (one->memory) {
            if (one->is_written)
                PMPIX_Buffer_copy(one->copy, one->copy_layout, one->array, one->layout);
            free(one->memory);
        } else if (one->is_partitioned && request != MPI_REQUEST_NULL) {
            PMPIX_Request_set_layout(request, one->layout);
        }
        if (one->memory)
            PMPI_Type_free(&one->copy_layout);
        PMPI_Type_free(&one->layout);
    }
}

bool vb_plays_leaf(MPI_Comm comm, int root)
{
    return comm != MPI_COMM_NULL && root != MPI_ROOT && root != MPI_PROC_NULL;
}

bool vb_plays_root(MPI_Comm comm, int root)
{
    int is_inter = false;
    if (comm != MPI_COMM_NULL)
        PMPI_Comm_test_inter(comm, &is_inter);
    return root == (is_inter ? MPI_ROOT : vb_own_rank(comm));
}

int vb_length_members(MPI_Comm comm)
{
    int size = 0;
    if (comm != MPI_COMM_NULL)
        PMPI_Comm_size(comm, &size);
    return size;
}
