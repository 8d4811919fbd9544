// What everything behind an MPI handle starts with. A handle is the object's address, except that
// a predefined object's is the ABI's small integer.
#pragma once

#include "util/compiler.h"

// Handles and indexes below this are predefined.
#define VB_PREDEFINED_LIMIT 4096

enum vb_kind {
    VB_KIND_NONE, // Released. Objects live in pools, so a stale handle finds this.
    VB_KIND_COMM = 0xb1,
    VB_KIND_GROUP,
    VB_KIND_TYPE,
    VB_KIND_OP,
    VB_KIND_REQUEST,
    VB_KIND_MESSAGE,
    VB_KIND_INFO,
    VB_KIND_ERRHANDLER,
    VB_KIND_KEYVAL,
    VB_KIND_WIN,
    VB_KIND_FILE,
    VB_KIND_SESSION,
};

// "communicator", "datatype", for messages.
const char *vb_kind_name(enum vb_kind kind);

// An index has 24 bits, and any thread may give it while others read the object. So the byte
// `index_state` publishes it: one of these, or 1 more than its high bits.
enum { VB_INDEX_NONE, VB_INDEX_PENDING = 254, VB_INDEX_PREDEFINED };

struct vb_object {
    union {
        void *scratch;                   // The pool's link, or the owner's own word.
        struct vb_attribute *attributes; // Of a communicator, type or window: core/attribute.h.
    };
    uint8_t kind;        // enum vb_kind
    uint8_t index_state; // Not _Atomic, so that one store makes an object and one test retires it.
    uint16_t index_low;  // A predefined object's handle.
    int32_t references;
};
_Static_assert(sizeof(struct vb_object) == 16, "every request carries one");

// The initialiser of a predefined object, which keeps its first reference for ever.
#define VB_OBJECT_PREDEFINED(kind_, handle)                                                        \
    {                                                                                              \
        .kind = (kind_), .index_state = VB_INDEX_PREDEFINED, .index_low = (uintptr_t)(handle),     \
        .references = 1                                                                            \
    }

static inline void vb_object_init(struct vb_object *object, enum vb_kind kind)
{
    *object = (struct vb_object){.kind = kind, .references = 1};
}

static inline void vb_object_retain(struct vb_object *object)
{
    object->references++;
}

// True if that was the last reference: the caller then cleans up and calls vb_object_retire().
static inline bool vb_object_release(struct vb_object *object)
{
    return --object->references == 0;
}

void vb_object_drop_index(struct vb_object *object);

// Makes the object's handle and index invalid, before it goes back to its pool.
static inline void vb_object_retire(struct vb_object *object)
{
    if (vb_unlikely(object->index_state != VB_INDEX_NONE))
        vb_object_drop_index(object);
    object->kind = VB_KIND_NONE;
}

static inline bool vb_handle_is_predefined(const void *handle)
{
    return (uintptr_t)handle < VB_PREDEFINED_LIMIT;
}

static inline bool vb_object_is_predefined(const struct vb_object *object)
{
    return __atomic_load_n(&object->index_state, __ATOMIC_RELAXED) == VB_INDEX_PREDEFINED;
}

// The live object of that kind, or NULL, as for any predefined handle.
static inline void *vb_object_of(void *handle, enum vb_kind kind)
{
    struct vb_object *object = handle;
    return vb_likely(!vb_handle_is_predefined(handle) && object->kind == kind) ? object : NULL;
}

static inline void *vb_object_handle(struct vb_object *object)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the ABI's predefined handles are integers.
    return vb_object_is_predefined(object) ? (void *)(uintptr_t)object->index_low : object;
}

// A small integer for Fortran and the MPICH ABI, given on first use. All kinds share one range.
// Indexes need no lock: any thread may give, find or drop one.
int vb_object_index(struct vb_object *object);

// The live object of that kind with that index, or NULL, as for any predefined index.
void *vb_object_at(int index, enum vb_kind kind);
