#include "core/origin.h"
#include "core/call.h"
#include "core/comm.h"
#include "generated/calls.h"
#include <stdio.h>

void vb_origin_note(struct vb_comm *comm, int owner, int function, const void *return_address)
{
    static uint32_t counts[VB_CALLS]; // Not by site: a compiler may make several of one line.
    if (comm->origin.ordinal)
        return;
    uintptr_t site = vb_call_site_at(return_address);
    vb_lock_process();
    comm->origin = (struct vb_origin){site, ++counts[function], function, owner};
    if (comm->local)
        comm->local->origin = comm->origin;
}

static const char *ending_of(uint32_t ordinal)
{
    static const char *const endings[] = {"th", "st", "nd", "rd"};
    return endings[ordinal % 10 < 4 && ordinal / 10 % 10 != 1 ? ordinal % 10 : 0];
}

struct vb_origin_text vb_origin_text(const struct vb_comm *comm)
{
    struct vb_origin_text said = {""};
    const struct vb_origin *origin = &comm->main->origin;
    const char *name = comm->main->name;
    if (name && *name && origin->ordinal)
        snprintf(said.text, sizeof said.text, "the %s \"%s\"", vb_kind_name(origin->owner), name);
    else if (origin->ordinal)
        snprintf(said.text, sizeof said.text, "the %u%s %s from %s (%s)", origin->ordinal,
                 ending_of(origin->ordinal), vb_kind_name(origin->owner),
                 vb_call_name(origin->function), vb_site_name(origin->site).text);
    else if (name)
        snprintf(said.text, sizeof said.text, "%s", name);
    return said;
}
