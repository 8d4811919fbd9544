// Requests whose operation works on copies of the user's arrays. The copies belong to the request,
// so they are kept up to date whichever language starts, completes or frees it. Such a request gets
// a kind of its own, which wraps the one that it had: other requests pay nothing.
#include "core/request.h"
#include "dt/cursor.h"
#include "generated/bindings.h"
#include "util/memory.h"

struct section_copy {
    struct section_copy *next;
    void *array, *data, *memory;
    struct vb_type *array_type, *data_type;
    bool is_written;
};

struct wrapper {
    struct vb_request_kind kind;
    const struct vb_request_kind *wrapped;
    struct section_copy *copies;
    bool has_results; // Or will have, once the operation ends, and they are not in the arrays yet.
};

static struct wrapper *wrapper_of(const struct vb_request *request)
{
    return (struct wrapper *)request->kind;
}

static void write_back(const struct section_copy *copy)
{
    if (copy->is_written)
        vb_copy(copy->array, 1, copy->array_type, copy->data, 1, copy->data_type);
}

static void deliver(struct wrapper *wrapper)
{
    for (const struct section_copy *copy = wrapper->copies; copy && wrapper->has_results;
         copy = copy->next)
        write_back(copy);
    wrapper->has_results = false;
}

static int start(struct vb_request *request)
{
    struct wrapper *wrapper = wrapper_of(request);
    for (const struct section_copy *copy = wrapper->copies; copy; copy = copy->next)
        vb_copy(copy->data, 1, copy->data_type, copy->array, 1, copy->array_type);
    int error = wrapper->wrapped->start(request);
    wrapper->has_results = !error;
    return error;
}

static void query(struct vb_request *request)
{
    struct wrapper *wrapper = wrapper_of(request);
    if (wrapper->wrapped->query)
        wrapper->wrapped->query(request);
    deliver(wrapper);
}

static void destroy(struct vb_request *request)
{
    struct wrapper *wrapper = wrapper_of(request);
    deliver(wrapper);
    request->kind = wrapper->wrapped;
    request->kind->destroy(request);
    for (struct section_copy *copy = wrapper->copies, *next; copy; copy = next) {
        next = copy->next;
        vb_type_release(copy->array_type);
        vb_type_release(copy->data_type);
        free(copy->memory);
        free(copy);
    }
    free(wrapper);
}

static void wrap(struct vb_request *request)
{
    struct wrapper *wrapper = VB_NEW(struct wrapper);
    *wrapper = (struct wrapper){.kind = *request->kind,
                                .wrapped = request->kind,
                                .has_results = request->state != VB_REQUEST_INACTIVE};
    wrapper->kind.destroy = destroy;
    wrapper->kind.query = query;
    if (wrapper->kind.start)
        wrapper->kind.start = start;
    request->kind = &wrapper->kind;
}

int vb_api_request_stage(struct vb_request *request, void *array, struct vb_type *array_type,
                         void *data, struct vb_type *data_type, int is_written, void *memory)
{
    struct section_copy copy = {NULL, array, data, memory, array_type, data_type, is_written};
    if (request == &vb_request_finished) { // It stands for many operations.
        write_back(&copy);
        free(memory);
        return MPI_SUCCESS;
    }
    if (request->kind->destroy != destroy)
        wrap(request);
    vb_type_retain(array_type);
    vb_type_retain(data_type);
    copy.next = wrapper_of(request)->copies;
    wrapper_of(request)->copies = vb_duplicate(&copy, sizeof copy);
    return MPI_SUCCESS;
}
