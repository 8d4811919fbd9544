// The table of indexes. Those given back are used again, so it is as large as the most objects
// that ever had one at once.
#include "util/object.h"
#include "util/diagnostic.h"
#include "util/memory.h"

#define MOST_ENTRIES ((1 << 24) - VB_PREDEFINED_LIMIT)

static struct index_entry {
    struct vb_object *object;
    int next_free;
} * entries;
static int entry_count, capacity;
static int first_free = -1;

static int take_entry(void)
{
    if (first_free >= 0) {
        int at = first_free;
        first_free = entries[at].next_free;
        return at;
    }
    if (entry_count == MOST_ENTRIES)
        vb_die("%d MPI objects have integer handles, and no more can. Free those no longer needed.",
               MOST_ENTRIES);
    if (entry_count == capacity) {
        capacity = capacity ? 2 * capacity : 64;
        entries = vb_realloc(entries, capacity, sizeof *entries);
    }
    return entry_count++;
}

int vb_object_index(struct vb_object *object)
{
    if (!object->index) {
        int at = take_entry();
        entries[at].object = object;
        object->index = VB_PREDEFINED_LIMIT + at;
    }
    return object->index;
}

void vb_object_drop_index(struct vb_object *object)
{
    if (vb_object_is_predefined(object))
        return;
    int at = object->index - VB_PREDEFINED_LIMIT;
    entries[at] = (struct index_entry){NULL, first_free};
    first_free = at;
    object->index = 0;
}

void *vb_object_at(int index, enum vb_kind kind)
{
    if (index < VB_PREDEFINED_LIMIT || index - VB_PREDEFINED_LIMIT >= entry_count)
        return NULL;
    return vb_object_of(entries[index - VB_PREDEFINED_LIMIT].object, kind);
}

const char *vb_kind_name(enum vb_kind kind)
{
    static const char *const names[] = {"communicator",  "group",   "datatype",    "operation",
                                        "request",       "message", "info object", "error handler",
                                        "attribute key", "window",  "file",        "session"};
    _Static_assert(VB_LENGTH(names) == VB_KIND_SESSION - VB_KIND_COMM + 1, "one for each kind");
    return kind == VB_KIND_NONE ? "freed object" : names[kind - VB_KIND_COMM];
}
