// The MPI_T interface over settings, counters and events that this test declares and drives:
// random use of sessions against a model, control variables of each type, and event delivery.
//
// build: unit
// run: on=host VERBATIM_TOY_SIZE=2K
#include "core/endpoint.h"
#include "generated/tools.h"
#include "mpit/interface.h"
#include "mpit/mpit.h"
#include "support/random.h"
#include "util/counter.h"
#include "util/event.h"
#include "util/setting.h"

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

static uint64_t stored, hidden;
static struct vb_gauge gauge;

static uint64_t computed(void)
{
    return hidden;
}

VB_COUNTER(stored, "toy_stored", VB_EVENTS, "Stored.");
VB_COMPUTED_COUNTER(computed, "toy_computed", VB_NANOSECONDS, "Computed.");
VB_GAUGE(gauge, "toy_gauge", "A gauge.");

static int64_t size = 1, colour;
static const char *path = "none";
static const char *const colours[] = {"red", "green", NULL};
VB_SETTING(size, "TOY_SIZE", VB_SIZE, .min = 1, .max = VB_MIB, .help = "A size.");
VB_SETTING(colour, "TOY_COLOUR", VB_CHOICE, .choices = colours, .help = "A choice.");
VB_SETTING(path, "TOY_PATH", VB_TEXT, .help = "A text.");
VB_EVENT(ping, "toy_ping", "A ping.", "serial", "square");

enum { STORED, COMPUTED, LEVEL, PEAK, VARIABLES, SESSIONS = 3 };

static MPI_T_pvar_session sessions[SESSIONS];
static struct model {
    MPI_T_pvar_handle handle;
    bool running;
    unsigned long long value;
} models[SESSIONS][VARIABLES];

static void model_reset(struct model *model, int variable)
{
    model->value = variable >= LEVEL ? gauge.level : 0;
}

static void model_advance(int counted, uint64_t amount)
{
    for (int session = 0; session < SESSIONS; session++) {
        struct model *of = models[session];
        if (of[counted].running)
            of[counted].value += amount;
        of[LEVEL].value = gauge.level;
        if (of[PEAK].running && gauge.level > of[PEAK].value)
            of[PEAK].value = gauge.level;
    }
}

static void drive(struct rng *rng)
{
    uint64_t amount = rng_below(rng, 10);
    int counted = (int)rng_below(rng, 2);
    *(counted == STORED ? &stored : &hidden) += amount;
    if (rng_one_in(rng, 2))
        vb_gauge_raise(&gauge, amount);
    else
        vb_gauge_lower(&gauge, rng_below(rng, (int64_t)gauge.level + 1));
    model_advance(counted, amount);
}

static void allocate(int session, int variable)
{
    static const char *const names[] = {"toy_stored", "toy_computed", "toy_gauge",
                                        "toy_gauge_peak"};
    static const int classes[] = {MPI_T_PVAR_CLASS_COUNTER, MPI_T_PVAR_CLASS_TIMER,
                                  MPI_T_PVAR_CLASS_LEVEL, MPI_T_PVAR_CLASS_HIGHWATERMARK};
    struct model *model = &models[session][variable];
    int index, count;
    OK(vb_api_t_pvar_get_index(names[variable], classes[variable], &index));
    OK(vb_api_t_pvar_handle_alloc(sessions[session], index, NULL, &model->handle, &count));
    CHECK_EQ(count, 1);
    model->running = false;
    model_reset(model, variable);
}

static void act_on_all(int session, int64_t action)
{
    int (*const calls[])(MPI_T_pvar_session, MPI_T_pvar_handle) = {
        vb_api_t_pvar_stop, vb_api_t_pvar_start, vb_api_t_pvar_reset};
    OK(calls[action](sessions[session], MPI_T_PVAR_ALL_HANDLES));
    for (int variable = 0; variable < VARIABLES; variable++) {
        if (action == 2)
            model_reset(&models[session][variable], variable);
        else
            models[session][variable].running = action;
    }
}

static void act(struct rng *rng, int session, int variable)
{
    struct model *model = &models[session][variable];
    int no_start = variable == LEVEL ? MPI_T_ERR_PVAR_NO_STARTSTOP : MPI_SUCCESS;
    int no_write = variable == LEVEL ? MPI_T_ERR_PVAR_NO_WRITE : MPI_SUCCESS;
    unsigned long long value = model->value;
    switch (rng_below(rng, 9)) {
    case 0:
        CHECK_EQ(vb_api_t_pvar_start(sessions[session], model->handle), no_start);
        model->running = true;
        break;
    case 1:
        CHECK_EQ(vb_api_t_pvar_stop(sessions[session], model->handle), no_start);
        model->running = false;
        break;
    case 2:
        CHECK_EQ(vb_api_t_pvar_reset(sessions[session], model->handle), no_write);
        model_reset(model, variable);
        break;
    case 3:
        CHECK_EQ(vb_api_t_pvar_readreset(sessions[session], model->handle, &value), no_write);
        CHECK_EQ(value, model->value);
        model_reset(model, variable);
        break;
    case 4:
        model->value = rng_below(rng, 30);
        CHECK_EQ(vb_api_t_pvar_write(sessions[session], model->handle, &model->value), no_write);
        break;
    case 5:
        OK(vb_api_t_pvar_handle_free(sessions[session], &model->handle));
        allocate(session, variable);
        break;
    case 6:
        act_on_all(session, rng_below(rng, 3));
        break;
    default:
        OK(vb_api_t_pvar_read(sessions[session], model->handle, &value));
        CHECK_EQ(value, model->value);
    }
    model_advance(STORED, 0);
}

static void test_sessions(void)
{
    struct rng rng = rng_stream(0);
    for (int session = 0; session < SESSIONS; session++) {
        OK(vb_api_t_pvar_session_create(&sessions[session]));
        for (int variable = 0; variable < VARIABLES; variable++)
            allocate(session, variable);
    }
    for (int step = 0; step < 200000; step++) {
        test_case("step %d", step);
        drive(&rng);
        act(&rng, (int)rng_below(&rng, SESSIONS), (int)rng_below(&rng, VARIABLES));
    }
    unsigned long long value;
    MPI_T_pvar_session stale = sessions[0];
    CHECK_EQ(vb_api_t_pvar_read(sessions[1], models[0][0].handle, &value),
             MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQ(vb_api_t_pvar_read(stale, MPI_T_PVAR_ALL_HANDLES, &value), MPI_T_ERR_INVALID_HANDLE);
    OK(vb_api_t_pvar_session_free(&sessions[0]));
    CHECK_EQ(vb_api_t_pvar_start(stale, MPI_T_PVAR_ALL_HANDLES), MPI_T_ERR_INVALID_SESSION);
}

static MPI_T_cvar_handle control(const char *name, MPI_Datatype expected, MPI_T_enum *enumeration)
{
    int index, count;
    MPI_Datatype datatype;
    MPI_T_cvar_handle handle;
    OK(vb_mpit_find(&vb_mpit_cvars, name, &index));
    OK(vb_api_t_cvar_get_info(index, NULL, NULL, NULL, &datatype, enumeration, NULL, NULL, NULL,
                              NULL));
    CHECK(datatype == expected);
    OK(vb_api_t_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

static void test_controls(void)
{
    test_case("controls");
    MPI_Count number;
    MPI_T_cvar_handle handle = control("VERBATIM_TOY_SIZE", MPI_COUNT, NULL);
    OK(vb_api_t_cvar_read(handle, &number));
    CHECK_EQ(number, 2048);
    OK(vb_api_t_cvar_write(handle, &(MPI_Count){77}));
    CHECK_EQ(vb_api_t_cvar_write(handle, &(MPI_Count){0}), MPI_T_ERR_INVALID);
    CHECK_EQ(size, 77);

    MPI_T_enum enumeration;
    char text[4096];
    int count, value, length = 4;
    handle = control("VERBATIM_TOY_COLOUR", MPI_INT, &enumeration);
    OK(vb_api_t_enum_get_info(enumeration, &count, NULL, NULL));
    CHECK_EQ(count, 2);
    OK(vb_api_t_enum_get_item(enumeration, 1, &value, text, &length));
    CHECK_TEXT(text, "gre");
    CHECK_EQ(vb_api_t_enum_get_item(enumeration, 2, &value, text, &length),
             MPI_T_ERR_INVALID_INDEX);
    OK(vb_api_t_cvar_write(handle, &value));
    CHECK_EQ(vb_api_t_cvar_write(handle, &count), MPI_T_ERR_INVALID);
    CHECK_EQ(colour, 1);

    handle = control("VERBATIM_TOY_PATH", MPI_CHAR, NULL);
    OK(vb_api_t_cvar_write(handle, "a b"));
    memset(text, 'x', sizeof text);
    CHECK_EQ(vb_api_t_cvar_write(handle, text), MPI_T_ERR_INVALID);
    OK(vb_api_t_cvar_read(handle, text));
    CHECK_TEXT(text, "a b");
    CHECK_TEXT(path, "a b");

    int category, cvars, pvars, events;
    OK(vb_mpit_find(&vb_mpit_categories, "toy", &category));
    OK(vb_api_t_category_get_info(category, NULL, NULL, NULL, NULL, &cvars, &pvars, NULL));
    OK(vb_api_t_category_get_num_events(category, &events));
    CHECK(cvars == 3 && pvars == VARIABLES && events == 1);
}

struct heard {
    MPI_Count events, dropped, freed, last_time, quit_after;
};

static void on_freed(MPI_T_event_registration registration VB_UNUSED,
                     MPI_T_cb_safety safety VB_UNUSED, void *heard)
{
    ((struct heard *)heard)->freed++;
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration VB_UNUSED, int source,
                       MPI_T_cb_safety safety VB_UNUSED, void *heard)
{
    CHECK_EQ(source, 0);
    ((struct heard *)heard)->dropped += count;
}

static void on_ping(MPI_T_event_instance instance, MPI_T_event_registration registration,
                    MPI_T_cb_safety safety VB_UNUSED, void *user_data)
{
    struct heard *heard = user_data;
    MPI_Count fields[2], square, time;
    vb_lock(); // As an entry point would; it hangs if the lock is still held.
    OK(vb_api_t_event_copy(instance, fields));
    OK(vb_api_t_event_read(instance, 1, &square));
    CHECK_EQ(vb_api_t_event_read(instance, 2, &square), MPI_T_ERR_INVALID_INDEX);
    OK(vb_api_t_event_get_timestamp(instance, &time));
    CHECK(fields[0] == heard->events && square == fields[0] * fields[0] && square == fields[1]);
    CHECK_GE(time, heard->last_time);
    heard->last_time = time;
    if (++heard->events == heard->quit_after)
        OK(vb_api_t_event_handle_free(registration, heard, on_freed));
    vb_unlock();
}

static MPI_T_event_registration listen_to_pings(struct heard *heard)
{
    int index;
    MPI_T_event_registration registration;
    OK(vb_mpit_find(&vb_mpit_events, "toy_ping", &index));
    OK(vb_api_t_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(vb_api_t_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL,
                                        heard, on_ping));
    OK(vb_api_t_event_set_dropped_handler(registration, on_dropped));
    return registration;
}

static void test_events(void)
{
    test_case("events");
    struct heard all = {0}, few = {.quit_after = 3};
    vb_event_raise(ping, -1, -1);
    MPI_T_event_registration registration = listen_to_pings(&all);
    listen_to_pings(&few);
    for (int64_t serial = 0; serial < 10000; serial++)
        vb_event_raise(ping, serial, serial * serial);
    CHECK_EQ(all.events, 0);
    vb_mpit_deliver_events();
    CHECK(all.events > 0 && all.dropped > 0 && all.events + all.dropped == 10000);
    CHECK(few.events == 3 && few.dropped == 0 && few.freed == 1);
    OK(vb_api_t_event_handle_free(registration, &all, on_freed));
    CHECK_EQ(all.freed, 1);
    CHECK_EQ(vb_api_t_event_handle_free(registration, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
    CHECK(!(vb_slow_flags() & VB_SLOW_EVENTS));
}

int main(void)
{
    int provided;
    vb_lock();
    OK(vb_api_t_init_thread(MPI_THREAD_SINGLE, &provided));
    test_sessions();
    test_controls();
    test_events();
    OK(vb_api_t_finalize());
    CHECK_EQ(vb_api_t_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
