// A process's name and address, and their text: what a rank gives its launcher, and the name of an
// MPI port. Every first address is learnt as text, which starts with the wire version, so processes
// of unlike versions never exchange a packet.
#pragma once

#include "boot/transport_table.h"
#include "util/secret.h"

// Changes with anything that ranks say to each other: addresses, handshakes, packets, or the layout
// of shared memory.
#define VB_WIRE_VERSION "13"

#define VB_ADDRESS_TEXT_MAX 1000
#define VB_ADDRESS_FIELD(name, words) uint64_t name[words];

struct vb_name {
    uint64_t job;
    int32_t rank, job_size;
};

static inline bool vb_name_is_possible(struct vb_name name)
{
    return name.rank >= 0 && name.rank < name.job_size && name.job_size <= 1 << 24;
}

// How to reach a process. It holds no pointers, so it can be sent to another job.
struct vb_peer_address {
    uint64_t host;        // Equal for processes that can share memory. Filled by vb_boot_start().
    uint64_t secret;      // Random, to know its memory by. It opens nothing. Filled likewise.
    uint64_t secret_at;   // Where in that memory it is.
    struct vb_secret key; // Whoever connects must know it. See boot/trust.h.
    uint64_t port;        // If the key is only that of a port: its number. Otherwise 0.
    char host_name[64];
    int64_t checks_collectives; // VERBATIM_COLL_CHECK: it holds only among jobs that all have it.
    uint64_t settings_digest;   // Of the settings that must be the same on all ranks.
    uint8_t checks_settings;    // The digests must agree if either of two has this.
    uint8_t checks_program, unused[4]; // VERBATIM_CHECK
    // For transport/choice.h: why it has passed over a row, as an enum vb_presence, or 0; and the
    // row that it has open for other hosts, counted from 1, or 0.
    uint8_t lack, network;
    // Each transport's address, in its own format; zeros if it is not open.
    VB_TRANSPORT_TABLE(VB_ADDRESS_FIELD)
};

struct vb_named_address {
    struct vb_name name;
    struct vb_peer_address address;
};

// An address without its zeros, which are most of it.
struct vb_packed_address {
    uint16_t size;
    uint8_t bytes[];
};

struct vb_packed_address *vb_address_pack(const struct vb_peer_address *address); // Caller frees.
void vb_address_unpack(const struct vb_packed_address *packed, struct vb_peer_address *address);

// For a launcher, which knows whose address it is and does not damage it. The reader gives false
// for the text of another version.
void vb_address_write_bare(const struct vb_peer_address *address, char text[VB_ADDRESS_TEXT_MAX]);
bool vb_address_read_bare(const char *text, struct vb_peer_address *address);

// A port's name. Letters, digits and "-_:" only, so a shell leaves it alone; but it is a password.
// The host's name, which serves only in messages, is cut as far as that helps the text to fit
// `room`.
void vb_address_write(const struct vb_named_address *named, char *text, size_t room);

// False with vb_failure(), worded for a port. White space at the end is ignored.
bool vb_address_read(const char *text, struct vb_named_address *named);
