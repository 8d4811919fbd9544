// Protection domains, thread domains, and the parent domains that join one of each.
#include "strict.h"

struct td {
    struct ibv_td verbs;
    struct solitude solitude;
    int parents;
};

static struct pd *pd_new(struct ibv_context *context)
{
    struct pd *pd = allocate(sizeof *pd);
    *pd = (struct pd){.verbs.context = context, .protection = pd};
    context_of(context)->children++;
    return pd;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    ENTER();
    return injected(__func__) ? null_with(ENOMEM) : &pd_new(context)->verbs;
}

static bool is_parent_domain(struct ibv_pd *pd)
{
    return pd_of(pd)->protection != pd_of(pd);
}

struct ibv_pd *parent_domain_alloc(struct ibv_context *context,
                                   struct ibv_parent_domain_init_attr *init)
{
    ENTER();
    if (!init->pd || init->comp_mask || is_parent_domain(init->pd))
        return null_with(EINVAL);
    if (injected("ibv_alloc_parent_domain"))
        return null_with(ENOMEM);
    struct pd *parent = pd_new(context);
    parent->protection = pd_of(init->pd);
    parent->protection->children++;
    parent->td = (struct td *)init->td;
    if (parent->td)
        parent->td->parents++;
    return &parent->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    ENTER();
    REQUIRE(pd_of(pd)->children == 0, "leak",
            "a domain is freed with %d regions, queues, address handles or parent domains left",
            pd_of(pd)->children);
    if (is_parent_domain(pd))
        pd_of(pd)->protection->children--;
    if (pd_of(pd)->td)
        pd_of(pd)->td->parents--;
    context_of(pd->context)->children--;
    free(pd);
    return injected(__func__) ? errno = EIO : 0;
}

struct ibv_td *td_alloc(struct ibv_context *context, struct ibv_td_init_attr *init)
{
    ENTER();
    if (init->comp_mask)
        return null_with(EINVAL);
    if (injected("ibv_alloc_td"))
        return null_with(ENOMEM);
    struct td *td = allocate(sizeof *td);
    td->verbs.context = context;
    context_of(context)->children++;
    return &td->verbs;
}

int td_dealloc(struct ibv_td *td)
{
    ENTER();
    REQUIRE(((struct td *)td)->parents == 0, "leak",
            "a thread domain is freed before its parent domains");
    context_of(td->context)->children--;
    free(td);
    return injected("ibv_dealloc_td") ? EIO : 0;
}

struct solitude *solitude_of(struct ibv_pd *pd)
{
    return pd_of(pd)->td ? &pd_of(pd)->td->solitude : NULL;
}
