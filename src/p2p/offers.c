#include "p2p/offers.h"
#include "util/memory.h"

struct vb_offers {
    uint64_t arrived, sent;
    uint64_t last_unwatched;     // The number of the last message whose envelope we do not keep.
    struct vb_map held, watches; // By envelope.
};

static struct vb_offers *offers_of(struct vb_peer *peer)
{
    if (vb_unlikely(!peer->offers))
        peer->offers = vb_alloc_zeroed(1, sizeof *peer->offers);
    return peer->offers;
}

uint64_t *vb_offers_arrived(struct vb_peer *from)
{
    return &offers_of(from)->arrived;
}

uint64_t vb_offers_terms(struct vb_peer *to, const struct vb_envelope *envelope)
{
    if (!vb_offers_apply(to, envelope))
        return VB_TAKES_NO_OFFER;
    const struct vb_offers *offers = offers_of(to);
    if (vb_map_get(&offers->held, vb_envelope_key(envelope)))
        return 0;
    return vb_map_get(&offers->watches, vb_envelope_key(envelope)) ? VB_TAKES_NO_OFFER
                                                                   : offers->last_unwatched;
}

struct vb_offer *vb_offers_count_sent(struct vb_peer *to, const struct vb_envelope *envelope,
                                      struct vb_offer_watch *watch)
{
    struct vb_offers *offers = offers_of(to);
    struct vb_offer *held =
        offers->held.count ? vb_map_remove(&offers->held, vb_envelope_key(envelope)) : NULL;
    offers->sent++;
    if (!watch || watch->least_arrived == VB_TAKES_NO_OFFER) {
        offers->last_unwatched = offers->sent;
        free(held);
        return NULL;
    }
    // One that takes a held offer needs no watch: the next is made only once it has arrived.
    if (!held) {
        watch->number = offers->sent;
        vb_map_put(&offers->watches, vb_envelope_key(envelope), watch);
    }
    return held;
}

void vb_offers_stop_watching(struct vb_peer *to, const struct vb_envelope *envelope,
                             struct vb_offer_watch *watch)
{
    if (watch->number)
        vb_map_remove(&to->offers->watches, vb_envelope_key(envelope));
    watch->number = 0;
}

struct vb_offer_watch *vb_offers_take_in(struct vb_peer *from, const struct vb_offer *offer)
{
    struct vb_offers *offers = offers_of(from);
    struct vb_offer_watch *watch = vb_map_get(&offers->watches, vb_envelope_key(&offer->envelope));
    if (watch && watch->number > offer->arrived) {
        if (offer->arrived < watch->least_arrived)
            return NULL;
        vb_offers_stop_watching(from, &offer->envelope, watch);
        return watch;
    }
    vb_offers_discard(from, &offer->envelope);
    if (offer->arrived >= offers->last_unwatched && vb_offers_apply(from, &offer->envelope))
        vb_map_put(&offers->held, vb_envelope_key(&offer->envelope),
                   vb_duplicate(offer, sizeof *offer));
    return NULL;
}

void vb_offers_discard(struct vb_peer *from, const struct vb_envelope *envelope)
{
    free(vb_map_remove(&offers_of(from)->held, vb_envelope_key(envelope)));
}

void vb_offers_discard_all(struct vb_peer *failed)
{
    if (!failed->offers)
        return;
    vb_map_free_values(&failed->offers->held);
}
