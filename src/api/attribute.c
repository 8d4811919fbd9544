#include "api/attribute.h"
#include "api/error.h"
#include "boot/boot.h"
#include "core/comm.h"
#include <string.h>

int vb_keyval_destroy(enum vb_kind serves, int *key)
{
    int error = vb_keyval_free(serves, *key);
    if (!error)
        *key = MPI_KEYVAL_INVALID;
    return error;
}

// NULL if the launcher gave no value.
static struct vb_attribute_value *predefined(int key)
{
    static struct vb_attribute_value values[MPI_UNIVERSE_SIZE - MPI_TAG_UB + 1];
    struct vb_attribute_value *value = &values[key - MPI_TAG_UB];
    value->form = VB_ATTRIBUTE_INTEGER;
    switch (key) {
    case MPI_TAG_UB:
        value->integer = VB_TAG_UB;
        return value;
    case MPI_IO:
        value->integer = MPI_ANY_SOURCE;
        return value;
    case MPI_HOST:
        value->integer = MPI_PROC_NULL;
        return value;
    case MPI_LASTUSEDCODE:
        value->integer = vb_last_used_code;
        return value;
    case MPI_APPNUM:
        value->integer = vb_boot.app_number;
        return value->integer >= 0 ? value : NULL;
    case MPI_UNIVERSE_SIZE:
        value->integer = vb_boot.universe_size;
        return value->integer > 0 ? value : NULL;
    default: // MPI_WTIME_IS_GLOBAL
        return value;
    }
}

int vb_attribute_find(void *object, int key, struct vb_attribute_value **value)
{
    struct vb_object *header = object;
    if (header->kind != VB_KIND_COMM || key < MPI_TAG_UB || key > MPI_UNIVERSE_SIZE)
        return vb_attribute_get(header, key, value);
    *value = predefined(key);
    return MPI_SUCCESS;
}

int vb_attribute_read(void *object, int key, void *result, int *flag)
{
    struct vb_attribute_value *value = NULL;
    int error = vb_attribute_find(object, key, &value);
    *flag = value != NULL;
    if (value) {
        void *pointer = vb_attribute_for_c(value);
        memcpy(result, (void *)&pointer, sizeof pointer);
    }
    return error;
}

int vb_attribute_write(void *object, int key, void *value)
{
    return vb_attribute_set(object, key,
                            (struct vb_attribute_value){VB_ATTRIBUTE_POINTER, {value}});
}
