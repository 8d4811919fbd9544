#include "mpit/ranking.h"
#include "util/memory.h"
#include <limits.h>
#include <string.h>

static int compare_keys(const struct vb_entry *a, const struct vb_entry *b)
{
    for (size_t at = 0; at < VB_LENGTH(a->numbers); at++)
        if (a->numbers[at] != b->numbers[at])
            return a->numbers[at] < b->numbers[at] ? -1 : 1;
    return strcmp(a->name, b->name);
}

static bool outranks(const struct vb_entry *a, const struct vb_entry *b)
{
    return a->weight == b->weight ? compare_keys(a, b) < 0 : a->weight > b->weight;
}

static void insert(struct vb_ranking *ranking, struct vb_entry entry)
{
    int place = 0;
    while (place < ranking->count && compare_keys(&ranking->entries[place], &entry) != 0)
        place++;
    if (place == ranking->count) {
        ranking->entries = vb_realloc(ranking->entries, ++ranking->count, sizeof entry);
    } else {
        const struct vb_entry *earlier = &ranking->entries[place];
        entry.weight += earlier->weight;
        for (size_t at = 0; at < VB_LENGTH(entry.amounts); at++)
            entry.amounts[at] += earlier->amounts[at];
        free(earlier->name);
    }
    for (; place > 0 && outranks(&entry, &ranking->entries[place - 1]); place--)
        ranking->entries[place] = ranking->entries[place - 1];
    ranking->entries[place] = entry;
}

static void keep_first(struct vb_ranking *ranking, int count)
{
    while (ranking->count > count)
        free(ranking->entries[--ranking->count].name);
}

void vb_ranking_add(struct vb_ranking *ranking, struct vb_entry entry)
{
    insert(ranking, entry);
    keep_first(ranking, VB_RANKING_MAX);
}

void vb_ranking_merge(struct vb_ranking *ranking, struct vb_ranking *other)
{
    while (other->count > 0)
        insert(ranking, other->entries[--other->count]);
    keep_first(ranking, VB_RANKING_MAX);
    vb_ranking_clear(other);
}

void vb_ranking_clear(struct vb_ranking *ranking)
{
    keep_first(ranking, 0);
    free(ranking->entries);
    ranking->entries = NULL;
}

void vb_put_real(struct vb_bytes *bytes, double real)
{
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    vb_wire_put(bytes, bits);
}

double vb_get_real(struct vb_reader *reader)
{
    int64_t bits = vb_wire_get(reader);
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

void vb_ranking_put(struct vb_bytes *bytes, const struct vb_ranking *ranking)
{
    vb_wire_put(bytes, ranking->count);
    for (int place = 0; place < ranking->count; place++) {
        const struct vb_entry *entry = &ranking->entries[place];
        vb_wire_put_text(bytes, entry->name);
        vb_put_real(bytes, entry->weight);
        for (int at = 0; at < 2; at++) {
            vb_wire_put(bytes, entry->numbers[at]);
            vb_put_real(bytes, entry->amounts[at]);
        }
    }
}

void vb_ranking_get(struct vb_reader *reader, struct vb_ranking *ranking)
{
    for (int left = vb_wire_get_below(reader, VB_RANKING_MAX + 1); left > 0; left--) {
        struct vb_entry entry = {.name = vb_format("%s", vb_wire_get_text(reader))};
        entry.weight = vb_get_real(reader);
        for (int at = 0; at < 2; at++) {
            entry.numbers[at] = vb_wire_get_below(reader, INT_MAX);
            entry.amounts[at] = vb_get_real(reader);
        }
        vb_ranking_add(ranking, entry);
    }
}
