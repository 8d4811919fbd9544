#include "dt/external.h"
#include "dt/arithmetic.h"
#include "util/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "conversion reverses the bytes");

static bool add_size(void *total, VB_UNUSED char *run, int64_t bytes, uint8_t element)
{
    *(int64_t *)total +=
        bytes / vb_element_types[element].size * vb_elements[element].external_size;
    return true;
}

static int64_t size_of_prefix(struct vb_type *type, int64_t bytes)
{
    int64_t total = 0;
    vb_type_visit(type, NULL, bytes, add_size, &total);
    return total;
}

int64_t vb_external_size(struct vb_type *type, int64_t bytes)
{
    if (bytes == 0)
        return 0;
    int64_t each = type->element == VB_ELEMENT_MIXED
                       ? size_of_prefix(type, type->size)
                       : type->size / vb_element_types[type->element].size *
                             vb_elements[type->element].external_size;
    int64_t rest = bytes % type->size;
    return bytes / type->size * each + (rest ? size_of_prefix(type, rest) : 0);
}

static VB_ALWAYS_INLINE void reverse(char *to, const char *from, int size)
{
    uint64_t word = 0;
    if (size > 8) {
        for (int i = 0; i < size; i++)
            to[i] = from[size - 1 - i];
        return;
    }
    memcpy(&word, from, size);
    word = __builtin_bswap64(word) >> (64 - 8 * size);
    memcpy(to, &word, size);
}

// Numbers are converted one part at a time: a complex number has two.
struct scalar_format {
    int size, external_size;
    enum vb_format format;
};

static struct scalar_format part_of(uint8_t element)
{
    const struct vb_element *about = &vb_elements[element];
    int parts = about->group == VB_GROUP_COMPLEX ? 2 : 1;
    return (struct scalar_format){(int)vb_element_types[element].size / parts,
                                  about->external_size / parts, about->format};
}

// An integer that is wider here than there keeps its low bytes.
static void encode(char *to, const char *from, struct scalar_format part)
{
    if (part.format == VB_LONG_DOUBLE) {
        long double value;
        memcpy(&value, from, sizeof value);
        vb_quad quad = value;
        reverse(to, (const char *)&quad, sizeof quad);
    } else {
        reverse(to, from, part.external_size);
    }
}

static void decode(char *to, const char *from, struct scalar_format part)
{
    if (part.format == VB_LONG_DOUBLE) {
        vb_quad quad;
        reverse((char *)&quad, from, sizeof quad);
        long double value = (long double)quad;
        memset(to, 0, sizeof value);
        memcpy(to, &value, __LDBL_MANT_DIG__ == 64 ? 10 : sizeof value); // x87 pads to 16 bytes.
    } else {
        bool negative = part.format <= VB_I128 && (*from & 0x80);
        reverse(to, from, part.external_size);
        memset(to + part.external_size, negative ? 0xff : 0, part.size - part.external_size);
    }
}

// The common sizes, where both directions are the same reversal. False for the others.
static bool reverse_all(char *to, const char *from, int64_t bytes, struct scalar_format part)
{
    if (part.size != part.external_size)
        return false;
    if (part.size == 1)
        vb_memcpy(to, from, bytes);
    for (int64_t at = 0; part.size == 4 && at < bytes; at += 4)
        reverse(to + at, from + at, 4);
    for (int64_t at = 0; part.size == 8 && at < bytes; at += 8)
        reverse(to + at, from + at, 8);
    return part.size == 1 || part.size == 4 || part.size == 8;
}

struct conversion {
    char *external;
    char *staged; // The runs, packed in the host's memory; NULL if they are converted in place.
    bool packing;
};

static bool convert_run(void *context, char *run, int64_t bytes, uint8_t element)
{
    struct conversion *job = context;
    struct scalar_format part = part_of(element);
    char *native = job->staged ? job->staged : run, *external = job->external;
    int64_t count = bytes / part.size;
    if (job->packing && !reverse_all(external, native, bytes, part))
        for (int64_t i = 0; i < count; i++)
            encode(external + i * part.external_size, native + i * part.size, part);
    if (!job->packing && !reverse_all(native, external, bytes, part))
        for (int64_t i = 0; i < count; i++)
            decode(native + i * part.size, external + i * part.external_size, part);
    job->external += count * part.external_size;
    if (job->staged)
        job->staged += bytes;
    return true;
}

void vb_external_convert(const void *buffer, int64_t count, struct vb_type *type, int64_t bytes,
                         void *external, bool packing)
{
    struct vb_cursor cursor;
    vb_cursor_init(&cursor, buffer, count, type);
    char *staged = cursor.memory ? vb_alloc(bytes) : NULL;
    if (staged && packing)
        vb_cursor_pack(&cursor, staged, bytes);
    vb_type_visit(type, buffer, bytes, convert_run,
                  &(struct conversion){external, staged, packing});
    if (staged && !packing)
        vb_cursor_unpack(&cursor, staged, bytes);
    free(staged);
}
