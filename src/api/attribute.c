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

// Users and the foreign ABIs read the value with no lock, so it is written only when it changes.
static int refresh(struct vb_attribute_value *value, int integer)
{
    if (__atomic_load_n(&value->integer, __ATOMIC_ACQUIRE) != integer)
        __atomic_store_n(&value->integer, integer, __ATOMIC_RELEASE);
    return integer;
}

// NULL if the launcher gave no value.
static struct vb_attribute_value *predefined(int key)
{
#define ROW(key, first) [(key)-MPI_TAG_UB] = { VB_ATTRIBUTE_INTEGER, .integer = (first) }
    static struct vb_attribute_value values[] = {
        ROW(MPI_TAG_UB, VB_TAG_UB),   ROW(MPI_IO, MPI_ANY_SOURCE),
        ROW(MPI_HOST, MPI_PROC_NULL), ROW(MPI_WTIME_IS_GLOBAL, 0),
        ROW(MPI_APPNUM, 0),           ROW(MPI_LASTUSEDCODE, MPI_ERR_LASTCODE),
        ROW(MPI_UNIVERSE_SIZE, 0),
    };
    struct vb_attribute_value *value = &values[key - MPI_TAG_UB];
    switch (key) {
    case MPI_LASTUSEDCODE:
        refresh(value, vb_last_used_code);
        return value;
    case MPI_APPNUM:
        return refresh(value, vb_boot.app_number) >= 0 ? value : NULL;
    case MPI_UNIVERSE_SIZE:
        return refresh(value, vb_boot.universe_size) > 0 ? value : NULL;
    default:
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
