// What a tool can ask about types of event, and about their one source.
#include "core/info.h"
#include "generated/tools.h"
#include "mpit/interface.h"
#include "util/clock.h"
#include "util/event.h"

static const char *name_at(size_t index)
{
    return vb_event_at(index)->name;
}

const struct vb_mpit_list vb_mpit_events = {vb_event_count, name_at};

int vb_api_t_event_get_info(int index, char *name, int *name_length, int *verbosity,
                            MPI_Datatype datatypes[], MPI_Aint displacements[], int *element_count,
                            MPI_T_enum *enumeration, MPI_Info *info, char *description,
                            int *description_length, int *bind)
{
    VB_MPIT_REQUIRE(vb_mpit_has_index(&vb_mpit_events, index), MPI_T_ERR_INVALID_INDEX);
    const struct vb_event *event = vb_event_at(index);
    int count = vb_event_field_count(event);
    for (int field = 0; element_count && field < vb_min(count, *element_count); field++) {
        if (datatypes)
            datatypes[field] = MPI_COUNT;
        if (displacements)
            displacements[field] = field * (MPI_Aint)sizeof(MPI_Count);
    }
    vb_mpit_give_text(name, name_length, event->name);
    vb_mpit_give_text(description, description_length, event->help);
    VB_MPIT_GIVE(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
    VB_MPIT_GIVE(element_count, count);
    VB_MPIT_GIVE(enumeration, vb_mpit_enum(event->name, event->fields));
    VB_MPIT_GIVE(info, vb_info_handle(vb_info_new()));
    VB_MPIT_GIVE(bind, MPI_T_BIND_NO_OBJECT);
    return MPI_SUCCESS;
}

int vb_api_t_source_get_num(int *count)
{
    VB_MPIT_REQUIRE(count, MPI_T_ERR_INVALID);
    *count = 1;
    return MPI_SUCCESS;
}

int vb_api_t_source_get_info(int index, char *name, int *name_length, char *description,
                             int *description_length, MPI_T_source_order *ordering,
                             MPI_Count *ticks_per_second, MPI_Count *max_ticks, MPI_Info *info)
{
    VB_MPIT_REQUIRE(index == 0, MPI_T_ERR_INVALID_INDEX);
    vb_mpit_give_text(name, name_length, "verbatim");
    vb_mpit_give_text(description, description_length,
                      "The library in this process, by the host's monotonic clock.");
    VB_MPIT_GIVE(ordering, MPI_T_SOURCE_ORDERED);
    VB_MPIT_GIVE(ticks_per_second, VB_SECOND);
    VB_MPIT_GIVE(max_ticks, INT64_MAX);
    VB_MPIT_GIVE(info, vb_info_handle(vb_info_new()));
    return MPI_SUCCESS;
}

int vb_api_t_source_get_timestamp(int index, MPI_Count *timestamp)
{
    VB_MPIT_REQUIRE(index == 0, MPI_T_ERR_INVALID_INDEX);
    VB_MPIT_REQUIRE(timestamp, MPI_T_ERR_INVALID);
    *timestamp = vb_now();
    return MPI_SUCCESS;
}
