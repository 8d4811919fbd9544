// Each run of zero bytes becomes a zero and a length. Text has six bits to a character, and a
// port's name also has a checksum.
#include "boot/address.h"
#include "boot/common.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <stdio.h>
#include <string.h>

#define PRODUCT "verbatim"

static const char prefix[] = PRODUCT VB_WIRE_VERSION ":";
static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

struct sealed {
    struct vb_named_address named;
    uint64_t checksum;
};

// At worst every other byte is a zero, and becomes two.
#define MOST_BYTES (sizeof(struct sealed) * 3 / 2 + 1)
_Static_assert(sizeof prefix + MOST_BYTES * 8 / 6 + 1 <= VB_ADDRESS_TEXT_MAX, "the text must fit");

static size_t squeeze(const uint8_t *bytes, size_t size, uint8_t *squeezed)
{
    size_t length = 0;
    for (size_t at = 0; at < size;) {
        squeezed[length++] = bytes[at++];
        if (bytes[at - 1])
            continue;
        uint8_t more = 0;
        for (; at < size && !bytes[at] && more < UINT8_MAX; at++)
            more++;
        squeezed[length++] = more;
    }
    return length;
}

// Into zeros. True if it fills them exactly.
static bool expand(const uint8_t *squeezed, size_t length, uint8_t *bytes, size_t size)
{
    size_t filled = 0, at = 0;
    for (; at < length && filled < size; at++) {
        bytes[filled++] = squeezed[at];
        if (!squeezed[at] && ++at < length)
            filled += squeezed[at];
    }
    return at == length && filled == size;
}

struct vb_packed_address *vb_address_pack(const struct vb_peer_address *address)
{
    uint8_t bytes[MOST_BYTES];
    size_t size = squeeze((const uint8_t *)address, sizeof *address, bytes);
    struct vb_packed_address *packed = vb_alloc(sizeof *packed + size);
    packed->size = (uint16_t)size;
    memcpy(packed->bytes, bytes, size);
    return packed;
}

void vb_address_unpack(const struct vb_packed_address *packed, struct vb_peer_address *address)
{
    memset(address, 0, sizeof *address);
    expand(packed->bytes, packed->size, (uint8_t *)address, sizeof *address);
}

static int encode(const void *object, size_t size, char *text)
{
    uint8_t bytes[MOST_BYTES + 1] = {0};
    size_t bits = 8 * squeeze(object, size, bytes);
    char body[VB_ADDRESS_TEXT_MAX - sizeof prefix] = "";
    for (size_t bit = 0; bit < bits; bit += 6)
        body[bit / 6] = digits[(bytes[bit / 8] | bytes[bit / 8 + 1] << 8) >> bit % 8 & 63];
    return snprintf(text, VB_ADDRESS_TEXT_MAX, "%s%s", prefix, body);
}

// What follows the prefix.
static bool decode(const char *text, void *object, size_t size)
{
    size_t length = strspn(text, digits);
    if (length * 6 / 8 > MOST_BYTES || text[length + strspn(text + length, " \t\r\n")])
        return false;
    uint8_t bytes[MOST_BYTES + 2] = {0};
    for (size_t at = 0, bit = 0; at < length; at++, bit += 6) {
        unsigned value = (unsigned)(strchr(digits, text[at]) - digits) << bit % 8;
        bytes[bit / 8] |= (uint8_t)value;
        bytes[bit / 8 + 1] |= (uint8_t)(value >> 8);
    }
    memset(object, 0, size);
    return expand(bytes, length * 6 / 8, object, size);
}

void vb_address_write_bare(const struct vb_peer_address *address, char text[VB_ADDRESS_TEXT_MAX])
{
    encode(address, sizeof *address, text);
}

bool vb_address_read_bare(const char *text, struct vb_peer_address *address)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 &&
           decode(text + strlen(prefix), address, sizeof *address);
}

static int seal(const struct vb_named_address *named, char *text)
{
    struct sealed sealed = {*named, vb_hash_bytes(named, sizeof *named)};
    return encode(&sealed, sizeof sealed, text);
}

void vb_address_write(const struct vb_named_address *named, char *text, size_t room)
{
    struct vb_named_address shortened = *named;
    char draft[VB_ADDRESS_TEXT_MAX], *host = shortened.address.host_name;
    while ((size_t)seal(&shortened, draft) >= room && *host)
        host[strlen(host) - 1] = '\0';
    memcpy(text, draft, strlen(draft) + 1);
}

static bool unseal(const char *text, struct sealed *sealed)
{
    return decode(text, sealed, sizeof *sealed) &&
           sealed->checksum == vb_hash_bytes(&sealed->named, sizeof sealed->named);
}

bool vb_address_read(const char *text, struct vb_named_address *named)
{
    bool has_prefix = strncmp(text, prefix, strlen(prefix)) == 0;
    if (!has_prefix && strncmp(text, PRODUCT, strlen(PRODUCT)) == 0 && strchr(text, ':'))
        return vb_fail(false, "the port was opened by another version of Verbatim. Run both jobs "
                              "with the same one.");
    if (!has_prefix)
        return vb_fail(false,
                       "\"%.40s\" is no port name. Use one from MPI_Open_port, which starts with "
                       "\"%s\".",
                       text, prefix);
    struct sealed sealed = {0};
    if (!unseal(text + strlen(prefix), &sealed) || !vb_name_is_possible(sealed.named.name))
        return vb_fail(false,
                       "the port name is damaged or cut short. Pass on all of it, in a buffer "
                       "of MPI_MAX_PORT_NAME characters.");
    *named = sealed.named;
    return true;
}
