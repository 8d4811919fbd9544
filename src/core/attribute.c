// A callback may change any attribute of any object, so no place in a list is kept across one.
#include "core/attribute.h"
#include "core/endpoint.h"
#include "util/diagnostic.h"
#include "util/map.h"
#include "util/memory.h"
#include "util/pool.h"

// The newest is first.
struct vb_attribute {
    struct vb_attribute *next, **link; // `link` is the pointer that leads here.
    struct vb_attribute *hidden;       // An older one of the same key, which was leaving.
    struct vb_keyval *keyval;
    struct vb_attribute_value value;
    bool leaving; // Its delete callback is running, and can still read it.
};

static struct vb_map newest; // By object and key.
static struct vb_pool keyvals;

static struct vb_object **predefined_holders;
static int predefined_holder_count;

// The callbacks of the three kinds of object differ only in the type of the handle.
static int copy_in_c(const struct vb_keyval *keyval, void *handle, struct vb_attribute_value *value,
                     struct vb_attribute_value *copy, int *keep)
{
    return ((MPI_Comm_copy_attr_function *)keyval->copy)(
        handle, keyval->key, keyval->extra_state, vb_attribute_for_c(value), &copy->pointer, keep);
}

static int delete_in_c(const struct vb_keyval *keyval, void *handle,
                       struct vb_attribute_value *value)
{
    return ((MPI_Comm_delete_attr_function *)keyval->delete)(
        handle, keyval->key, vb_attribute_for_c(value), keyval->extra_state);
}

struct vb_keyval *vb_keyval_new(enum vb_kind serves, vb_callback *copy, vb_callback *delete,
                                void *extra_state)
{
    static const struct vb_keyval_adapter for_c = {copy_in_c, delete_in_c};
    struct vb_keyval *keyval = vb_pool_get(&keyvals, sizeof(struct vb_keyval));
    *keyval = (struct vb_keyval){.serves = serves,
                                 .copy = copy,
                                 .delete = delete,
                                 .extra_state = extra_state,
                                 .adapter = &for_c};
    vb_object_init(&keyval->object, VB_KIND_KEYVAL);
    keyval->key = vb_object_index(&keyval->object);
    return keyval;
}

static void release_keyval(struct vb_keyval *keyval)
{
    if (!vb_object_release(&keyval->object))
        return;
    vb_object_retire(&keyval->object);
    vb_pool_put(&keyvals, keyval);
}

// NULL with vb_failure().
static struct vb_keyval *keyval_of(enum vb_kind serves, int key)
{
    struct vb_keyval *keyval = vb_object_at(key, VB_KIND_KEYVAL);
    if (keyval && keyval->serves == serves)
        return keyval;
    if (keyval)
        return vb_fail(NULL, "the attribute key was created for a %s, not a %s.",
                       vb_kind_name(keyval->serves), vb_kind_name(serves));
    if ((key >= MPI_TAG_UB && key <= MPI_UNIVERSE_SIZE) ||
        (key >= MPI_WIN_BASE && key <= MPI_WIN_MODEL))
        return vb_fail(NULL, "attribute key %d is predefined: it can only be read, from a %s.", key,
                       vb_kind_name(key < MPI_WIN_BASE ? VB_KIND_COMM : VB_KIND_WIN));
    return vb_fail(NULL, "%d is no attribute key: it was never created, or has been freed.", key);
}

// Freeing again a key that attributes still hold does no harm: libraries do it from callbacks.
int vb_keyval_free(enum vb_kind serves, int key)
{
    struct vb_keyval *keyval = keyval_of(serves, key);
    if (!keyval)
        return MPI_ERR_KEYVAL;
    if (!keyval->freed) {
        keyval->freed = true;
        release_keyval(keyval);
    }
    return MPI_SUCCESS;
}

static struct vb_key key_of(const struct vb_object *object, const struct vb_keyval *keyval)
{
    return (struct vb_key){(uintptr_t)object, (uintptr_t)keyval};
}

// The newest that is not leaving, of that key or, with NULL, of any.
static struct vb_attribute *find(const struct vb_object *object, const struct vb_keyval *keyval)
{
    struct vb_attribute *attribute =
        keyval ? vb_map_get(&newest, key_of(object, keyval)) : object->attributes;
    while (attribute && attribute->leaving)
        attribute = keyval ? attribute->hidden : attribute->next;
    return attribute;
}

static void note_predefined_holder(struct vb_object *object)
{
    for (int at = 0; at < predefined_holder_count; at++)
        if (predefined_holders[at] == object)
            return;
    predefined_holders =
        vb_realloc(predefined_holders, predefined_holder_count + 1, sizeof(void *));
    predefined_holders[predefined_holder_count++] = object;
}

static void add(struct vb_object *object, struct vb_keyval *keyval, struct vb_attribute_value value)
{
    if (vb_object_is_predefined(object))
        note_predefined_holder(object);
    vb_object_retain(&keyval->object);
    struct vb_attribute *attribute = VB_NEW(struct vb_attribute);
    *attribute = (struct vb_attribute){.next = object->attributes,
                                       .link = &object->attributes,
                                       .hidden = vb_map_get(&newest, key_of(object, keyval)),
                                       .keyval = keyval,
                                       .value = value};
    if (attribute->next)
        attribute->next->link = &attribute->next;
    object->attributes = attribute;
    vb_map_put(&newest, key_of(object, keyval), attribute);
}

static void discard(struct vb_object *object, struct vb_attribute *attribute)
{
    *attribute->link = attribute->next;
    if (attribute->next)
        attribute->next->link = attribute->link;
    struct vb_key key = key_of(object, attribute->keyval);
    struct vb_attribute *first = vb_map_remove(&newest, key), **link = &first;
    while (*link != attribute)
        link = &(*link)->hidden;
    *link = attribute->hidden;
    if (first)
        vb_map_put(&newest, key, first);
    release_keyval(attribute->keyval);
    free(attribute);
}

static int call_delete(struct vb_object *object, struct vb_attribute *attribute)
{
    const struct vb_keyval *keyval = attribute->keyval;
    if (!keyval->delete)
        return MPI_SUCCESS;
    void *handle = vb_object_handle(object);
    attribute->leaving = true;
    vb_unlock();
    int code = keyval->adapter->delete (keyval, handle, &attribute->value);
    vb_lock();
    attribute->leaving = false;
    return code;
}

static int delete_one(struct vb_object *object, struct vb_attribute *attribute)
{
    int code = call_delete(object, attribute);
    if (code)
        return vb_fail(code, "the delete callback of attribute key %d returned %d.",
                       attribute->keyval->key, code);
    discard(object, attribute);
    return MPI_SUCCESS;
}

int vb_attribute_set(struct vb_object *object, int key, struct vb_attribute_value value)
{
    struct vb_keyval *keyval = keyval_of(object->kind, key);
    if (!keyval)
        return MPI_ERR_KEYVAL;
    vb_object_retain(&keyval->object);
    int error = MPI_SUCCESS;
    for (struct vb_attribute *old; !error && (old = find(object, keyval));)
        error = delete_one(object, old);
    if (!error)
        add(object, keyval, value);
    release_keyval(keyval);
    return error;
}

int vb_attribute_delete(struct vb_object *object, int key)
{
    struct vb_keyval *keyval = keyval_of(object->kind, key);
    if (!keyval)
        return MPI_ERR_KEYVAL;
    struct vb_attribute *attribute = find(object, keyval);
    return attribute ? delete_one(object, attribute) : MPI_SUCCESS;
}

int vb_attribute_get(struct vb_object *object, int key, struct vb_attribute_value **value)
{
    struct vb_keyval *keyval = keyval_of(object->kind, key);
    if (!keyval)
        return MPI_ERR_KEYVAL;
    struct vb_attribute *attribute = vb_map_get(&newest, key_of(object, keyval));
    *value = attribute ? &attribute->value : NULL;
    return MPI_SUCCESS;
}

void *vb_attribute_for_c(struct vb_attribute_value *value)
{
    return value->form == VB_ATTRIBUTE_POINTER ? value->pointer : &value->address;
}

static int copy_one(struct vb_object *from, struct vb_keyval *keyval, struct vb_object *to)
{
    struct vb_attribute *attribute = find(from, keyval);
    if (!attribute || !keyval->copy)
        return MPI_SUCCESS;
    if (keyval->copy == (vb_callback *)MPI_COMM_DUP_FN) {
        add(to, keyval, attribute->value);
        return MPI_SUCCESS;
    }
    struct vb_attribute_value copy = {VB_ATTRIBUTE_POINTER, {NULL}};
    void *handle = vb_object_handle(from);
    int keep = 0;
    vb_unlock();
    int code = keyval->adapter->copy(keyval, handle, &attribute->value, &copy, &keep);
    vb_lock();
    if (code)
        return vb_fail(code, "the copy callback of attribute key %d returned %d.", keyval->key,
                       code);
    if (keep)
        add(to, keyval, copy);
    return MPI_SUCCESS;
}

void vb_attributes_abandon(struct vb_object *object)
{
    char *cause = vb_format("%s", vb_failure());
    for (struct vb_attribute *attribute; (attribute = find(object, NULL));) {
        call_delete(object, attribute);
        discard(object, attribute);
    }
    vb_failure_set("%s", cause);
    free(cause);
}

int vb_attributes_copy(struct vb_object *from, struct vb_object *to)
{
    struct vb_keyval **keys = NULL;
    int count = 0, error = MPI_SUCCESS;
    for (struct vb_attribute *attribute = from->attributes; attribute;
         attribute = attribute->next) {
        if (attribute->leaving)
            continue;
        if ((count & (count - 1)) == 0)
            keys = vb_realloc(keys, 2 * count + 1, sizeof(void *));
        keys[count++] = attribute->keyval;
        vb_object_retain(&attribute->keyval->object);
    }
    while (count-- > 0) { // The oldest first, so that the copy has the same order.
        if (!error)
            error = copy_one(from, keys[count], to);
        release_keyval(keys[count]);
    }
    free(keys);
    if (error)
        vb_attributes_abandon(to);
    return error;
}

int vb_attributes_clear(struct vb_object *object)
{
    int error = MPI_SUCCESS;
    for (struct vb_attribute *attribute; !error && (attribute = find(object, NULL));)
        error = delete_one(object, attribute);
    return error;
}

int vb_attributes_clear_predefined(void)
{
    int error = MPI_SUCCESS;
    for (int at = 0; !error && at < predefined_holder_count; at++)
        error = vb_attributes_clear(predefined_holders[at]);
    return error;
}
