#include "util/int_list.h"
#include "util/memory.h"

#define MOST_AXES 4

// So many are kept however short the list is, and are searched one by one.
#define FEW_BOXES 4

// The axes are in order of their strides' lengths, and each stride is longer than all the earlier
// axes reach together. So a value has one place.
struct box {
    int32_t start; // Its first place in the list.
    int32_t least;
    struct axis {
        int32_t count; // 0 after the last.
        int32_t stride;
        int32_t places; // From one of its steps to the next.
    } axes[MOST_AXES];
};

_Static_assert(sizeof(struct box) % sizeof(uint64_t) == 0, "boxes fill whole words");

static const struct box *boxes_of(const struct vb_int_list *list)
{
    return (const struct box *)(list + 1);
}

static int bits_each(const struct vb_int_list *list)
{
    return 32 - __builtin_clz((unsigned)(list->most - list->least) | 1);
}

static int64_t packed_bytes(const struct vb_int_list *list)
{
    return (int64_t)vb_round_up((uint64_t)list->count * bits_each(list), 64) / 8;
}

static int64_t bytes_of(const struct vb_int_list *list)
{
    return (int64_t)sizeof *list +
           (list->box_count ? list->box_count * (int64_t)sizeof(struct box) : packed_bytes(list));
}

// How often the first `length` values recur, each time greater by the same amount.
static int repetitions(const int *values, int count, int length)
{
    int end = length;
    while (end < count && values[end] - values[end - length] == values[length] - values[0])
        end++;
    return end / length;
}

// False, with no change, if it would not nest with the `count` that the box has.
static bool add_axis(struct box *box, int count, struct axis added)
{
    struct box grown = *box;
    int at = count;
    for (; at > 0 && abs(grown.axes[at - 1].stride) > abs(added.stride); at--)
        grown.axes[at] = grown.axes[at - 1];
    grown.axes[at] = added;
    int64_t reach = 0;
    for (const struct axis *axis = grown.axes; axis <= grown.axes + count; axis++) {
        if (abs(axis->stride) <= reach)
            return false;
        reach += (int64_t)(axis->count - 1) * abs(axis->stride);
    }
    grown.least += (int32_t)vb_min((int64_t)(added.count - 1) * added.stride, 0);
    *box = grown;
    return true;
}

// Adds an axis that repeats the box's `length` values, and returns how often. It looks twice as far
// each time, since a long pattern that does not nest would be scanned anew for every box.
static int grow_box(struct box *box, int axes, const int *values, int count, int length)
{
    const struct box before = *box;
    int times = 1;
    for (int64_t most = 2; times == most / 2; most *= 2) {
        int found = repetitions(values, (int)vb_min(count, most * length), length);
        struct box grown = before;
        if (found == times ||
            !add_axis(&grown, axes, (struct axis){found, values[length] - values[0], length}))
            break;
        *box = grown;
        times = found;
    }
    return times;
}

// Fills `box` with what starts at that place, and returns how many values that is.
static int take_box(const int *values, int count, int start, struct box *box)
{
    *box = (struct box){.start = start, .least = values[start]};
    int length = 1;
    for (int axes = 0, times = 2; axes < MOST_AXES && times > 1; axes++)
        length *= times = grow_box(box, axes, values + start, count - start, length);
    return length;
}

// Fills in the header.
static void describe(struct vb_int_list *list, const int *values, int count)
{
    *list = (struct vb_int_list){
        .count = count, .least = values[0], .most = values[0], .ascends = true};
    for (int place = 1; place < count; place++) {
        list->least = (int32_t)vb_min(list->least, values[place]);
        list->most = (int32_t)vb_max(list->most, values[place]);
        list->ascends &= values[place] > values[place - 1];
    }
    struct box box;
    for (int start = 0; start < count; list->box_count++)
        start += take_box(values, count, start, &box);
    if (list->box_count > FEW_BOXES && list->box_count * (int64_t)sizeof box > packed_bytes(list))
        list->box_count = 0;
    list->bytes = (int32_t)bytes_of(list);
}

struct vb_int_list *vb_int_list_new(const int *values, int count)
{
    struct vb_int_list header;
    describe(&header, values, count);
    struct vb_int_list *list = vb_alloc_zeroed(1, header.bytes);
    *list = header;
    for (int at = 0, start = 0; at < list->box_count; at++)
        start += take_box(values, count, start, (struct box *)(list + 1) + at);
    for (int place = 0, bits = bits_each(list); !list->box_count && place < count; place++) {
        uint64_t bit = (uint64_t)place * bits, value = values[place] - list->least;
        list->words[bit / 64] |= value << bit % 64;
        if (bit % 64 + bits > 64)
            list->words[bit / 64 + 1] |= value >> (64 - bit % 64);
    }
    return list;
}

struct vb_int_list *vb_int_list_regular(int count, int first, int stride)
{
    int last = first + (count - 1) * stride;
    struct vb_int_list *list = vb_alloc(sizeof *list + sizeof(struct box));
    struct box *box = (struct box *)(list + 1);
    *list = (struct vb_int_list){.bytes = sizeof *list + sizeof(struct box),
                                 .count = count,
                                 .least = (int32_t)vb_min(first, last),
                                 .most = (int32_t)vb_max(first, last),
                                 .box_count = 1,
                                 .ascends = first <= last};
    *box = (struct box){.least = list->least, .axes = {{count, stride, 1}}};
    return list;
}

static int packed_at(const struct vb_int_list *list, int place)
{
    int bits = bits_each(list);
    uint64_t bit = (uint64_t)place * bits, value = list->words[bit / 64] >> bit % 64;
    if (bit % 64 + bits > 64)
        value |= list->words[bit / 64 + 1] << (64 - bit % 64);
    return list->least + (int)(value & ((UINT64_C(1) << bits) - 1));
}

// Between an axis's steps in the order of places, and in the order of values; either way.
static int turn(const struct axis *axis, int step)
{
    return axis->stride > 0 ? step : axis->count - 1 - step;
}

int vb_int_list_at(const struct vb_int_list *list, int place)
{
    if (!list->box_count)
        return packed_at(list, place);
    const struct box *box = boxes_of(list);
    for (int count = list->box_count; count > 1; count -= count / 2)
        if (box[count / 2].start <= place)
            box += count / 2;
    int value = box->least;
    for (const struct axis *axis = box->axes; axis < box->axes + MOST_AXES && axis->count; axis++)
        value += turn(axis, (place - box->start) / axis->places % axis->count) * abs(axis->stride);
    return value;
}

static bool has_few_boxes(const struct vb_int_list *list)
{
    return list->box_count && list->box_count <= FEW_BOXES;
}

bool vb_int_list_needs_index(const struct vb_int_list *list)
{
    return !list->ascends && !has_few_boxes(list);
}

static int compare_values(const void *left, const void *right, void *values)
{
    return ((const int *)values)[*(const int *)left] - ((const int *)values)[*(const int *)right];
}

struct vb_int_list *vb_int_list_index(const struct vb_int_list *list)
{
    int *places = vb_alloc_zeroed(list->count, 2 * sizeof(int)), *values = places + list->count;
    for (int place = 0; place < list->count; place++) {
        places[place] = place;
        values[place] = vb_int_list_at(list, place);
    }
    qsort_r(places, list->count, sizeof *places, compare_values, values);
    struct vb_int_list *index = vb_int_list_new(places, list->count);
    free(places);
    return index;
}

static int find_in_box(const struct box *box, int value)
{
    int rest = value - box->least, place = box->start;
    for (int at = MOST_AXES - 1; at >= 0 && rest >= 0; at--) {
        const struct axis *axis = &box->axes[at];
        if (!axis->count)
            continue;
        int step = rest / abs(axis->stride);
        if (step >= axis->count)
            return -1;
        place += turn(axis, step) * axis->places;
        rest %= abs(axis->stride);
    }
    return rest == 0 ? place : -1;
}

int vb_int_list_find(const struct vb_int_list *list, const struct vb_int_list *index, int value)
{
    if (has_few_boxes(list)) {
        int place = -1;
        for (int at = 0; at < list->box_count && place < 0; at++)
            place = find_in_box(&boxes_of(list)[at], value);
        return place;
    }
    for (int low = 0, high = list->count; low < high;) {
        int middle = low + (high - low) / 2, place = index ? vb_int_list_at(index, middle) : middle;
        int found = vb_int_list_at(list, place);
        if (found == value)
            return place;
        if (found < value)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

bool vb_int_list_fits(const struct vb_int_list *list, size_t bytes)
{
    return bytes >= sizeof *list && list->count > 0 && list->box_count >= 0 && list->least >= 0 &&
           list->most >= list->least && list->bytes == bytes_of(list) &&
           (size_t)list->bytes <= bytes;
}
