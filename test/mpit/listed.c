// Everything that MPI_T lists can be described, found by name and read: before MPI_Init, while MPI
// runs and after MPI_Finalize. Per-communicator queues and events follow known traffic.
//
// run: ranks=2 on=shm,ib
// run: ranks=2 on=tcp only=full
#include "support/mpi_check.h"
#include <pthread.h>

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

static char name[256], help[2048];
static int name_length, help_length;

static int *room_for(int *length)
{
    *length = length == &name_length ? sizeof name : sizeof help;
    return length;
}

#define NAME name, room_for(&name_length)
#define HELP help, room_for(&help_length)

static void check_described(void)
{
    test_case("%s", name);
    CHECK(name_length > 1 && name_length == (int)strlen(name) + 1);
    CHECK(help_length > 1 && help_length == (int)strlen(help) + 1);
}

static int check_cvars(bool started)
{
    int total, found, count;
    OK(MPI_T_cvar_get_num(&total));
    for (int index = 0; index < total; index++) {
        MPI_T_cvar_handle handle;
        OK(MPI_T_cvar_get_info(index, NAME, NULL, NULL, NULL, HELP, NULL, NULL));
        check_described();
        OK(MPI_T_cvar_get_index(name, &found));
        CHECK_EQ(found, index);
        OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
        void *value = test_alloc(count * sizeof(MPI_Count));
        OK(MPI_T_cvar_read(handle, value));
        if (strcmp(name, "VERBATIM_TRANSPORT") == 0)
            CHECK_EQ(MPI_T_cvar_write(handle, value),
                     started ? MPI_T_ERR_CVAR_SET_NEVER : MPI_SUCCESS);
        free(value);
        OK(MPI_T_cvar_handle_free(&handle));
    }
    CHECK_EQ(MPI_T_cvar_get_info(total, NAME, NULL, NULL, NULL, HELP, NULL, NULL),
             MPI_T_ERR_INVALID_INDEX);
    return total;
}

static int check_pvars(bool running)
{
    int total, found, count, var_class, bind;
    MPI_T_pvar_session session;
    MPI_Comm comm = MPI_COMM_WORLD;
    OK(MPI_T_pvar_get_num(&total));
    OK(MPI_T_pvar_session_create(&session));
    for (int index = 0; index < total; index++) {
        MPI_T_pvar_handle handle;
        unsigned long long values[2];
        OK(MPI_T_pvar_get_info(index, NAME, NULL, &var_class, NULL, NULL, HELP, &bind, NULL, NULL,
                               NULL));
        check_described();
        OK(MPI_T_pvar_get_index(name, var_class, &found));
        CHECK_EQ(found, index);
        CHECK_EQ(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_STATE, &found),
                 MPI_T_ERR_INVALID_NAME);
        bool possible = running || bind == MPI_T_BIND_NO_OBJECT;
        CHECK_EQ(MPI_T_pvar_handle_alloc(session, index, &comm, &handle, &count),
                 possible ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE);
        if (possible)
            OK(MPI_T_pvar_read(session, handle, values));
    }
    OK(MPI_T_pvar_session_free(&session));
    return total;
}

static int check_events(void)
{
    int total, found, named;
    OK(MPI_T_event_get_num(&total));
    for (int index = 0; index < total; index++) {
        MPI_T_enum fields;
        MPI_Info info;
        int count = 0;
        OK(MPI_T_event_get_info(index, NAME, NULL, NULL, NULL, &count, &fields, &info, HELP, NULL));
        check_described();
        OK(MPI_T_event_get_index(name, &found));
        CHECK_EQ(found, index);
        OK(MPI_T_enum_get_info(fields, &named, NAME));
        CHECK(count > 0 && named == count);
        OK(MPI_Info_free(&info));
    }
    return total;
}

static void check_members(int category, int cvars, int pvars, int events)
{
    int found, *members = test_alloc((cvars + pvars + events) * sizeof *members);
    OK(MPI_T_category_get_index(name, &found));
    CHECK_EQ(found, category);
    OK(MPI_T_category_get_cvars(category, cvars, members));
    OK(MPI_T_category_get_pvars(category, pvars, members + cvars));
    OK(MPI_T_category_get_events(category, events, members + cvars + pvars));
    char start[sizeof name];
    snprintf(start, sizeof start, "%s", name);
    for (int at = 0; at < cvars + pvars + events; at++) {
        int member = members[at], count = 0;
        if (at < cvars)
            OK(MPI_T_cvar_get_info(member, NAME, NULL, NULL, NULL, HELP, NULL, NULL));
        else if (at < cvars + pvars)
            OK(MPI_T_pvar_get_info(member, NAME, NULL, NULL, NULL, NULL, HELP, NULL, NULL, NULL,
                                   NULL));
        else
            OK(MPI_T_event_get_info(member, NAME, NULL, NULL, NULL, &count, NULL, NULL, HELP,
                                    NULL));
        const char *own = at < cvars ? name + strlen("VERBATIM_") : name;
        CHECKF(strncasecmp(own, start, strlen(start)) == 0, "%s is listed there", name);
    }
    free(members);
}

static MPI_Count source_time(void)
{
    int total;
    MPI_Count ticks, most, now;
    MPI_T_source_order order;
    OK(MPI_T_source_get_num(&total));
    CHECK_EQ(total, 1);
    OK(MPI_T_source_get_info(0, NAME, HELP, &order, &ticks, &most, NULL));
    OK(MPI_T_source_get_timestamp(0, &now));
    CHECK(ticks > 0 && now > 0 && now <= most);
    return now;
}

static void check_everything(bool started, bool running)
{
    int uncategorised = check_cvars(started) + check_pvars(running) + check_events(), total;
    OK(MPI_T_category_get_num(&total));
    for (int index = 0; index < total; index++) {
        int cvars, pvars, events;
        OK(MPI_T_category_get_info(index, NAME, HELP, &cvars, &pvars, NULL));
        check_described();
        OK(MPI_T_category_get_num_events(index, &events));
        check_members(index, cvars, pvars, events);
        uncategorised -= cvars + pvars + events;
    }
    CHECK_EQ(uncategorised, 0);
}

enum { TAG = 4711, MESSAGES = 5 };
static pthread_t main_thread;
static MPI_Count listening_since;

static void on_unexpected(MPI_T_event_instance instance, MPI_T_event_registration registration,
                          MPI_T_cb_safety safety, void *heard)
{
    (void)registration, (void)safety;
    int source;
    MPI_Count tag, time, fields[16];
    CHECK(pthread_equal(pthread_self(), main_thread));
    OK(MPI_T_event_read(instance, 1, &tag));
    OK(MPI_T_event_copy(instance, fields));
    OK(MPI_T_event_get_source(instance, &source));
    OK(MPI_T_event_get_timestamp(instance, &time));
    CHECK(fields[1] == tag && source == 0 && time >= listening_since && time <= source_time());
    *(int *)heard += tag == TAG;
}

static void check_message_before_its_communicator(void)
{
    test_case("an early message");
    MPI_Comm comm;
    bool is_late = rank_in(MPI_COMM_WORLD) == 1;
    if (is_late)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (is_late) {
        struct counter level = counter_start_on("comm_unexpected", comm);
        CHECK_EQ(counter_read(level), 1);
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(counter_finish(level), 0);
    } else {
        MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    }
    MPI_Comm_free(&comm);
}

static void check_queues(void)
{
    test_case("queues");
    int index, heard = 0, other = 1 - rank_in(MPI_COMM_WORLD);
    MPI_T_event_registration registration;
    listening_since = source_time();
    OK(MPI_T_event_get_index("p2p_unexpected", &index));
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, &heard,
                                     on_unexpected));
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Barrier(MPI_COMM_WORLD);
    struct counter level = counter_start_on("comm_unexpected", comm);
    struct counter peak = counter_start_on("comm_unexpected_peak", comm);
    struct counter posted = counter_start_on("comm_posted", comm);
    struct counter elsewhere = counter_start_on("comm_unexpected_peak", MPI_COMM_SELF);
    MPI_Request last;
    MPI_Irecv(NULL, 0, MPI_INT, other, 0, comm, &last);
    CHECK_EQ(counter_read(posted), 1);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int sent = 0; sent <= MESSAGES; sent++)
        MPI_Send(NULL, 0, MPI_INT, other, sent < MESSAGES ? TAG : 0, comm);
    MPI_Wait(&last, MPI_STATUS_IGNORE);
    CHECK_EQ(heard, MESSAGES);
    CHECK_EQ(counter_read(level), MESSAGES);
    for (int received = 0; received < MESSAGES; received++)
        MPI_Recv(NULL, 0, MPI_INT, other, TAG, comm, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    CHECK_EQ(counter_finish(level) + counter_finish(posted) + counter_finish(elsewhere), 0);
    CHECK_EQ(counter_finish(peak), MESSAGES);
    OK(MPI_T_event_handle_free(registration, NULL, NULL));
}

int main(int argc, char **argv)
{
    int provided, count;
    main_thread = pthread_self();
    CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    check_everything(false, false);
    MPI_Init(&argc, &argv);
    check_everything(true, true);
    check_queues();
    check_message_before_its_communicator();
    MPI_Finalize();
    check_everything(true, false);
    OK(MPI_T_finalize());
    CHECK_EQ(MPI_T_pvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
