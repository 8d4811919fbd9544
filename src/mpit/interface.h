// What the parts of the MPI_T interface share. Its functions return MPI_T's own codes, and raise
// no errors.
#pragma once

#include "util/compiler.h"
#include <mpi.h>

VB_EXTERN int vb_mpit_openings; // Calls of MPI_T_init_thread that no MPI_T_finalize has ended.

static inline bool vb_mpit_is_open(void)
{
    return vb_mpit_openings > 0;
}

#define VB_MPIT_REQUIRE(condition, code)                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return code;                                                                           \
    } while (0)

// The caller may pass NULL for any result of a query that it does not want.
#define VB_MPIT_GIVE(place, value)                                                                 \
    do {                                                                                           \
        if (place)                                                                                 \
            *(place) = (value);                                                                    \
    } while (0)

// By the standard's convention for returning strings.
void vb_mpit_give_text(char *buffer, int *length, const char *text);

// Handles are looked up before they are followed, so a stale or foreign one is refused.
enum vb_mpit_handle {
    VB_MPIT_ENUM,
    VB_MPIT_CVAR,
    VB_MPIT_SESSION,
    VB_MPIT_PVAR,
    VB_MPIT_REGISTRATION,
};

void vb_mpit_handle_add(enum vb_mpit_handle kind, void *object);
void vb_mpit_handle_remove(enum vb_mpit_handle kind, void *object);
void *vb_mpit_object_of(enum vb_mpit_handle kind, void *handle);

// Gives value i the name items[i]. `items` ends with NULL. Both arguments must last until exit.
MPI_T_enum vb_mpit_enum(const char *name, const char *const *items);

// The three lists that categories sort, and that of the categories. Names last until exit.
struct vb_mpit_list {
    size_t (*count)(void);
    const char *(*name)(size_t index);
};

VB_EXTERN const struct vb_mpit_list vb_mpit_cvars, vb_mpit_pvars, vb_mpit_events,
    vb_mpit_categories;

static inline bool vb_mpit_has_index(const struct vb_mpit_list *list, int index)
{
    return index >= 0 && (size_t)index < list->count();
}

int vb_mpit_count(const struct vb_mpit_list *list, int *count);
int vb_mpit_find(const struct vb_mpit_list *list, const char *name, int *index);
int vb_mpit_members(int category, const struct vb_mpit_list *list, int capacity, int *indices);

// The last MPI_T_finalize frees what the tool left behind.
void vb_mpit_close_cvars(void);
void vb_mpit_close_pvars(void);
void vb_mpit_close_events(void);
