// What rdma-core's providers make of a request for a queue: whether they refuse it and how, the
// inline bytes that they grant, and the bytes that its ring pins.
#include "strict.h"
#include <unistd.h>

#define SGE_SIZE ((size_t)16)

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static size_t pages(size_t size)
{
    return round_up(size, getpagesize());
}

static size_t power_of_two(size_t least)
{
    size_t power = least > 0;
    while (power < least)
        power *= 2;
    return power;
}

static bool is_within_limits(const struct ibv_qp_cap *cap)
{
    uint32_t max_wr = profile.max_wr, max_sge = profile.max_sge;
    return cap->max_send_wr <= max_wr && cap->max_recv_wr <= max_wr &&
           cap->max_send_sge <= max_sge && cap->max_recv_sge <= max_sge;
}

static struct grant refusal(int error)
{
    errno = error;
    return (struct grant){0};
}

// The segments before the data. Unless told otherwise, it leaves room to bind a memory window.
static size_t mlx5_overhead(const struct ibv_qp_init_attr_ex *init)
{
    uint64_t operations = send_operations(init);
    if (init->qp_type == IBV_QPT_UD)
        return 64;
    if (operations & (IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV))
        return 192;
    if (operations & ATOMIC_OPERATIONS)
        return 48;
    return operations & RDMA_OPERATIONS ? 32 : 16;
}

// As mlx5_calc_sq_size and mlx5_calc_rq_size: each send entry has room for the worst case.
static struct grant mlx5_grant(const struct ibv_qp_init_attr_ex *init)
{
    const struct ibv_qp_cap *cap = &init->cap;
    size_t overhead = mlx5_overhead(init);
    size_t data = cap->max_inline_data ? round_up(4 + (size_t)cap->max_inline_data, 16) : 0;
    size_t entry = round_up(overhead + larger(SGE_SIZE * cap->max_send_sge, data), 64);
    size_t sends = power_of_two(entry * cap->max_send_wr);
    size_t receives =
        power_of_two(cap->max_recv_wr) * power_of_two(SGE_SIZE * larger(cap->max_recv_sge, 1));
    if (!is_within_limits(cap) || entry > 1024 || sends > (size_t)64 << 15)
        return refusal(EINVAL);
    return (struct grant){true, entry > overhead ? entry - overhead - 4 : 0,
                          pages(sends + receives)};
}

static size_t mlx5_cq_bytes(int entries)
{
    return pages(64 * power_of_two(entries + 1));
}

// Where the limit allows, it has twice the entries that were asked for.
static size_t mlx5_srq_bytes(const struct ibv_srq_attr *attr)
{
    size_t entries = 2 * (size_t)attr->max_wr + 1;
    if (entries > (size_t)profile.max_srq_wr)
        entries = attr->max_wr + 1;
    return pages(power_of_two(entries) * power_of_two(SGE_SIZE * (1 + larger(attr->max_sge, 1))));
}

const struct provider mlx5_provider = {mlx5_grant, mlx5_cq_bytes, mlx5_srq_bytes, .has_qp_ex = true,
                                       .has_td = true};

static struct grant meagre_grant(const struct ibv_qp_init_attr_ex *init)
{
    struct grant grant = init->cap.max_inline_data <= 48 ? mlx5_grant(init) : refusal(EINVAL);
    grant.inline_bytes = init->cap.max_inline_data;
    return grant;
}

const struct provider meagre_provider = {.grant = meagre_grant, .cq_bytes = mlx5_cq_bytes};

// Entries are of a fixed 128 bytes, and each send has 16 more for retransmission. A refusal leaves
// errno as it was.
static struct grant bnxt_re_grant(const struct ibv_qp_init_attr_ex *init)
{
    const struct ibv_qp_cap *cap = &init->cap;
    if (!is_within_limits(cap) || cap->max_inline_data > 96)
        return refusal(errno);
    size_t sends = pages((128 + 16) * power_of_two(cap->max_send_wr + 1 + 128));
    size_t receives = init->srq ? 0 : pages(128 * power_of_two(cap->max_recv_wr + 1));
    return (struct grant){true, cap->max_inline_data, sends + receives};
}

static size_t bnxt_re_cq_bytes(int entries)
{
    return pages(32 * power_of_two((2 * entries < profile.max_cqe ? 2 * entries : entries) + 1));
}

static size_t bnxt_re_srq_bytes(const struct ibv_srq_attr *attr)
{
    return pages(128 * power_of_two(attr->max_wr + 1));
}

const struct provider bnxt_re_provider = {bnxt_re_grant, bnxt_re_cq_bytes, bnxt_re_srq_bytes,
                                          .has_qp_ex = true};

// An entry is 1, 2, 4 or 8 quanta of 32 bytes.
static size_t irdma_quanta(size_t fragments, size_t inline_bytes)
{
    if (fragments <= 1 && inline_bytes <= 8)
        return 1;
    if (fragments < 4 && inline_bytes <= 39)
        return 2;
    return fragments < 8 ? 4 : 8;
}

// Immediate data takes a fragment, and 258 quanta of a send queue are reserved.
static struct grant irdma_grant(const struct ibv_qp_init_attr_ex *init)
{
    const struct ibv_qp_cap *cap = &init->cap;
    if (!is_within_limits(cap) || cap->max_inline_data > 101)
        return refusal(EINVAL);
    size_t sends = cap->max_send_wr * irdma_quanta(cap->max_send_sge + 1, cap->max_inline_data);
    size_t receives = cap->max_recv_wr * irdma_quanta(cap->max_recv_sge, 0);
    return (struct grant){true, cap->max_inline_data,
                          pages(32 * power_of_two(sends + 258)) +
                              pages(32 * power_of_two(receives + 1)) + pages(1)};
}

static size_t irdma_cq_bytes(int entries)
{
    return pages((size_t)64 * (entries + 1)) + pages(1);
}

// Before rdma-core 44 it sends only the first SGE of an inline request.
const struct provider irdma_provider = {irdma_grant, irdma_cq_bytes, .inlines_one_sge = true};
