// Info objects.
#include "core/info.h"
#include "api/text.h"
#include "generated/info.h"

int vb_api_info_create_env(int argc VB_UNUSED, char **argv VB_UNUSED, struct vb_info **info)
{
    *info = vb_info_new();
    vb_info_describe_process(*info);
    return MPI_SUCCESS;
}

int vb_api_info_free(struct vb_info **info)
{
    if (vb_object_is_predefined(&(*info)->object))
        return vb_fail(MPI_ERR_INFO, "MPI_INFO_ENV is predefined, and cannot be freed.");
    vb_info_release(*info);
    *info = NULL;
    return MPI_SUCCESS;
}

static int check_key(const char *key)
{
    if (!*key || strlen(key) >= MPI_MAX_INFO_KEY)
        return vb_fail(MPI_ERR_INFO_KEY, "the key has %zu characters, but must have 1 to %d.",
                       strlen(key), MPI_MAX_INFO_KEY - 1);
    return MPI_SUCCESS;
}

int vb_api_info_set(struct vb_info *info, const char *key, const char *value)
{
    if (check_key(key))
        return MPI_ERR_INFO_KEY;
    if (strlen(value) > MPI_MAX_INFO_VAL)
        return vb_fail(MPI_ERR_INFO_VALUE,
                       "the value has %zu characters, but at most %d are allowed.", strlen(value),
                       MPI_MAX_INFO_VAL);
    vb_info_set(info, key, value);
    return MPI_SUCCESS;
}

int vb_api_info_delete(struct vb_info *info, const char *key)
{
    if (check_key(key))
        return MPI_ERR_INFO_KEY;
    if (!vb_info_delete(info, key))
        return vb_fail(MPI_ERR_INFO_NOKEY, "the info object has no key \"%s\".", key);
    return MPI_SUCCESS;
}

// NULL if the key is bad or not set.
static const char *look_up(const struct vb_info *info, const char *key, int *flag, int *error)
{
    *error = check_key(key);
    const char *value = *error ? NULL : vb_info_get(info, key);
    *flag = value != NULL;
    return value;
}

int vb_api_info_get(struct vb_info *info, const char *key, int valuelen, char *value, int *flag)
{
    int error;
    const char *found = look_up(info, key, flag, &error);
    if (found)
        snprintf(value, (size_t)valuelen + 1, "%s", found);
    return error;
}

int vb_api_info_get_string(struct vb_info *info, const char *key, int *buflen, char *value,
                           int *flag)
{
    int error;
    const char *found = look_up(info, key, flag, &error);
    return found ? vb_give_text(found, value, buflen) : error;
}

int vb_api_info_get_valuelen(struct vb_info *info, const char *key, int *valuelen, int *flag)
{
    int error;
    const char *found = look_up(info, key, flag, &error);
    if (found)
        *valuelen = (int)strlen(found);
    return error;
}

int vb_api_info_get_nthkey(struct vb_info *info, int n, char *key)
{
    if (n < 0 || n >= info->count)
        return vb_fail(MPI_ERR_ARG, "n is %d, but the info object has %d keys.", n, info->count);
    snprintf(key, MPI_MAX_INFO_KEY, "%s", vb_info_key(info, n));
    return MPI_SUCCESS;
}
