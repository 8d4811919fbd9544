// An index maps an envelope to the oldest of a headless ring of entries that have it.
#include "p2p/match.h"
#include "util/map.h"

struct vb_list vb_posted = VB_LIST_INIT(vb_posted), vb_unexpected = VB_LIST_INIT(vb_unexpected);

static struct vb_map posted_index, unexpected_index;
static size_t posted_by_pattern[VB_PATTERNS]; // Of the indexed ones.
static uint64_t last_sequence;

static int pattern_of(const struct vb_envelope *wanted)
{
    return (wanted->source == MPI_ANY_SOURCE) | (wanted->tag == MPI_ANY_TAG) << 1;
}

static struct vb_key key_of(const struct vb_envelope *envelope, int pattern)
{
    uint32_t source = pattern & 1 ? MPI_ANY_SOURCE : envelope->source;
    uint32_t tag = pattern & 2 ? MPI_ANY_TAG : envelope->tag;
    return (struct vb_key){envelope->context, (uint64_t)source << 32 | tag};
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

static void index_new_receives(void)
{
    struct vb_list *link = vb_posted.previous;
    while (link != &vb_posted && !entry_of(link)->sequence)
        link = link->previous;
    for (link = link->next; link != &vb_posted; link = link->next) {
        struct vb_posted *entry = entry_of(link);
        entry->sequence = ++last_sequence;
        posted_by_pattern[pattern_of(&entry->envelope)]++;
        index_add(&posted_index, key_of(&entry->envelope, 0), &entry->alike);
    }
}

void vb_posted_unindex(struct vb_posted *entry)
{
    posted_by_pattern[pattern_of(&entry->envelope)]--;
    index_remove(&posted_index, key_of(&entry->envelope, 0), &entry->alike);
}

struct vb_posted *vb_posted_search(const struct vb_envelope *sent)
{
    index_new_receives();
    struct vb_posted *oldest = NULL;
    for (int pattern = 0; pattern < VB_PATTERNS; pattern++) {
        if (!posted_by_pattern[pattern])
            continue;
        struct vb_list *link = vb_map_get(&posted_index, key_of(sent, pattern));
        struct vb_posted *entry = link ? VB_CONTAINER(link, struct vb_posted, alike) : NULL;
        if (entry && (!oldest || entry->sequence < oldest->sequence))
            oldest = entry;
    }
    return oldest;
}

static struct vb_unexpected *message_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct vb_unexpected, in_order);
}

static void index_new_messages(int pattern)
{
    struct vb_list *link = vb_unexpected.previous;
    while (link != &vb_unexpected && !(message_of(link)->indexed & 1 << pattern))
        link = link->previous;
    for (link = link->next; link != &vb_unexpected; link = link->next) {
        struct vb_unexpected *message = message_of(link);
        message->indexed |= 1 << pattern;
        index_add(&unexpected_index, key_of(&message->envelope, pattern), &message->alike[pattern]);
    }
}

void vb_unexpected_remove(struct vb_unexpected *message)
{
    vb_list_remove(&message->in_order);
    for (int pattern = 0; message->indexed >> pattern; pattern++)
        if (message->indexed & 1 << pattern)
            index_remove(&unexpected_index, key_of(&message->envelope, pattern),
                         &message->alike[pattern]);
}

struct vb_unexpected *vb_unexpected_search(struct vb_envelope wanted)
{
    struct vb_unexpected *oldest = message_of(vb_unexpected.next);
    if (vb_envelope_matches(&wanted, &oldest->envelope))
        return oldest;
    int pattern = pattern_of(&wanted);
    index_new_messages(pattern);
    struct vb_list *link = vb_map_get(&unexpected_index, key_of(&wanted, 0));
    return link ? VB_CONTAINER(link - pattern, struct vb_unexpected, alike) : NULL;
}
