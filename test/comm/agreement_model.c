// All members of an agreement run in one process, in trees of every shape. Seeded chance orders
// their starts, their messages, their deaths, which may fall between two sends, and when each finds
// out. All survivors end with one decision, which has their votes, and forget it.
//
// build: unit
// run: on=host
#include "comm/agreement.h"
#include "support/random.h"

#define MOST_DEATHS 40

struct decision {
    int32_t serial, flags, failed_count, failed[MOST_DEATHS];
    int32_t acknowledged_count;
};

struct message {
    struct message *next;
    int from;
    struct vb_agreement_message *body;
};

static struct member {
    struct vb_agreement agreement;
    bool has_started, is_dead, has_decided;
    int sends_left; // Until it dies; negative if it does not.
    int flag;
    struct decision decision;
    struct message *inbox;
    struct vb_member_set peers;
    struct vb_member_set cut; // Those to whom its connection has broken.
} * members;

static struct rng rng;
static int size, radix, serial, dead[MOST_DEATHS], dead_count, dead_at_start;
static int64_t sent, in_flight;
static int64_t delay_of_dead = 1; // Last words may come long after word of the death.
static bool is_announcement;
static int breaks_left; // Of connections between the living.

static const struct decision announcement = {.serial = -1};

static void kill_member(int number)
{
    if (!members[number].is_dead)
        dead[dead_count++] = number;
    members[number].is_dead = true;
}

static void send_message(struct vb_agreement *agreement, int to,
                         const struct vb_agreement_message *body, size_t bytes)
{
    struct member *sender = &members[agreement->member];
    CHECK(vb_agreement_message_fits(body, bytes, size));
    if (sender->sends_left-- == 0)
        kill_member(agreement->member);
    if (sender->is_dead || vb_member_set_has(&sender->cut, to))
        return;
    vb_member_set_add(&sender->peers, to);
    struct message **end = &members[to].inbox;
    while (*end)
        end = &(*end)->next;
    *end = test_alloc(sizeof **end);
    **end = (struct message){NULL, agreement->member, memcpy(test_alloc(bytes), body, bytes)};
    sent++;
    in_flight++;
}

static void decide(struct vb_agreement *agreement)
{
    struct decision decision = {++serial, agreement->flags[0], agreement->failed.count,
                                .acknowledged_count = agreement->acknowledged.count};
    for (int at = 0; at < decision.failed_count; at++)
        decision.failed[at] = agreement->failed.members[at];
    vb_agreement_adopt(agreement, &decision, sizeof decision);
}

static void decided(struct vb_agreement *agreement)
{
    struct member *member = &members[agreement->member];
    CHECK(!member->has_decided);
    member->has_decided = true;
    member->decision = *(const struct decision *)agreement->decision;
}

static void start(struct member *member)
{
    member->has_started = true;
    if (is_announcement)
        vb_agreement_adopt(&member->agreement, &announcement, sizeof announcement);
}

// These two do as comm/consensus.c does.
static void inform_neighbours(struct member *member)
{
    for (int side = -1; is_announcement && size > 1 && side <= 1; side += 2)
        vb_agreement_inform(&member->agreement, (member->agreement.member + side + size) % size);
}

static void deliver(struct member *member, const struct message *message)
{
    int step = message->body->step;
    if (member->is_dead ||
        (!is_announcement && vb_member_set_has(&member->agreement.failed, message->from)))
        return;
    if (member->agreement.is_over) {
        if (step != VB_AGREE_FORGET)
            send_message(&member->agreement, message->from,
                         &(struct vb_agreement_message){.step = VB_AGREE_FORGET},
                         sizeof(struct vb_agreement_message));
        return;
    }
    bool is_news = !member->has_started;
    if (is_news) {
        CHECK_EQ(step, VB_AGREE_DECISION);
        start(member);
    }
    vb_agreement_receive(&member->agreement, message->from, message->body);
    if (is_news)
        inform_neighbours(member);
    vb_agreement_advance(&member->agreement);
}

// The oldest message of some sender.
static void take_message(struct member *member)
{
    struct message *chosen = member->inbox, **place = &member->inbox;
    while (chosen->next && !rng_one_in(&rng, 3))
        chosen = chosen->next;
    while ((*place)->from != chosen->from)
        place = &(*place)->next;
    chosen = *place;
    if (members[chosen->from].is_dead && !rng_one_in(&rng, delay_of_dead))
        return;
    *place = chosen->next;
    in_flight--;
    deliver(member, chosen);
    free(chosen->body);
    free(chosen);
}

static bool is_busy(const struct member *member)
{
    return member->has_started && !member->is_dead && !member->agreement.is_over;
}

// One that counts another as failed has closed its connection to it, except on hearsay in an
// announcement.
static bool is_lost(const struct member *member, int number)
{
    const struct member *other = &members[number];
    return other->is_dead ||
           vb_member_set_has(is_announcement ? &other->cut : &other->agreement.failed,
                             member->agreement.member);
}

static void find_death(struct member *member, int number)
{
    if (!is_lost(member, number))
        return;
    vb_member_set_add(&member->agreement.failed, number);
    vb_agreement_advance(&member->agreement);
}

// A member is sure to find only the death of the one that it waits for.
static void take_turn(struct member *member)
{
    if (breaks_left && is_busy(member) && rng_one_in(&rng, size)) {
        breaks_left--;
        int other = vb_agreement_awaited(&member->agreement);
        vb_member_set_add(&member->cut, other);
        vb_member_set_add(&members[other].cut, member->agreement.member);
        vb_member_set_add(&member->agreement.failed, other);
        vb_agreement_advance(&member->agreement);
    } else if (!member->has_started && !member->is_dead && !is_announcement) {
        start(member);
        vb_agreement_advance(&member->agreement);
    } else if (member->inbox && !rng_one_in(&rng, 4)) {
        take_message(member);
    } else if (is_busy(member)) {
        find_death(member, dead_count && rng_one_in(&rng, 3)
                               ? dead[rng_below(&rng, dead_count)]
                               : vb_agreement_awaited(&member->agreement));
    }
}

static bool can_move(void)
{
    for (struct member *member = members; member < members + size && !in_flight; member++)
        if ((!member->has_started && !member->is_dead && !is_announcement) ||
            (is_busy(member) && is_lost(member, vb_agreement_awaited(&member->agreement))))
            return true;
    return in_flight;
}

// Roots and inner members die most.
static int pick_victim(void)
{
    int number = (int)rng_below(&rng, size);
    return rng_one_in(&rng, 3)   ? (int)rng_size(&rng, size - 1)
           : rng_one_in(&rng, 2) ? number / radix * radix
                                 : number;
}

static void make_members(int deaths)
{
    static const struct vb_agreement_calls calls = {send_message, decide, decided, NULL};
    members = calloc(size, sizeof *members);
    for (int number = 0; number < size; number++) {
        int flag = rng_one_in(&rng, 1 + size / 16) ? ~(1 << rng_below(&rng, 31)) : -1;
        members[number] =
            (struct member){.agreement = {&calls, number, size, radix, .flags = {flag, -1}},
                            .sends_left = -1,
                            .flag = flag};
    }
    sent = dead_count = 0;
    for (; deaths > 0; deaths--)
        if (rng_one_in(&rng, 4))
            kill_member(pick_victim());
        else
            members[pick_victim()].sends_left = (int)rng_size(&rng, 4 * radix);
    dead_at_start = dead_count;
}

// All know of the first death. Returns the one that has not acknowledged it, or -1.
static int acknowledge_first_death(void)
{
    int laggard = rng_one_in(&rng, 2) ? (int)rng_below(&rng, size) : -1;
    for (int number = 0; dead_count && number < size; number++) {
        if (number != dead[0])
            vb_member_set_add(&members[number].agreement.failed, dead[0]);
        if (number != laggard)
            vb_member_set_add(&members[number].agreement.acknowledged, dead[0]);
    }
    return laggard;
}

static void check_decision(const struct decision *decision, int laggard)
{
    int all_flags = -1, failed_at_start = 0;
    for (int number = 0; number < size; number++) {
        all_flags &= members[number].flag;
        CHECK(members[number].is_dead || !(decision->flags & ~members[number].flag));
    }
    CHECK(!(all_flags & ~decision->flags));
    for (int at = 0; at < decision->failed_count; at++) {
        CHECK(members[decision->failed[at]].is_dead);
        failed_at_start += !members[decision->failed[at]].has_started;
    }
    CHECK_EQ(failed_at_start, dead_at_start);
    if (laggard < 0 || !members[laggard].is_dead)
        CHECK_EQ(decision->acknowledged_count, dead_at_start && laggard < 0);
}

static void check_survivors(int laggard)
{
    const struct member *first = NULL;
    for (struct member *member = members; member < members + size; member++) {
        if (member->is_dead)
            continue;
        first = first ?: member;
        for (int at = 0; at < member->agreement.failed.count; at++)
            CHECK(members[member->agreement.failed.members[at]].is_dead);
        CHECK_EQ(member->has_decided, !is_announcement || first->has_decided);
        CHECK(member->agreement.is_over || !member->has_decided);
        CHECK_BYTES(&member->decision, &first->decision, sizeof first->decision);
    }
    if (first && !is_announcement)
        check_decision(&first->decision, laggard);
}

// Returns the most peers of any member.
static int run(int deaths)
{
    make_members(deaths);
    int laggard = acknowledge_first_death(), most_peers = 0, breaks = breaks_left;
    for (int64_t count = is_announcement ? 1 + rng_size(&rng, 5) : 0; count > 0; count--) {
        struct member *member = &members[rng_below(&rng, size)];
        if (!member->has_started && !member->is_dead) {
            start(member);
            inform_neighbours(member);
            vb_agreement_advance(&member->agreement);
        }
    }
    while (can_move())
        for (int turn = 0; turn < size; turn++) {
            struct member *member = &members[rng_below(&rng, size)];
            // What comes before the start of an agreement is kept until then.
            if (member->has_started || member->is_dead || is_announcement || rng_one_in(&rng, 3))
                take_turn(member);
        }
    if (breaks == breaks_left)
        check_survivors(laggard);
    else // The members may have split into parts, but none is left waiting.
        for (struct member *member = members; member < members + size; member++)
            CHECK(!is_busy(member));
    for (struct member *member = members; member < members + size; member++) {
        most_peers = (int)vb_max(most_peers, member->peers.count);
        free(member->peers.members);
        free(member->cut.members);
        vb_agreement_clear(&member->agreement);
    }
    free(members);
    return most_peers;
}

int main(void)
{
    rng = rng_stream(0);
    for (int round = 0; round < quick_or_full(10000, 100000); round++) {
        size = 1 + (int)rng_size(&rng, round % 50 ? 40 : 600);
        radix = (int)rng_between(&rng, 2, 8);
        is_announcement = rng_one_in(&rng, 3);
        breaks_left = size <= MOST_DEATHS && rng_one_in(&rng, 4) ? (int)rng_between(&rng, 1, 3) : 0;
        delay_of_dead = rng_between(&rng, 1, 30);
        test_case("round %d: %d members, radix %d", round, size, radix);
        run((int)rng_size(&rng, vb_min(size, MOST_DEATHS)));
    }
    size = quick_or_full(4096, 128000);
    radix = 8;
    is_announcement = false;
    breaks_left = 0;
    test_case("%d members", size);
    CHECK_EQ(run(0), quick_or_full(28, 38));
    CHECK_EQ(sent, 4 * (size - 1));
    return 0;
}
