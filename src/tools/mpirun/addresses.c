#include "tools/mpirun/addresses.h"
#include "util/memory.h"

enum { BLOCK_RANKS = 128 };

struct address_block {
    struct vb_list link; // In `with_news`, or leading to itself.
    int job, missing;
    bool is_fetched;
    struct vb_bytes records;       // As in TO_ADDRESSES, in the order of their coming.
    uint32_t text_at[BLOCK_RANKS]; // In `records`; 0 if unknown.
    struct subscriber {
        struct branch *branch;
        size_t sent;
    } * subscribers;
    size_t subscriber_count;
};

static struct vb_list with_news = VB_LIST_INIT(with_news);

static struct address_block *block_of(struct address_book *book, int rank)
{
    struct address_block *block = vb_map_get(&book->blocks, vb_key(rank / BLOCK_RANKS));
    if (block)
        return block;
    block = VB_NEW(struct address_block);
    vb_list_init(&block->link);
    block->job = book->job;
    block->missing = (int)vb_min(BLOCK_RANKS, book->size - rank / BLOCK_RANKS * BLOCK_RANKS);
    vb_map_put(&book->blocks, vb_key(rank / BLOCK_RANKS), block);
    return block;
}

static void note_news(struct address_block *block)
{
    if (block->subscriber_count && vb_list_is_empty(&block->link))
        vb_list_append(&with_news, &block->link);
}

void addresses_add(struct address_book *book, int rank, const char *address)
{
    struct address_block *block = block_of(book, rank);
    if (block->text_at[rank % BLOCK_RANKS])
        return;
    vb_wire_put(&block->records, rank);
    block->text_at[rank % BLOCK_RANKS] = (uint32_t)vb_bytes_size(&block->records);
    vb_wire_put_text(&block->records, address);
    block->missing--;
    note_news(block);
}

const char *addresses_find(const struct address_book *book, int rank)
{
    const struct address_block *block = vb_map_get(&book->blocks, vb_key(rank / BLOCK_RANKS));
    if (!block || !block->text_at[rank % BLOCK_RANKS])
        return NULL;
    struct vb_reader records = vb_bytes_reader(&block->records);
    records.next += block->text_at[rank % BLOCK_RANKS];
    return vb_wire_get_text(&records);
}

void addresses_subscribe(struct address_book *book, int rank, struct branch *branch)
{
    struct address_block *block = block_of(book, rank);
    block->subscribers =
        vb_realloc(block->subscribers, block->subscriber_count + 1, sizeof *block->subscribers);
    block->subscribers[block->subscriber_count++] = (struct subscriber){branch, 0};
    note_news(block);
}

bool addresses_must_fetch(struct address_book *book, int rank)
{
    struct address_block *block = block_of(book, rank);
    bool was_fetched = block->is_fetched;
    block->is_fetched = true;
    return block->missing && !was_fetched;
}

static void send_news(const struct address_block *block, struct subscriber *subscriber)
{
    size_t size = vb_bytes_size(&block->records);
    if (subscriber->sent == size)
        return;
    struct vb_bytes message = branches_begin(TO_ADDRESSES, subscriber->branch->hosts[0]);
    vb_wire_put(&message, block->job);
    vb_bytes_append(&message, vb_bytes_front(&block->records) + subscriber->sent,
                    size - subscriber->sent);
    branch_send(subscriber->branch, &message);
    subscriber->sent = size;
}

void addresses_send_news(void)
{
    VB_LIST_EACH (link, &with_news) {
        struct address_block *block = VB_CONTAINER(link, struct address_block, link);
        for (size_t index = 0; index < block->subscriber_count; index++)
            send_news(block, &block->subscribers[index]);
        vb_list_detach(link);
    }
}

void addresses_clear(struct address_book *book)
{
    size_t position = 0;
    for (struct address_block *block; (block = vb_map_next(&book->blocks, &position));) {
        vb_list_remove(&block->link);
        vb_bytes_free(&block->records);
        free(block->subscribers);
        free(block);
    }
    vb_map_clear(&book->blocks);
}
