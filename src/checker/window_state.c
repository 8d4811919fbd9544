#include "checker/window_state.h"
#include "util/memory.h"

static struct vb_map by_context;

struct vb_checked_window *vb_checked_window_of(struct vb_win *win)
{
    struct vb_checked_window *window = vb_map_get(&by_context, vb_key(win->comm->context));
    if (window)
        return window;
    vb_map_put(&by_context, vb_key(win->comm->context), window = VB_NEW(struct vb_checked_window));
    window->win = win;
    window->context = win->comm->context;
    vb_list_init(&window->busy_partners);
    vb_list_init(&window->until_epoch_ends);
    vb_list_init(&window->exposures);
    return window;
}

struct vb_window_partner *vb_window_partner_of(struct vb_checked_window *window, int rank)
{
    struct vb_window_partner *partner = vb_rank_table_get(&window->partners, rank);
    if (partner)
        return partner;
    partner = VB_NEW(struct vb_window_partner);
    vb_rank_table_put(&window->partners, window->win->size, rank, partner);
    partner->window = window;
    partner->rank = rank;
    partner->id = vb_comm_peer_id(window->win->comm, rank);
    vb_list_init(&partner->unsent);
    vb_list_init(&partner->busy);
    vb_list_init(&partner->pending);
    for (int kind = 0; kind < VB_OPEN_KINDS; kind++)
        vb_list_init(&partner->open[kind]);
    return partner;
}

void vb_checked_window_free(struct vb_checked_window *window)
{
    size_t position = 0;
    for (struct vb_window_partner *partner;
         (partner = vb_rank_table_next(&window->partners, &position)); free(partner)) {
        vb_list_remove(&partner->unsent);
        vb_bytes_free(&partner->log);
    }
    vb_rank_table_clear(&window->partners);
    vb_map_remove(&by_context, vb_key(window->context));
    free(window);
}
