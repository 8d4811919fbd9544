// Tools' registrations for events, and delivery to them. Callbacks run one at a time, without the
// lock, at the end of an MPI call. That asks nothing of them, so any level of safety will do.
#include "core/endpoint.h"
#include "core/info.h"
#include "generated/tools.h"
#include "mpit/interface.h"
#include "mpit/mpit.h"
#include "util/clock.h"
#include "util/event.h"
#include "util/list.h"
#include "util/memory.h"
#include <string.h>

// The standard has the least demanding of a registration's callbacks called.
static const MPI_T_cb_safety safeties[] = {MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED,
                                           MPI_T_CB_REQUIRE_THREAD_SAFE,
                                           MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};

struct callback {
    MPI_T_event_cb_function *function;
    void *user_data;
};

struct registration {
    struct vb_list link;
    struct vb_event *event;
    int64_t since; // Events from before it was made are not its own.
    struct callback callbacks[VB_LENGTH(safeties)];
    MPI_T_event_dropped_cb_function *on_dropped;

    bool freed; // It stays in the list until no delivery is under way.
    struct registration *next_freed;
    MPI_T_event_free_cb_function *on_freed;
    void *freed_data;
};

static struct vb_list registrations = VB_LIST_INIT(registrations);
static struct registration *first_freed;
static bool delivering;
static struct vb_event_record current; // The one instance, good while `delivering`.

static struct callback callback_of(const struct registration *registration)
{
    for (size_t level = 0; level < VB_LENGTH(safeties); level++)
        if (registration->callbacks[level].function)
            return registration->callbacks[level];
    return (struct callback){0};
}

static void deliver_current(void)
{
    VB_LIST_EACH (link, &registrations) {
        struct registration *to = VB_CONTAINER(link, struct registration, link);
        struct callback callback = callback_of(to);
        if (to->event != current.event || to->freed || to->since > current.time ||
            !callback.function)
            continue;
        vb_unlock();
        callback.function((MPI_T_event_instance)&current, (MPI_T_event_registration)to,
                          MPI_T_CB_REQUIRE_NONE, callback.user_data);
        vb_lock();
    }
}

static void report_dropped(struct vb_event *event)
{
    MPI_Count count = (MPI_Count)event->dropped;
    event->dropped = 0;
    VB_LIST_EACH (link, &registrations) {
        struct registration *to = VB_CONTAINER(link, struct registration, link);
        MPI_T_event_dropped_cb_function *on_dropped = to->on_dropped;
        if (to->event != event || to->freed || !on_dropped)
            continue;
        void *user_data = callback_of(to).user_data;
        vb_unlock();
        on_dropped(count, (MPI_T_event_registration)to, 0, MPI_T_CB_REQUIRE_NONE, user_data);
        vb_lock();
    }
}

static void dispose_of_freed(void)
{
    while (first_freed) {
        struct registration *registration = first_freed;
        first_freed = registration->next_freed;
        vb_list_remove(&registration->link);
        if (registration->on_freed) {
            vb_unlock();
            registration->on_freed((MPI_T_event_registration)registration, MPI_T_CB_REQUIRE_NONE,
                                   registration->freed_data);
            vb_lock();
        }
        free(registration);
    }
}

void vb_mpit_deliver_events(void)
{
    if (delivering)
        return;
    delivering = true;
    while (vb_event_take(&current))
        deliver_current();
    for (size_t index = 0; index < vb_event_count(); index++)
        if (vb_event_at(index)->dropped)
            report_dropped(vb_event_at(index));
    dispose_of_freed();
    delivering = false;
    if (vb_list_is_empty(&registrations))
        vb_slow_flag_set(VB_SLOW_EVENTS, false);
}

int vb_api_t_event_handle_alloc(int index, void *object VB_UNUSED, MPI_Info info VB_UNUSED,
                                MPI_T_event_registration *made)
{
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_events, index), MPI_T_ERR_INVALID_INDEX);
    VB_MPIT_REQUIRE(made, MPI_T_ERR_INVALID);
    struct registration *registration = VB_NEW(struct registration);
    registration->event = vb_event_at(index);
    registration->event->listeners++;
    registration->since = vb_now();
    vb_list_append(&registrations, &registration->link);
    vb_mpit_handle_add(VB_MPIT_REGISTRATION, registration);
    vb_slow_flag_set(VB_SLOW_EVENTS, true);
    *made = (MPI_T_event_registration)registration;
    return MPI_SUCCESS;
}

static int check_registration(MPI_T_event_registration handle)
{
    return vb_mpit_object_of(VB_MPIT_REGISTRATION, handle) ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

static void withdraw(struct registration *registration)
{
    if (registration->freed)
        return;
    registration->freed = true;
    registration->next_freed = first_freed;
    first_freed = registration;
    registration->event->listeners--;
    vb_mpit_handle_remove(VB_MPIT_REGISTRATION, registration);
}

int vb_api_t_event_handle_free(MPI_T_event_registration handle, void *user_data,
                               MPI_T_event_free_cb_function on_freed)
{
    vb_mpit_deliver_events(); // First, as a callback may free the same handle.
    VB_MPIT_REQUIRE(vb_mpit_is_open(), MPI_T_ERR_NOT_INITIALIZED);
    int error = check_registration(handle);
    VB_MPIT_REQUIRE(!error, error);
    struct registration *registration = (struct registration *)handle;
    registration->on_freed = on_freed;
    registration->freed_data = user_data;
    withdraw(registration);
    vb_mpit_deliver_events();
    return MPI_SUCCESS;
}

void vb_mpit_close_events(void)
{
    vb_mpit_deliver_events();
    VB_LIST_EACH (link, &registrations)
        withdraw(VB_CONTAINER(link, struct registration, link));
    vb_mpit_deliver_events();
}

static int find_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety,
                         struct callback **found)
{
    int error = check_registration(handle);
    VB_MPIT_REQUIRE(!error, error);
    for (size_t level = 0; level < VB_LENGTH(safeties); level++) {
        if (safeties[level] == safety) {
            *found = &((struct registration *)handle)->callbacks[level];
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID;
}

int vb_api_t_event_register_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety,
                                     MPI_Info info VB_UNUSED, void *user_data,
                                     MPI_T_event_cb_function function)
{
    struct callback *callback;
    int error = find_callback(handle, safety, &callback);
    VB_MPIT_REQUIRE(!error, error);
    *callback = (struct callback){function, user_data};
    return MPI_SUCCESS;
}

int vb_api_t_event_set_dropped_handler(MPI_T_event_registration handle,
                                       MPI_T_event_dropped_cb_function on_dropped)
{
    int error = check_registration(handle);
    VB_MPIT_REQUIRE(!error, error);
    ((struct registration *)handle)->on_dropped = on_dropped;
    return MPI_SUCCESS;
}

// No hint has any effect on events, so the hints in use are always none.
static int give_no_hints(int error, MPI_Info *used)
{
    VB_MPIT_REQUIRE(!error, error);
    VB_MPIT_REQUIRE(used, MPI_T_ERR_INVALID);
    *used = vb_info_handle(vb_info_new());
    return MPI_SUCCESS;
}

int vb_api_t_event_handle_set_info(MPI_T_event_registration handle, MPI_Info info VB_UNUSED)
{
    return check_registration(handle);
}

int vb_api_t_event_handle_get_info(MPI_T_event_registration handle, MPI_Info *used)
{
    return give_no_hints(check_registration(handle), used);
}

int vb_api_t_event_callback_set_info(MPI_T_event_registration handle, MPI_T_cb_safety safety,
                                     MPI_Info info VB_UNUSED)
{
    struct callback *callback;
    return find_callback(handle, safety, &callback);
}

int vb_api_t_event_callback_get_info(MPI_T_event_registration handle, MPI_T_cb_safety safety,
                                     MPI_Info *used)
{
    struct callback *callback;
    return give_no_hints(find_callback(handle, safety, &callback), used);
}

static int check_instance(MPI_T_event_instance instance, const void *result)
{
    VB_MPIT_REQUIRE(delivering && instance == (MPI_T_event_instance)&current,
                    MPI_T_ERR_INVALID_HANDLE);
    return result ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int vb_api_t_event_read(MPI_T_event_instance instance, int field, void *buffer)
{
    int error = check_instance(instance, buffer);
    VB_MPIT_REQUIRE(!error, error);
    VB_MPIT_REQUIRE(field >= 0 && field < vb_event_field_count(current.event),
                    MPI_T_ERR_INVALID_INDEX);
    memcpy(buffer, &current.values[field], sizeof(int64_t));
    return MPI_SUCCESS;
}

int vb_api_t_event_copy(MPI_T_event_instance instance, void *buffer)
{
    int error = check_instance(instance, buffer);
    VB_MPIT_REQUIRE(!error, error);
    memcpy(buffer, current.values, vb_event_field_count(current.event) * sizeof(int64_t));
    return MPI_SUCCESS;
}

int vb_api_t_event_get_timestamp(MPI_T_event_instance instance, MPI_Count *timestamp)
{
    int error = check_instance(instance, timestamp);
    VB_MPIT_REQUIRE(!error, error);
    *timestamp = current.time;
    return MPI_SUCCESS;
}

int vb_api_t_event_get_source(MPI_T_event_instance instance, int *source)
{
    int error = check_instance(instance, source);
    VB_MPIT_REQUIRE(!error, error);
    *source = 0;
    return MPI_SUCCESS;
}
