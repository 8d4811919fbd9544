// When the device misbehaves: by seeded chance, or at the point that STRICT_FAIL names.
#include "strict.h"
#include "support/random.h"
#include <time.h>

#define MAX_POINTS 128

static struct point {
    const char *name;
    long passes, first_failure, last_failure;
} points[MAX_POINTS];

int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

uint64_t random_below(uint64_t limit)
{
    static struct rng rng;
    if (!rng.state)
        rng = rng_stream(own_rank());
    return rng_next(&rng) % limit;
}

bool by_chance(int one_in)
{
    return delays == DELAYS_ALWAYS || (delays == DELAYS_SOMETIMES && random_below(one_in) == 0);
}

int64_t maybe_later(int one_in)
{
    if (!by_chance(one_in))
        return 0;
    int64_t longest = delays == DELAYS_ALWAYS ? 20 * MILLISECOND : 200 * MICROSECOND;
    return now() + longest / 2 + (int64_t)random_below(longest / 2);
}

// STRICT_FAIL is a list of POINT[:PASS[+]][@RANK], with commas between.
static void read_orders(struct point *point)
{
    size_t length = strlen(point->name);
    for (char *at = getenv("STRICT_FAIL"); at && *at; at += strcspn(at, ",")) {
        at += *at == ',';
        if (strcspn(at, ":@,") != length || strncmp(at, point->name, length) != 0)
            continue;
        at += length;
        long pass = *at == ':' ? strtol(at + 1, &at, 10) : 1;
        bool persists = *at == '+';
        at += persists;
        if (*at != '@' || strtol(at + 1, &at, 10) == own_rank()) {
            point->first_failure = pass;
            point->last_failure = persists ? INT64_MAX : pass;
        }
    }
}

static struct point *point_named(const char *name)
{
    struct point *point = points;
    while (point->name && point->name != name && strcmp(point->name, name) != 0)
        point++;
    if (!point->name) {
        REQUIRE(point + 1 < points + MAX_POINTS, "usage", "MAX_POINTS is too small");
        point->name = name;
        read_orders(point);
    }
    return point;
}

bool injected(const char *name)
{
    struct point *point = point_named(name);
    point->passes++;
    if (point->passes == point->first_failure)
        note("injecting a failure at %s:%ld", name, point->passes);
    return point->passes >= point->first_failure && point->passes <= point->last_failure;
}

// Tells a sweep which points there are to fail.
__attribute__((destructor)) static void print_census(void)
{
    if (getenv("STRICT_CENSUS"))
        for (struct point *point = points; point->name; point++)
            note("census %s %ld", point->name, point->passes);
}
