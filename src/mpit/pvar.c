#include "mpit/pvar.h"
#include "generated/tools.h"
#include "mpit/interface.h"
#include "mpit/traffic.h"
#include "util/memory.h"

static struct vb_pvar *pvars;
static size_t pvar_count;

static struct vb_gauge *posted_in(struct vb_comm *comm)
{
    return &comm->posted;
}

static struct vb_gauge *unexpected_in(struct vb_comm *comm)
{
    return &comm->unexpected;
}

static void add(struct vb_pvar pvar)
{
    pvars = vb_realloc(pvars, pvar_count + 1, sizeof *pvars);
    pvars[pvar_count++] = pvar;
}

static void add_peak_of_last(void)
{
    struct vb_pvar peak = pvars[pvar_count - 1];
    peak.help = vb_format("The highest value of %s.", peak.name);
    peak.name = vb_format("%s_peak", peak.name);
    peak.var_class = MPI_T_PVAR_CLASS_HIGHWATERMARK;
    add(peak);
}

static void add_counter(const struct vb_counter *counter)
{
    static const int classes[] = {[VB_EVENTS] = MPI_T_PVAR_CLASS_COUNTER,
                                  [VB_BYTES] = MPI_T_PVAR_CLASS_AGGREGATE,
                                  [VB_NANOSECONDS] = MPI_T_PVAR_CLASS_TIMER,
                                  [VB_LEVEL] = MPI_T_PVAR_CLASS_LEVEL};
    const char *unit = counter->type == VB_NANOSECONDS ? " In nanoseconds." : "";
    add((struct vb_pvar){vb_format("%s", counter->name), vb_format("%s%s", counter->help, unit),
                         classes[counter->type], .counter = counter});
    if (counter->gauge)
        add_peak_of_last();
}

static void add_bound(const char *name, const char *help, struct vb_gauge *gauge(struct vb_comm *))
{
    add((struct vb_pvar){vb_format("%s", name), vb_format("%s", help), MPI_T_PVAR_CLASS_LEVEL,
                         .gauge = gauge});
    add_peak_of_last();
}

static size_t count_pvars(void)
{
    if (pvars)
        return pvar_count;
    for (size_t index = 0; index < vb_counter_count(); index++)
        add_counter(vb_counter_at(index));
    add_bound("comm_posted", "Receives that wait for a message in a communicator.", posted_in);
    add_bound("comm_unexpected", "Messages that wait for a receive in a communicator.",
              unexpected_in);
    add((struct vb_pvar){vb_format("comm_sent_bytes"),
                         vb_format("For each rank of a communicator, the bytes of messages sent "
                                   "to it, on any communicator."),
                         MPI_T_PVAR_CLASS_AGGREGATE, .of_rank = vb_traffic_sent_to});
    return pvar_count;
}

const struct vb_pvar *vb_pvar_at(size_t index)
{
    count_pvars();
    return &pvars[index];
}

static const char *name_at(size_t index)
{
    return vb_pvar_at(index)->name;
}

const struct vb_mpit_list vb_mpit_pvars = {count_pvars, name_at};

int vb_api_t_pvar_get_index(const char *name, int var_class, int *index)
{
    int found = 0, error = vb_mpit_find(&vb_mpit_pvars, name, index ? &found : NULL);
    VB_MPIT_REQUIRE(!error, error);
    VB_MPIT_REQUIRE(vb_pvar_at(found)->var_class == var_class, MPI_T_ERR_INVALID_NAME);
    VB_MPIT_GIVE(index, found);
    return MPI_SUCCESS;
}

int vb_api_t_pvar_get_info(int index, char *name, int *name_length, int *verbosity, int *var_class,
                           MPI_Datatype *datatype, MPI_T_enum *enumeration, char *description,
                           int *description_length, int *bind, int *readonly, int *continuous,
                           int *atomic)
{
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_pvars, index), MPI_T_ERR_INVALID_INDEX);
    const struct vb_pvar *pvar = vb_pvar_at(index);
    vb_mpit_give_text(name, name_length, pvar->name);
    vb_mpit_give_text(description, description_length, pvar->help);
    VB_MPIT_GIVE(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
    VB_MPIT_GIVE(var_class, pvar->var_class);
    VB_MPIT_GIVE(datatype, MPI_UNSIGNED_LONG_LONG);
    VB_MPIT_GIVE(enumeration, MPI_T_ENUM_NULL);
    VB_MPIT_GIVE(bind, pvar->counter ? MPI_T_BIND_NO_OBJECT : MPI_T_BIND_MPI_COMM);
    VB_MPIT_GIVE(readonly, vb_pvar_is_level(pvar));
    VB_MPIT_GIVE(continuous, vb_pvar_is_level(pvar));
    VB_MPIT_GIVE(atomic, !vb_pvar_is_level(pvar));
    return MPI_SUCCESS;
}
