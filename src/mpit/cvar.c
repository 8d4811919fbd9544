// Control variables: the settings, under the names of their environment variables.
#include "boot/boot.h"
#include "generated/tools.h"
#include "mpit/interface.h"
#include "util/diagnostic.h"
#include "util/list.h"
#include "util/memory.h"
#include "util/setting.h"
#include <limits.h>
#include <stdio.h>
#include <string.h>

struct cvar_handle {
    struct vb_list link;
    struct vb_setting *setting;
    int count;
};

static struct vb_list handles = VB_LIST_INIT(handles);

static const char *name_at(size_t index)
{
    static char **names;
    if (!names) {
        names = vb_alloc_zeroed(vb_setting_count(), sizeof *names);
        for (size_t at = 0; at < vb_setting_count(); at++)
            names[at] = vb_format(VB_SETTING_PREFIX "%s", vb_setting_at(at)->name);
    }
    return names[index];
}

const struct vb_mpit_list vb_mpit_cvars = {vb_setting_count, name_at};

static MPI_Datatype datatype_of(const struct vb_setting *setting)
{
    if (setting->type == VB_TEXT)
        return MPI_CHAR;
    return setting->type == VB_BOOLEAN || setting->type == VB_CHOICE ? MPI_INT : MPI_COUNT;
}

static MPI_T_enum enumeration_at(size_t index)
{
    static const char boolean[] = "boolean";
    static const char *const truth[] = {"false", "true", NULL};
    const struct vb_setting *setting = vb_setting_at(index);
    if (setting->type == VB_CHOICE)
        return vb_mpit_enum(name_at(index), setting->choices);
    return setting->type == VB_BOOLEAN ? vb_mpit_enum(boolean, truth) : MPI_T_ENUM_NULL;
}

int vb_api_t_cvar_get_info(int index, char *name, int *name_length, int *verbosity,
                           MPI_Datatype *datatype, MPI_T_enum *enumeration, char *description,
                           int *description_length, int *bind, int *scope)
{
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_cvars, index), MPI_T_ERR_INVALID_INDEX);
    const struct vb_setting *setting = vb_setting_at(index);
    char *help =
        vb_format("%s%s%s", setting->help, setting->type == VB_DURATION ? " In nanoseconds." : "",
                  setting->live ? "" : " Writable until MPI is initialised.");
    vb_mpit_give_text(name, name_length, name_at(index));
    vb_mpit_give_text(description, description_length, help);
    free(help);
    VB_MPIT_GIVE(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
    VB_MPIT_GIVE(datatype, datatype_of(setting));
    VB_MPIT_GIVE(enumeration, enumeration_at(index));
    VB_MPIT_GIVE(bind, MPI_T_BIND_NO_OBJECT);
    VB_MPIT_GIVE(scope, MPI_T_SCOPE_ALL_EQ);
    return MPI_SUCCESS;
}

int vb_api_t_cvar_handle_alloc(int index, void *object VB_UNUSED, MPI_T_cvar_handle *made,
                               int *count)
{
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_cvars, index), MPI_T_ERR_INVALID_INDEX);
    VB_MPIT_REQUIRE(made && count, MPI_T_ERR_INVALID);
    struct cvar_handle *handle = VB_NEW(struct cvar_handle);
    handle->setting = vb_setting_at(index);
    handle->count = 1;
    if (handle->setting->type == VB_TEXT) {
        size_t length = strlen(*(const char **)handle->setting->variable);
        handle->count = (int)vb_max(PATH_MAX, (int64_t)length + 1);
    }
    vb_list_append(&handles, &handle->link);
    vb_mpit_handle_add(VB_MPIT_CVAR, handle);
    *made = (MPI_T_cvar_handle)handle;
    *count = handle->count;
    return MPI_SUCCESS;
}

static void free_handle(struct cvar_handle *handle)
{
    vb_mpit_handle_remove(VB_MPIT_CVAR, handle);
    vb_list_remove(&handle->link);
    free(handle);
}

int vb_api_t_cvar_handle_free(MPI_T_cvar_handle *freed)
{
    VB_MPIT_REQUIRE(freed, MPI_T_ERR_INVALID);
    struct cvar_handle *handle = vb_mpit_object_of(VB_MPIT_CVAR, *freed);
    VB_MPIT_REQUIRE(handle, MPI_T_ERR_INVALID_HANDLE);
    free_handle(handle);
    *freed = MPI_T_CVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

void vb_mpit_close_cvars(void)
{
    VB_LIST_EACH (link, &handles)
        free_handle(VB_CONTAINER(link, struct cvar_handle, link));
}

int vb_api_t_cvar_read(MPI_T_cvar_handle given, void *buffer)
{
    const struct cvar_handle *handle = vb_mpit_object_of(VB_MPIT_CVAR, given);
    VB_MPIT_REQUIRE(handle, MPI_T_ERR_INVALID_HANDLE);
    VB_MPIT_REQUIRE(buffer, MPI_T_ERR_INVALID);
    const struct vb_setting *setting = handle->setting;
    if (setting->type == VB_TEXT)
        snprintf(buffer, handle->count, "%s", *(const char **)setting->variable);
    else if (datatype_of(setting) == MPI_INT)
        *(int *)buffer = (int)*(const int64_t *)setting->variable;
    else
        *(MPI_Count *)buffer = *(const int64_t *)setting->variable;
    return MPI_SUCCESS;
}

static bool store(const struct cvar_handle *handle, const void *buffer)
{
    struct vb_setting *setting = handle->setting;
    if (datatype_of(setting) == MPI_INT)
        return vb_setting_store(setting, *(const int *)buffer);
    if (datatype_of(setting) == MPI_COUNT)
        return vb_setting_store(setting, *(const MPI_Count *)buffer);
    if (strnlen(buffer, handle->count) == (size_t)handle->count)
        return vb_fail(false, VB_SETTING_PREFIX "%s takes at most %d characters.", setting->name,
                       handle->count - 1);
    return vb_setting_parse(setting, buffer);
}

int vb_api_t_cvar_write(MPI_T_cvar_handle given, const void *buffer)
{
    const struct cvar_handle *handle = vb_mpit_object_of(VB_MPIT_CVAR, given);
    VB_MPIT_REQUIRE(handle, MPI_T_ERR_INVALID_HANDLE);
    VB_MPIT_REQUIRE(buffer, MPI_T_ERR_INVALID);
    // The transports stay up until exit, so MPI_Finalize does not reopen the question.
    bool started = vb_boot.size > 0;
    VB_MPIT_REQUIRE(handle->setting->live || !started, MPI_T_ERR_CVAR_SET_NEVER);
    if (store(handle, buffer))
        return MPI_SUCCESS;
    vb_warn("MPI_T_cvar_write: %s", vb_failure()); // MPI_T's codes carry no text.
    return MPI_T_ERR_INVALID;
}
