#include "mpit/interface.h"
#include "generated/tools.h"
#include "util/map.h"
#include "util/memory.h"
#include <string.h>

struct enumeration {
    const char *name;
    const char *const *items;
    int count;
};

int vb_mpit_openings;

static struct vb_map handles;
static struct vb_map enumerations; // By the address of the name.

void vb_mpit_give_text(char *buffer, int *length, const char *text)
{
    if (!length)
        return;
    int needed = (int)strlen(text) + 1;
    if (buffer && *length > 0) {
        needed = (int)vb_min(needed, *length);
        memcpy(buffer, text, needed - 1);
        buffer[needed - 1] = '\0';
    }
    *length = needed;
}

static struct vb_key key_of(enum vb_mpit_handle kind, void *object)
{
    return (struct vb_key){kind, (uintptr_t)object};
}

void vb_mpit_handle_add(enum vb_mpit_handle kind, void *object)
{
    vb_map_put(&handles, key_of(kind, object), object);
}

void vb_mpit_handle_remove(enum vb_mpit_handle kind, void *object)
{
    vb_map_remove(&handles, key_of(kind, object));
}

void *vb_mpit_object_of(enum vb_mpit_handle kind, void *handle)
{
    return vb_map_get(&handles, key_of(kind, handle));
}

int vb_mpit_count(const struct vb_mpit_list *list, int *count)
{
    VB_MPIT_REQUIRE(count, MPI_T_ERR_INVALID);
    *count = (int)list->count();
    return MPI_SUCCESS;
}

int vb_mpit_find(const struct vb_mpit_list *list, const char *name, int *index)
{
    VB_MPIT_REQUIRE(name && index, MPI_T_ERR_INVALID);
    for (size_t at = 0; at < list->count(); at++) {
        if (strcmp(list->name(at), name) == 0) {
            *index = (int)at;
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID_NAME;
}

MPI_T_enum vb_mpit_enum(const char *name, const char *const *items)
{
    struct enumeration *enumeration = vb_map_get(&enumerations, vb_key((uintptr_t)name));
    if (!enumeration) {
        enumeration = VB_NEW(struct enumeration);
        *enumeration = (struct enumeration){name, items, 0};
        while (items[enumeration->count])
            enumeration->count++;
        vb_map_put(&enumerations, vb_key((uintptr_t)name), enumeration);
        vb_mpit_handle_add(VB_MPIT_ENUM, enumeration);
    }
    return (MPI_T_enum)enumeration;
}

int vb_api_t_enum_get_info(MPI_T_enum handle, int *count, char *name, int *name_length)
{
    const struct enumeration *enumeration = vb_mpit_object_of(VB_MPIT_ENUM, handle);
    VB_MPIT_REQUIRE(enumeration, MPI_T_ERR_INVALID_HANDLE);
    VB_MPIT_GIVE(count, enumeration->count);
    vb_mpit_give_text(name, name_length, enumeration->name);
    return MPI_SUCCESS;
}

int vb_api_t_enum_get_item(MPI_T_enum handle, int index, int *value, char *name, int *name_length)
{
    const struct enumeration *enumeration = vb_mpit_object_of(VB_MPIT_ENUM, handle);
    VB_MPIT_REQUIRE(enumeration, MPI_T_ERR_INVALID_HANDLE);
    VB_MPIT_REQUIRE(index >= 0 && index < enumeration->count, MPI_T_ERR_INVALID_INDEX);
    VB_MPIT_GIVE(value, index);
    vb_mpit_give_text(name, name_length, enumeration->items[index]);
    return MPI_SUCCESS;
}
