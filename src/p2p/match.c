// An index maps an envelope to the oldest of a headless ring of entries that have it.
#include "p2p/match.h"
#include "util/map.h"
#include <string.h>

static int pattern_of(const struct vb_envelope *wanted)
{
    return (wanted->source == MPI_ANY_SOURCE) | (wanted->tag == MPI_ANY_TAG) << 1;
}

static struct vb_key key_of(const struct vb_envelope *envelope, int pattern)
{
    int32_t source = pattern & 1 ? MPI_ANY_SOURCE : envelope->source;
    int32_t tag = pattern & 2 ? MPI_ANY_TAG : envelope->tag;
    return vb_envelope_key(&(struct vb_envelope){envelope->context, source, tag});
}

static void index_add(struct vb_map *index, struct vb_key key, struct vb_list *link)
{
    struct vb_list *oldest = vb_map_get_or_put(index, key, link);
    if (oldest == link)
        vb_list_init(link);
    else
        vb_list_append(oldest, link);
}

static void index_remove(struct vb_map *index, struct vb_key key, struct vb_list *link)
{
    if (link->next == link)
        vb_map_remove(index, key);
    else if (vb_map_get(index, key) == link)
        vb_map_put(index, key, link->next);
    vb_list_remove(link);
}

static struct vb_posted *entry_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct vb_posted, in_order);
}

// The oldest is always looked at first, and may be a wildcard that would cost each search a lookup.
static void index_new_receives(struct vb_endpoint *endpoint)
{
    struct vb_list *link = endpoint->posted.previous;
    while (link != endpoint->posted.next && !entry_of(link)->sequence)
        link = link->previous;
    for (link = link->next; link != &endpoint->posted; link = link->next) {
        struct vb_posted *entry = entry_of(link);
        entry->sequence = ++endpoint->last_sequence;
        endpoint->indexed_by_pattern[pattern_of(&entry->envelope)]++;
        index_add(&endpoint->posted_index, key_of(&entry->envelope, 0), &entry->alike);
    }
}

void vb_posted_unindex(struct vb_endpoint *endpoint, struct vb_posted *entry)
{
    if (endpoint->last_passed == &entry->in_order)
        endpoint->last_passed = NULL;
    endpoint->indexed_by_pattern[pattern_of(&entry->envelope)]--;
    index_remove(&endpoint->posted_index, key_of(&entry->envelope, 0), &entry->alike);
}

// A series of messages with one envelope goes on behind the receives that its first passed over,
// such as another thread's.
static struct vb_posted *next_in_series(struct vb_endpoint *endpoint,
                                        const struct vb_envelope *sent)
{
    struct vb_key key = vb_envelope_key(sent);
    struct vb_list *link = endpoint->last_passed ? endpoint->last_passed->next : &endpoint->posted;
    return link != &endpoint->posted && memcmp(&key, &endpoint->series, sizeof key) == 0 &&
                   vb_envelope_matches(&entry_of(link)->envelope, sent)
               ? entry_of(link)
               : NULL;
}

struct vb_posted *vb_posted_search(struct vb_endpoint *endpoint, const struct vb_envelope *sent)
{
    struct vb_posted *oldest = next_in_series(endpoint, sent);
    if (oldest)
        return oldest;
    index_new_receives(endpoint);
    for (int pattern = 0; pattern < VB_PATTERNS; pattern++) {
        if (!endpoint->indexed_by_pattern[pattern])
            continue;
        struct vb_list *link = vb_map_get(&endpoint->posted_index, key_of(sent, pattern));
        struct vb_posted *entry = link ? VB_CONTAINER(link, struct vb_posted, alike) : NULL;
        if (entry && (!oldest || entry->sequence < oldest->sequence))
            oldest = entry;
    }
    struct vb_list *passed = oldest ? oldest->in_order.previous : &endpoint->posted;
    endpoint->last_passed =
        passed != &endpoint->posted && entry_of(passed)->sequence ? passed : NULL;
    endpoint->series = vb_envelope_key(sent);
    return oldest;
}

static struct vb_unexpected *message_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct vb_unexpected, in_order);
}

static void index_new_messages(struct vb_endpoint *endpoint, int pattern)
{
    struct vb_list *link = endpoint->unexpected.previous;
    while (link != &endpoint->unexpected && !(message_of(link)->indexed & 1 << pattern))
        link = link->previous;
    for (link = link->next; link != &endpoint->unexpected; link = link->next) {
        struct vb_unexpected *message = message_of(link);
        message->indexed |= 1 << pattern;
        index_add(&endpoint->unexpected_index, key_of(&message->envelope, pattern),
                  &message->alike[pattern]);
    }
}

void vb_unexpected_remove(struct vb_endpoint *endpoint, struct vb_unexpected *message)
{
    vb_list_remove(&message->in_order);
    for (int pattern = 0; message->indexed >> pattern; pattern++)
        if (message->indexed & 1 << pattern)
            index_remove(&endpoint->unexpected_index, key_of(&message->envelope, pattern),
                         &message->alike[pattern]);
}

struct vb_unexpected *vb_unexpected_search(struct vb_endpoint *endpoint, struct vb_envelope wanted)
{
    struct vb_list *next = endpoint->unexpected.next;
    for (int looks = 0; looks < VB_UNHASHED_LOOKS; looks++, next = next->next) {
        if (next == &endpoint->unexpected)
            return NULL;
        if (vb_envelope_matches(&wanted, &message_of(next)->envelope))
            return message_of(next);
    }
    int pattern = pattern_of(&wanted);
    index_new_messages(endpoint, pattern);
    struct vb_list *link = vb_map_get(&endpoint->unexpected_index, key_of(&wanted, 0));
    return link ? VB_CONTAINER(link - pattern, struct vb_unexpected, alike) : NULL;
}
