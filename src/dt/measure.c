// Sizes, bounds and element counts, as the standard defines them on the type map. Sums are taken
// in 128 bits and checked as they grow.
#include "dt/construct.h"
#include "dt/definition.h"
#include "util/diagnostic.h"
#include <inttypes.h>

bool vb_type_nests_padding;

struct bound {
    bool known;
    __int128 at;
};

struct type_totals {
    struct bound data_low, data_high, padded_high, lb_marker, ub_marker;
    __int128 size, elements;
    bool contiguous, ascending, overflows;
    uint8_t element, alignment;
};

static bool fits(__int128 value)
{
    return value > INT64_MIN && value <= INT64_MAX;
}

int vb_type_fail_overflow(void)
{
    return vb_fail(MPI_ERR_ARG, "the datatype's size or extent would overflow 63 bits. Check its "
                                "counts, strides and displacements.");
}

static void lower(struct bound *bound, __int128 at)
{
    if (!bound->known || at < bound->at)
        *bound = (struct bound){true, at};
}

static void lift(struct bound *bound, __int128 at)
{
    if (!bound->known || at > bound->at)
        *bound = (struct bound){true, at};
}

static bool is_void(const struct vb_type *type)
{
    return type->size == 0 && !type->has_lb_marker && !type->has_ub_marker;
}

// Widens the bounds to take in `length` copies of `type` at `displacement`.
static void cover(struct type_totals *tally, const struct vb_type *type, int64_t length,
                  __int128 displacement)
{
    __int128 reach = (__int128)(length - 1) * type->extent;
    if (!fits(displacement) || !fits(reach)) {
        tally->overflows = true;
        return;
    }
    __int128 low = displacement + (reach < 0 ? reach : 0);
    __int128 high = displacement + (reach > 0 ? reach : 0);
    if (type->has_lb_marker)
        lower(&tally->lb_marker, low + type->lb);
    if (type->has_ub_marker)
        lift(&tally->ub_marker, high + type->lb + type->extent);
    if (type->size) {
        lower(&tally->data_low, low + type->true_lb);
        lift(&tally->data_high, high + type->true_lb + type->true_extent);
        lift(&tally->padded_high, high + type->lb + type->extent);
    }
}

static void count_data(struct type_totals *tally, const struct vb_type *type, __int128 copies)
{
    if (type->size == 0)
        return;
    if (!fits(copies) || !fits(tally->size + copies * type->size)) {
        tally->overflows = true;
        return;
    }
    tally->size += copies * type->size;
    tally->elements += copies * type->elements;
    tally->alignment = vb_max(tally->alignment, type->alignment);
    bool same = tally->element == VB_ELEMENT_NONE || tally->element == type->element;
    tally->element = same ? type->element : VB_ELEMENT_MIXED;
}

static void tally_list(struct type_totals *tally, const struct vb_type_layout *layout)
{
    for (int64_t i = 0; i < layout->count && !tally->overflows; i++) {
        const struct vb_type *type = vb_block_type(layout, i);
        int64_t length = vb_block_length(layout, i);
        if (length == 0 || is_void(type))
            continue;
        __int128 displacement = vb_block_displacement(layout, i);
        __int128 gap = tally->size ? displacement + type->true_lb - tally->data_high.at : 0;
        if (type->size) {
            tally->contiguous &= gap == 0 && vb_type_is_run(type, length);
            tally->ascending &= gap >= 0 && vb_type_ascends(type, length);
        }
        cover(tally, type, length, displacement);
        count_data(tally, type, length);
    }
}

// Evenly spaced blocks reach furthest at their ends, so the count costs nothing.
static void tally_strided(struct type_totals *tally, const struct vb_type_layout *layout)
{
    const struct vb_type *type = layout->type;
    if (layout->count == 0 || layout->length == 0 || is_void(type))
        return;
    __int128 stride = layout->count > 1 ? (__int128)layout->stride * layout->unit : 0;
    if (!fits(stride)) {
        tally->overflows = true;
        return;
    }
    cover(tally, type, layout->length, 0);
    cover(tally, type, layout->length, stride * (layout->count - 1));
    count_data(tally, type, (__int128)layout->count * layout->length);
    if (type->size) {
        __int128 block = (__int128)(layout->length - 1) * type->extent + type->true_extent;
        __int128 gap = layout->count > 1 ? stride - block : 0;
        tally->contiguous = gap == 0 && vb_type_is_run(type, layout->length);
        tally->ascending = gap >= 0 && vb_type_ascends(type, layout->length);
    }
}

// Markers decide where there are any. Otherwise the data does, padded to its alignment.
static void find_bounds(const struct type_totals *tally, __int128 *lb, __int128 *ub)
{
    struct bound low = tally->data_low;
    struct bound high = vb_type_nests_padding ? tally->padded_high : tally->data_high;
    if (tally->ub_marker.known)
        lower(&low, tally->ub_marker.at);
    if (tally->lb_marker.known)
        lift(&high, tally->lb_marker.at);
    *lb = tally->lb_marker.known ? tally->lb_marker.at : low.at;
    *ub = tally->ub_marker.known ? tally->ub_marker.at
                                 : high.at + ((*lb - high.at) & (tally->alignment - 1));
}

int vb_type_measure(struct vb_type *type)
{
    const struct vb_type_layout *layout = &type->derived->layout;
    struct type_totals tally = {.contiguous = true, .ascending = true, .alignment = 1};
    if (layout->displacements)
        tally_list(&tally, layout);
    else
        tally_strided(&tally, layout);
    __int128 lb, ub, low = tally.data_low.at, high = tally.data_high.at;
    find_bounds(&tally, &lb, &ub);
    if (tally.overflows || !fits(lb) || !fits(ub) || !fits(ub - lb) || !fits(low) || !fits(high) ||
        !fits(high - low))
        return vb_type_fail_overflow();

    type->size = (int64_t)tally.size;
    type->elements = (int64_t)tally.elements;
    type->lb = (int64_t)lb;
    type->extent = (int64_t)(ub - lb);
    type->true_lb = (int64_t)low;
    type->true_extent = (int64_t)(high - low);
    type->has_lb_marker = tally.lb_marker.known;
    type->has_ub_marker = tally.ub_marker.known;
    type->element = tally.element;
    type->alignment = tally.alignment;
    type->contiguous = tally.contiguous;
    type->ascending = tally.ascending;
    type->dense = type->size == 0 || (type->contiguous && type->size == type->extent);
    return MPI_SUCCESS;
}

int vb_type_check_count(const struct vb_type *type, int64_t count)
{
    __int128 reach = (__int128)(count - 1) * type->extent;
    if (count == 0 || (fits((__int128)count * type->size) && fits(reach + type->true_lb) &&
                       fits((reach < 0 ? -reach : reach) + type->true_extent)))
        return MPI_SUCCESS;
    return vb_fail(MPI_ERR_COUNT,
                   "%" PRId64 " copies of a datatype of size %" PRId64 " and extent %" PRId64
                   " overflow 63 bits. Check the count.",
                   count, type->size, type->extent);
}

enum amount_unit { BYTES, ELEMENTS };

static int64_t amount_in(const struct vb_type *type, enum amount_unit unit)
{
    return unit == BYTES ? type->size : type->elements;
}

// Turns a prefix of the data of repeated `type`, given in one unit, into the other; -1 if it ends
// within an element.
static int64_t convert(const struct vb_type *type, int64_t amount, enum amount_unit from,
                       enum amount_unit to)
{
    int64_t result = 0;
    while (amount > 0 && type->size > 0) {
        result += amount / amount_in(type, from) * amount_in(type, to);
        amount %= amount_in(type, from);
        if (amount == 0)
            break;
        if (!type->derived) {
            const struct vb_element *element = &vb_elements[type->element];
            const struct vb_type *value = &vb_element_types[element->value];
            bool is_value = element->group == VB_GROUP_PAIR && amount == amount_in(value, from);
            return is_value ? result + amount_in(value, to) : -1;
        }
        const struct vb_type_layout *layout = &type->derived->layout;
        int64_t block = 0;
        for (; layout->types; block++) {
            int64_t whole = layout->lengths[block] * amount_in(layout->types[block], from);
            if (amount < whole)
                break;
            amount -= whole;
            result += layout->lengths[block] * amount_in(layout->types[block], to);
        }
        type = vb_block_type(layout, block);
    }
    return result;
}

int64_t vb_type_elements_in(const struct vb_type *type, int64_t bytes)
{
    int64_t elements = convert(type, bytes, BYTES, ELEMENTS);
    return elements < 0 ? MPI_UNDEFINED : elements;
}

int64_t vb_type_bytes_in(const struct vb_type *type, int64_t elements)
{
    return convert(type, elements, ELEMENTS, BYTES);
}
