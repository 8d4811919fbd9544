#include "io/representation.h"
#include "boot/common.h"
#include "core/endpoint.h"
#include "dt/construct.h"
#include "dt/external.h"
#include "util/diagnostic.h"
#include "util/map.h"
#include "util/memory.h"
#include <inttypes.h>

static struct vb_representation predefined[] = {
    {.name = "native"}, {.name = "internal"}, {.name = "external32", .kind = VB_EXTERNAL32}};
static struct vb_map registered;

// Where the name is or would be. Names with one hash take successive keys.
static struct vb_key key_of(const char *name)
{
    struct vb_key key = vb_key(vb_hash_text(name));
    for (const struct vb_representation *other;
         (other = vb_map_get(&registered, key)) && strcmp(other->name, name) != 0;)
        key.high++;
    return key;
}

struct vb_representation *vb_representation_find(const char *name)
{
    for (size_t at = 0; at < VB_LENGTH(predefined); at++)
        if (strcasecmp(predefined[at].name, name) == 0)
            return &predefined[at];
    struct vb_representation *found = vb_map_get(&registered, key_of(name));
    if (found)
        return found;
    return vb_fail(NULL,
                   "there is no data representation \"%s\". Use \"native\", \"internal\", "
                   "\"external32\" or one given to MPI_Register_datarep.",
                   name);
}

int vb_representation_register(const char *name, const struct vb_representation_adapter *adapter,
                               vb_any_function *read, vb_any_function *write,
                               vb_any_function *extent, void *extra_state)
{
    if (!*name || strlen(name) >= MPI_MAX_DATAREP_STRING)
        return vb_fail(MPI_ERR_ARG, "a data representation's name has 1 to %d characters.",
                       MPI_MAX_DATAREP_STRING - 1);
    if (vb_representation_find(name))
        return vb_fail(MPI_ERR_DUP_DATAREP, "the data representation \"%s\" exists already.", name);
    vb_failure_clear();
    struct vb_representation *new = VB_NEW(struct vb_representation);
    *new = (struct vb_representation){.kind = VB_USERS,
                                      .adapter = adapter,
                                      .read = read,
                                      .write = write,
                                      .extent = extent,
                                      .extra_state = extra_state};
    memcpy(new->name, name, strlen(name));
    vb_map_put(&registered, key_of(name), new);
    return MPI_SUCCESS;
}

// Of a basic element that vb_represent() has met.
static int64_t stored_size(const struct vb_representation *representation, uint8_t element)
{
    return representation->kind == VB_EXTERNAL32 ? vb_elements[element].external_size
                                                 : representation->sizes[element];
}

static int learn_size(struct vb_representation *representation, uint8_t element)
{
    if (stored_size(representation, element))
        return MPI_SUCCESS;
    MPI_Aint extent = 0;
    vb_unlock();
    int code = representation->adapter->extent(representation->extent, &vb_element_types[element],
                                               &extent, representation->extra_state);
    vb_lock();
    if (code == MPI_SUCCESS && extent == MPI_UNDEFINED)
        return vb_fail(MPI_ERR_VALUE_TOO_LARGE,
                       "the extent function of \"%s\" cannot express that of %s.",
                       representation->name, vb_elements[element].name);
    if (code != MPI_SUCCESS || extent <= 0)
        return vb_fail(MPI_ERR_CONVERSION,
                       "for %s, the extent function of \"%s\" returned %d and extent %" PRIdPTR ".",
                       vb_elements[element].name, representation->name, code, extent);
    representation->sizes[element] = extent;
    return MPI_SUCCESS;
}

static int represent_element(struct vb_representation *representation, uint8_t id,
                             struct vb_type **stored)
{
    const struct vb_element *element = &vb_elements[id];
    bool pair = element->group == VB_GROUP_PAIR;
    uint8_t value = pair ? element->value : id;
    int error = learn_size(representation, value);
    if (error || (pair && (error = learn_size(representation, element->index))))
        return error;
    int64_t size = stored_size(representation, value) +
                   (pair ? stored_size(representation, element->index) : 0);
    return VB_TYPE_CREATE(stored, MPI_COMBINER_CONTIGUOUS, true, vb_type_byte, size);
}

// Repeats the type's construction with each element replaced by bytes. So, as the standard asks,
// displacements in extents are scaled and those in bytes are not. `made` holds the references.
static int represent(struct vb_representation *representation, struct vb_type *type,
                     struct vb_map *made, struct vb_type **stored)
{
    *stored = !type->derived && !type->size ? type : vb_map_get(made, vb_key((uintptr_t)type));
    if (*stored)
        return MPI_SUCCESS;
    int error = MPI_SUCCESS;
    if (type->derived) {
        struct vb_arguments arguments = type->derived->arguments;
        struct vb_type **old = arguments.types;
        arguments.types = vb_alloc_zeroed(arguments.type_count + 1, sizeof(struct vb_type *));
        for (int64_t i = 0; i < arguments.type_count && !error; i++)
            error = represent(representation, old[i], made, &arguments.types[i]);
        if (!error)
            error = vb_type_create(&arguments, stored);
        free(arguments.types);
    } else {
        error = represent_element(representation, type->element, stored);
    }
    if (!error)
        vb_map_put(made, vb_key((uintptr_t)type), *stored);
    return error;
}

int vb_represent(struct vb_representation *representation, struct vb_type *type,
                 struct vb_type **stored)
{
    struct vb_map made = {0};
    *stored = type;
    int error = representation->kind == VB_NATIVE ? MPI_SUCCESS
                                                  : represent(representation, type, &made, stored);
    if (error)
        *stored = NULL;
    else
        vb_type_retain(*stored);
    size_t position = 0;
    for (struct vb_type *each; (each = vb_map_next(&made, &position));)
        vb_type_release(each);
    vb_map_clear(&made);
    return error;
}

int vb_io_data_measure(struct vb_representation *representation, struct vb_io_data *data)
{
    struct vb_type *stored;
    int error = vb_represent(representation, data->type, &stored);
    if (error)
        return error;
    data->stored_size = stored->size;
    error = vb_type_check_count(stored, data->count);
    vb_type_release(stored);
    return error;
}

struct prefix {
    const struct vb_representation *representation;
    int64_t stored_left, bytes;
};

static bool extend_prefix(void *context, VB_UNUSED char *run, int64_t bytes, uint8_t element)
{
    struct prefix *prefix = context;
    int64_t size = vb_element_types[element].size;
    int64_t stored = stored_size(prefix->representation, element);
    int64_t count = vb_min(bytes / size, prefix->stored_left / stored);
    prefix->stored_left -= count * stored;
    prefix->bytes += count * size;
    return count * size == bytes;
}

int64_t vb_io_data_loaded_size(const struct vb_representation *representation,
                               const struct vb_io_data *data, int64_t stored_bytes)
{
    if (stored_bytes == 0 || representation->kind == VB_NATIVE)
        return stored_bytes;
    struct prefix prefix = {representation, stored_bytes % data->stored_size,
                            stored_bytes / data->stored_size * data->type->size};
    vb_type_visit(data->type, NULL, data->type->size, extend_prefix, &prefix);
    return prefix.bytes;
}

static int call_user(struct vb_representation *representation, vb_any_function *function,
                     const struct vb_io_data *data, char *stored, int64_t bytes, bool storing)
{
    int64_t count = vb_type_elements_in(data->type, bytes);
    if (count > representation->adapter->max_count)
        return vb_fail(MPI_ERR_VALUE_TOO_LARGE,
                       "%" PRId64 " elements are too many for the functions of \"%s\". Register "
                       "it with MPI_Register_datarep_c.",
                       count, representation->name);
    void *allocated = NULL, *buffer = data->buffer;
    if (vb_buffer_memory(buffer, data->type))
        buffer = vb_copy_to_host(buffer, data->count, data->type, &allocated);
    vb_unlock();
    int code = representation->adapter->convert(function, buffer, data->type, count, stored,
                                                representation->extra_state);
    vb_lock();
    if (allocated && !storing)
        vb_copy(data->buffer, data->count, data->type, buffer, data->count, data->type);
    free(allocated);
    if (code != MPI_SUCCESS)
        return vb_fail(MPI_ERR_CONVERSION, "a conversion function of \"%s\" returned %d.",
                       representation->name, code);
    return MPI_SUCCESS;
}

int vb_io_data_convert(struct vb_representation *representation, const struct vb_io_data *data,
                       char *stored, int64_t bytes, bool storing)
{
    vb_any_function *function = storing ? representation->write : representation->read;
    if (bytes == 0)
        return MPI_SUCCESS;
    if (function)
        return call_user(representation, function, data, stored, bytes, storing);
    struct vb_cursor cursor;
    vb_cursor_init(&cursor, data->buffer, data->count, data->type);
    if (representation->kind == VB_EXTERNAL32)
        vb_external_convert(data->buffer, data->count, data->type, bytes, stored, storing);
    else if (data->stored_size != data->type->size)
        return vb_fail(MPI_ERR_CONVERSION,
                       "\"%s\" changes the sizes of elements, but has no conversion function.",
                       representation->name);
    else if (storing)
        vb_cursor_pack(&cursor, stored, bytes);
    else
        vb_cursor_unpack(&cursor, stored, bytes);
    return MPI_SUCCESS;
}
