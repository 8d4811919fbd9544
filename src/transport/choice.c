#include "transport/choice.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <string.h>

// But for the first, each lists the rows that it allows.
#define NAME(name, words) #name,
static const char *const choices[] = {"auto", VB_TRANSPORT_TABLE(NAME) "shm,tcp", NULL};
static int64_t choice;
VB_SETTING(choice, "TRANSPORT", VB_CHOICE, .choices = choices,
           .help = "How ranks reach each other: auto (shared memory within a host; between hosts "
                   "verbs, or TCP if either has no RDMA device), shm (one host only), ib or tcp "
                   "(between all ranks), or shm,tcp (TCP between hosts).");

// The device that this host lacks for an earlier row than its own, if any.
static enum vb_presence lack;
static char *what_it_has;

const char *vb_transport_setting(void)
{
    return choices[choice];
}

bool vb_transport_is_allowed(const struct vb_transport *transport)
{
    return !choice || strstr(choices[choice], transport->name);
}

const char *vb_transport_lack(void)
{
    return what_it_has;
}

static bool has_device(struct vb_transport *row)
{
    if (choice || !row->find_device)
        return true;
    vb_lock_process();
    if (!row->has_looked_for_device) {
        row->has_looked_for_device = true;
        row->presence = row->find_device();
        if (row->presence != VB_PRESENT && !lack) {
            lack = row->presence;
            what_it_has = vb_format("%s", vb_failure());
        }
        vb_failure_clear();
    }
    return row->presence == VB_PRESENT;
}

struct vb_transport *vb_transport_for(bool is_on_this_host)
{
    struct vb_transport *refused = NULL; // Opening it tells why.
    for (struct vb_transport *const *row = vb_transports.rows; row && *row; row++) {
        if (!is_on_this_host && (*row)->is_local)
            continue;
        if (vb_transport_is_allowed(*row) && has_device(*row))
            return *row;
        refused = refused ?: *row;
    }
    return refused;
}

struct vb_transport *vb_transport_to(int id)
{
    if (id == vb_boot.rank)
        return &vb_self_transport;
    if (vb_directory_is_local(id))
        return vb_transport_for(true);
    struct vb_transport *chosen = vb_transport_for(false);
    vb_lock_process();
    const struct vb_peer_address *address = vb_directory_known_address(id);
    // Without MPI_Init no rank knows that it is the only one to speak.
    if (address && id < vb_boot.size && !vb_boot.all_have_started && !vb_boot.awaits_all &&
        vb_boot.local_rank == 0)
        vb_transport_warn_beside(address);
    bool is_past_ours = false;
    for (int row = 0; address && vb_transports.rows && vb_transports.rows[row]; row++) {
        struct vb_transport *theirs = vb_transports.rows[row];
        if (is_past_ours && row + 1 == address->network && vb_transport_is_allowed(theirs))
            return theirs;
        is_past_ours |= theirs == chosen;
    }
    return chosen;
}

void vb_transport_publish_choice(void)
{
    for (int row = 0; vb_transports.rows[row]; row++)
        if (vb_transports.rows[row] == vb_transport_for(false))
            vb_own_address.network = row + 1;
    vb_own_address.lack = lack;
}

static bool is_worth_a_word(const struct vb_peer_address *own, const struct vb_peer_address *other)
{
    return own->lack == VB_UNSUPPORTED ||
           (own->lack == VB_ABSENT && other->network && other->network < own->network);
}

void vb_transport_warn_beside(const struct vb_peer_address *other)
{
    if (!is_worth_a_word(&vb_own_address, other))
        return;
    char *contrast =
        lack == VB_ABSENT ? vb_format(", though %.63s has one", other->host_name) : NULL;
    vb_warn_once("%s%s. So this host and any like it reach the others by TCP, which is slower. "
                 "To accept that, set VERBATIM_TRANSPORT=shm,tcp on them.",
                 what_it_has, contrast ?: "");
    free(contrast);
}

// The address of the rank before, in a ring, if that gives this one cause to speak.
static const struct vb_peer_address *cause_of(int rank)
{
    const struct vb_peer_address *own = vb_directory_address(rank);
    const struct vb_peer_address *before =
        own && own->lack ? vb_directory_address((rank ?: vb_boot.size) - 1) : NULL;
    return before && is_worth_a_word(own, before) ? before : NULL;
}

// The lowest rank with a cause speaks. So a rank with a device fetches no address, most others one,
// and only the first of a stretch those back to the stretch before.
void vb_transport_warn_in_job(void)
{
    const struct vb_peer_address *cause = cause_of(vb_boot.rank);
    for (int rank = vb_boot.rank - 1; cause && rank >= 0; rank--)
        if (cause_of(rank))
            return;
    if (cause)
        vb_transport_warn_beside(cause);
}
