// Questions about datatypes.
#include "core/status.h"
#include "dt/construct.h"
#include "generated/datatypes.h"
#include "util/diagnostic.h"
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

int vb_api_type_get_name(struct vb_type *type, char *name, int *length)
{
    *length =
        snprintf(name, MPI_MAX_OBJECT_NAME, "%s", type ? vb_type_name(type) : "MPI_DATATYPE_NULL");
    return MPI_SUCCESS;
}

int vb_api_get_count(const MPI_Status *status, struct vb_type *type, int64_t *count)
{
    int64_t bytes = vb_status_bytes(status);
    *count = bytes == 0                              ? 0
             : type->size && bytes % type->size == 0 ? bytes / type->size
                                                     : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int vb_api_get_elements(const MPI_Status *status, struct vb_type *type, int64_t *count)
{
    int64_t bytes = vb_status_bytes(status);
    *count = bytes && !type->size ? MPI_UNDEFINED : vb_type_elements_in(type, bytes);
    return MPI_SUCCESS;
}

int vb_api_status_set_elements(MPI_Status *status, struct vb_type *type, int64_t count)
{
    if (type->size && count / type->elements > INT64_MAX / type->size)
        return vb_fail(MPI_ERR_COUNT, "the size of %" PRId64 " elements overflows 63 bits.", count);
    vb_status_set_bytes(status, vb_type_bytes_in(type, count));
    return MPI_SUCCESS;
}

int vb_api_type_match_size(int typeclass, int size, struct vb_type **type)
{
    // The ids of Fortran's sized types.
    for (int id = VB_ELEMENT_ID(MPI_LOGICAL1); id < VB_ELEMENT_IDS; id++) {
        int group = vb_elements[id].group;
        if (vb_elements[id].name && vb_element_types[id].size == size &&
            ((typeclass == MPI_TYPECLASS_INTEGER && group == VB_GROUP_FORTRAN_INTEGER) ||
             (typeclass == MPI_TYPECLASS_REAL && group == VB_GROUP_FLOATING) ||
             (typeclass == MPI_TYPECLASS_COMPLEX && group == VB_GROUP_COMPLEX))) {
            *type = &vb_element_types[id];
            return MPI_SUCCESS;
        }
    }
    return vb_fail(MPI_ERR_ARG,
                   "no datatype of class %d has %d bytes. The classes are MPI_TYPECLASS_INTEGER, "
                   "_REAL and _COMPLEX, and the sizes those of Fortran's kinds.",
                   typeclass, size);
}

int vb_api_type_get_value_index(struct vb_type *value, struct vb_type *index, struct vb_type **pair)
{
    *pair = NULL;
    for (int id = 0; id < VB_ELEMENT_IDS; id++)
        if (vb_elements[id].group == VB_GROUP_PAIR &&
            value == &vb_element_types[vb_elements[id].value] &&
            index == &vb_element_types[vb_elements[id].index])
            *pair = &vb_element_types[id];
    return MPI_SUCCESS;
}

// A constructor's values from `first` to `end` are returned as addresses, or after a large-count
// call as large counts; the rest as ints.
struct envelope {
    int combiner;
    int64_t first, end;
    int64_t integers, addresses, large_counts, types;
};

static void find_wide_values(const struct vb_arguments *arguments, int64_t *first, int64_t *end)
{
    const int64_t *values = arguments->values;
    int combiner = arguments->combiner;
    *first = *end = arguments->value_count;
    if (arguments->large) {
        *first = combiner == MPI_COMBINER_SUBARRAY ? 1 : combiner == MPI_COMBINER_DARRAY ? 3 : 0;
        *end = combiner == MPI_COMBINER_SUBARRAY ? *end - 1
               : combiner == MPI_COMBINER_DARRAY ? 3 + values[2]
                                                 : *end;
    } else if (combiner == MPI_COMBINER_RESIZED) {
        *first = 0;
    } else if (combiner == MPI_COMBINER_HVECTOR || combiner == MPI_COMBINER_HINDEXED_BLOCK) {
        *first = 2;
    } else if (combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_STRUCT) {
        *first = 1 + values[0];
    }
}

static struct envelope envelope_of(const struct vb_type *type)
{
    if (!type->derived)
        return (struct envelope){.combiner = MPI_COMBINER_NAMED};
    const struct vb_arguments *arguments = &type->derived->arguments;
    struct envelope envelope = {.combiner = arguments->combiner};
    find_wide_values(arguments, &envelope.first, &envelope.end);
    int64_t wide = envelope.end - envelope.first;
    envelope.integers = arguments->value_count - wide;
    *(arguments->large ? &envelope.large_counts : &envelope.addresses) = wide;
    envelope.types = type->derived->permanent ? 0 : arguments->type_count;
    return envelope;
}

static int check_not_large(const struct vb_type *type)
{
    struct envelope envelope = envelope_of(type);
    if (envelope.large_counts || envelope.integers > INT_MAX)
        return vb_fail(MPI_ERR_TYPE, "the datatype was made with large counts. Ask with "
                                     "MPI_Type_get_envelope_c and MPI_Type_get_contents_c.");
    return MPI_SUCCESS;
}

int vb_api_type_get_envelope_c(struct vb_type *type, int64_t *integers, int64_t *addresses,
                               int64_t *large_counts, int64_t *types, int *combiner)
{
    struct envelope envelope = envelope_of(type);
    *integers = envelope.integers;
    *addresses = envelope.addresses;
    *large_counts = envelope.large_counts;
    *types = envelope.types;
    *combiner = envelope.combiner;
    return MPI_SUCCESS;
}

int vb_api_type_get_envelope(struct vb_type *type, int *integers, int *addresses, int *types,
                             int *combiner)
{
    struct envelope envelope = envelope_of(type);
    *integers = (int)envelope.integers;
    *addresses = (int)envelope.addresses;
    *types = (int)envelope.types;
    *combiner = envelope.combiner;
    return check_not_large(type);
}

int vb_api_type_get_contents_c(struct vb_type *type, int64_t max_integers, int64_t max_addresses,
                               int64_t max_large_counts, int64_t max_types, int *integers,
                               MPI_Aint *addresses, int64_t *large_counts, MPI_Datatype *types)
{
    if (!type->derived)
        return vb_fail(MPI_ERR_TYPE, "%s is a named datatype, which has no contents.",
                       vb_type_name(type));
    struct envelope needs = envelope_of(type);
    if (max_integers < needs.integers || max_addresses < needs.addresses ||
        max_large_counts < needs.large_counts || max_types < needs.types)
        return vb_fail(MPI_ERR_ARG,
                       "the contents need room for %" PRId64 " integers, %" PRId64
                       " addresses, %" PRId64 " large counts and %" PRId64
                       " datatypes, as MPI_Type_get_envelope tells.",
                       needs.integers, needs.addresses, needs.large_counts, needs.types);
    const struct vb_arguments *arguments = &type->derived->arguments;
    for (int64_t i = 0; i < arguments->value_count; i++)
        if (i < needs.first || i >= needs.end)
            *integers++ = (int)arguments->values[i];
        else if (arguments->large)
            *large_counts++ = arguments->values[i];
        else
            *addresses++ = arguments->values[i];
    for (int64_t i = 0; i < needs.types; i++)
        types[i] = vb_type_handle(vb_type_hand_out(arguments->types[i]));
    return MPI_SUCCESS;
}

int vb_api_type_get_contents(struct vb_type *type, int max_integers, int max_addresses,
                             int max_types, int *integers, MPI_Aint *addresses, MPI_Datatype *types)
{
    int64_t no_large_count;
    int error = check_not_large(type);
    return error ? error
                 : vb_api_type_get_contents_c(type, max_integers, max_addresses, 0, max_types,
                                              integers, addresses, &no_large_count, types);
}
