// The hashes are polynomials, so that those of a sequence and of a repetition follow from their
// parts' without a look at each element.
#include "dt/signature.h"
#include "dt/definition.h"
#include "util/map.h"
#include "util/memory.h"
#include <inttypes.h>
#include <stdio.h>

#define PRIME ((UINT64_C(1) << 61) - 1)
#define BASE UINT64_C(0x1b873593cc9e2d51)
#define MOST_CACHED 4096

struct polynomial {
    uint64_t value, shift; // The second is BASE to the power of the length.
};

struct sequence {
    struct polynomial by_name, by_format;
    int64_t bytes;
    struct element_run {
        uint8_t element;
        int64_t length;
    } runs[VB_SIGNATURE_RUNS];
    int run_count;
    bool is_packed;
};

static const struct sequence empty = {.by_name.shift = 1, .by_format.shift = 1};

static uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c)
{
    unsigned __int128 whole = (unsigned __int128)a * b + c;
    uint64_t folded = (uint64_t)(whole & PRIME) + (uint64_t)(whole >> 61);
    return folded >= PRIME ? folded - PRIME : folded;
}

static struct polynomial join(struct polynomial first, struct polynomial second)
{
    return (struct polynomial){multiply_add(first.value, second.shift, second.value),
                               multiply_add(first.shift, second.shift, 0)};
}

static struct polynomial power(struct polynomial one, int64_t count)
{
    struct polynomial all = {0, 1};
    for (; count; count /= 2, one = join(one, one))
        if (count % 2)
            all = join(all, one);
    return all;
}

static void add_runs(struct sequence *to, const struct sequence *more)
{
    for (int at = 0; at < more->run_count && to->run_count <= VB_SIGNATURE_RUNS; at++)
        if (at == VB_SIGNATURE_RUNS)
            to->run_count = VB_SIGNATURE_RUNS + 1;
        else if (to->run_count && to->runs[to->run_count - 1].element == more->runs[at].element)
            to->runs[to->run_count - 1].length += more->runs[at].length;
        else if (to->run_count++ < VB_SIGNATURE_RUNS)
            to->runs[to->run_count - 1] = more->runs[at];
}

static void append(struct sequence *to, struct sequence more, int64_t count)
{
    if (count == 0 || more.bytes == 0)
        return;
    to->by_name = join(to->by_name, power(more.by_name, count));
    to->by_format = join(to->by_format, power(more.by_format, count));
    to->bytes += count * more.bytes;
    to->is_packed |= more.is_packed;
    if (more.run_count == 1) {
        more.runs[0].length *= count;
        count = 1;
    }
    for (; count > 0 && to->run_count <= VB_SIGNATURE_RUNS; count--)
        add_runs(to, &more);
}

// By format, a complex number is two real ones, and all kinds of single bytes are one.
static struct sequence of_element(uint8_t id)
{
    const struct vb_element *element = &vb_elements[id];
    if (element->group == VB_GROUP_PAIR) {
        struct sequence pair = of_element(element->value);
        append(&pair, of_element(element->index), 1);
        return pair;
    }
    struct polynomial format = {1 + (element->format == VB_I8 ? VB_U8 : element->format), BASE};
    return (struct sequence){.by_name = {id, BASE},
                             .by_format = power(format, element->group == VB_GROUP_COMPLEX ? 2 : 1),
                             .bytes = vb_element_types[id].size,
                             .runs = {{id, 1}},
                             .run_count = 1,
                             .is_packed = id == VB_ELEMENT_ID(MPI_PACKED)};
}

uint64_t vb_type_serial(struct vb_type *type)
{
    static uint64_t last = VB_ELEMENT_IDS;
    if (!type->derived)
        return (uint64_t)(type - vb_element_types);
    return type->derived->serial ?: (type->derived->serial = ++last);
}

static void remember(struct vb_map *cache, struct vb_key key, const struct sequence *sequence)
{
    if (cache->count == MOST_CACHED)
        vb_map_free_values(cache);
    vb_map_put(cache, key, vb_duplicate(sequence, sizeof *sequence));
}

static struct sequence of_type(struct vb_type *type)
{
    static struct vb_map cache;
    struct sequence all = empty;
    if (type->size == 0)
        return all;
    if (type->element != VB_ELEMENT_MIXED) {
        append(&all, of_element(type->element), type->size / vb_element_types[type->element].size);
        return all;
    }
    const struct sequence *known = vb_map_get(&cache, vb_key(vb_type_serial(type)));
    if (known)
        return *known;
    const struct vb_type_layout *layout = &type->derived->layout;
    if (!layout->types)
        append(&all, of_type(layout->type), type->size / layout->type->size);
    for (int64_t block = 0; layout->types && block < layout->count; block++)
        append(&all, of_type(layout->types[block]), vb_block_length(layout, block));
    remember(&cache, vb_key(vb_type_serial(type)), &all);
    return all;
}

static void append_first(struct sequence *to, int64_t bytes, struct vb_type *type)
{
    if (bytes == 0 || type->size == 0)
        return;
    append(to, of_type(type), bytes / type->size);
    bytes %= type->size;
    if (!type->derived) {
        const struct vb_element *element = &vb_elements[type->element];
        if (element->group == VB_GROUP_PAIR && bytes >= vb_element_types[element->value].size)
            append(to, of_element(element->value), 1);
        return;
    }
    const struct vb_type_layout *layout = &type->derived->layout;
    if (!layout->types)
        return append_first(to, bytes, layout->type);
    for (int64_t block = 0; bytes > 0; block++) {
        int64_t part = vb_min(bytes, vb_block_length(layout, block) * layout->types[block]->size);
        append_first(to, part, layout->types[block]);
        bytes -= part;
    }
}

static struct vb_signature digest(struct sequence one, int64_t copies)
{
    struct sequence all = empty;
    append(&all, one, copies);
    struct vb_signature signature = {.bytes = all.bytes,
                                     .by_name = all.by_name.value,
                                     .by_format = all.by_format.value,
                                     .copies = one.run_count == 1 ? all.runs[0].length : copies,
                                     .run_count = all.bytes ? one.run_count : 0,
                                     .is_packed = all.is_packed};
    for (int at = 0; at < VB_SIGNATURE_RUNS; at++) {
        signature.run_elements[at] = one.runs[at].element;
        signature.run_lengths[at] = (uint32_t)vb_min(one.runs[at].length, UINT32_MAX);
    }
    return signature;
}

struct vb_signature vb_signature_of(int64_t count, struct vb_type *type)
{
    return digest(count ? of_type(type) : empty, count);
}

struct vb_signature vb_signature_of_first(int64_t bytes, struct vb_type *type)
{
    struct sequence first = empty;
    append_first(&first, bytes, type);
    return digest(first, 1);
}

static bool is_untyped(const struct vb_signature *signature)
{
    return signature->run_count == 1 && signature->run_elements[0] == VB_ELEMENT_BYTE;
}

enum vb_likeness vb_signatures_compare(const struct vb_signature *one,
                                       const struct vb_signature *other)
{
    if (one->bytes != other->bytes)
        return VB_OTHER_TYPES;
    if (one->by_name == other->by_name || one->is_packed || other->is_packed)
        return VB_SAME_TYPES;
    return one->by_format == other->by_format || is_untyped(one) || is_untyped(other)
               ? VB_SAME_FORMATS
               : VB_OTHER_TYPES;
}

enum vb_likeness vb_signature_fits(const struct vb_signature *sent, int64_t count,
                                   struct vb_type *type)
{
    if (sent->bytes > count * type->size)
        return VB_OTHER_TYPES;
    struct vb_signature taken = vb_signature_of_first(sent->bytes, type);
    return vb_signatures_compare(sent, &taken);
}

static const char *element_name(uint8_t id)
{
    return vb_elements[id].name ? vb_type_name(&vb_element_types[id]) : "?";
}

struct vb_signature_text vb_signature_text(struct vb_signature signature)
{
    struct vb_signature_text result = {"no data"};
    char *next = result.text; // Each part is shorter than 50.
    if (signature.run_count == 1)
        sprintf(next, "%" PRId64 " %s", signature.copies, element_name(signature.run_elements[0]));
    if (signature.run_count <= 1)
        return result;
    if (signature.copies != 1)
        next += sprintf(next, "%" PRId64 " x ", signature.copies);
    for (int at = 0; at < vb_min(signature.run_count, VB_SIGNATURE_RUNS); at++)
        next += sprintf(next, "%s%" PRIu32 " %s", at ? ", " : "(", signature.run_lengths[at],
                        element_name(signature.run_elements[at]));
    sprintf(next, signature.run_count > VB_SIGNATURE_RUNS ? ", ...)" : ")");
    return result;
}
