// The devices that can be posed as, and the variables that choose one.
#include "strict.h"
#include "support/check.h"
#include <stdio.h>

struct profile profile;
enum delays delays;
int datagram_faults;
bool forbids_rnr;

#define MLX5                                                                                       \
    .provider = &mlx5_provider, .vendor = 0x02c9, .has_atomics = true, .vectors = 63,              \
    .max_sge = 30, .max_read_sge = 30, .max_rd_atomic = 16, .max_wr = 8192, .max_srq_wr = 32767,   \
    .max_cqe = (1 << 22) - 1, .max_qp = 1 << 17, .max_mr = 1 << 24, .max_message = 1 << 30,        \
    .max_pinned = SIZE_MAX

static const struct profile profiles[] = {
    {.name = "mlx5", MLX5, .mtu = IBV_MTU_1024},
    {.name = "lid", MLX5, .mtu = IBV_MTU_4096, .is_infiniband = true, .withholds_last_wqe = true},
    {.name = "subnets", MLX5, .mtu = IBV_MTU_1024, .has_subnets = true},
    {.name = "bnxt_re",
     .provider = &bnxt_re_provider,
     .vendor = 0x14e4,
     .has_atomics = true,
     .vectors = 8,
     .max_sge = 6,
     .max_read_sge = 6,
     .max_rd_atomic = 126,
     .max_wr = 65406,
     .max_srq_wr = 65534,
     .max_cqe = (1 << 20) - 1,
     .max_qp = 1 << 16,
     .max_mr = 1 << 18,
     .max_message = 1 << 30,
     .max_pinned = SIZE_MAX,
     .mtu = IBV_MTU_1024},
    {.name = "irdma",
     .provider = &irdma_provider,
     .vendor = 0x8086,
     .vectors = 4,
     .max_sge = 13,
     .max_read_sge = 13,
     .max_rd_atomic = 127,
     .max_wr = 4063,
     .max_cqe = (1 << 20) - 2,
     .max_qp = 1 << 12,
     .max_mr = 1 << 22,
     .max_message = INT32_MAX,
     .max_pinned = SIZE_MAX,
     .mtu = IBV_MTU_1024},
    {.name = "meagre",
     .provider = &meagre_provider,
     .vectors = 1,
     .max_sge = 3,
     .max_read_sge = 1,
     .max_rd_atomic = 4,
     .max_wr = 1024,
     .max_cqe = 32767,
     .max_qp = 1 << 15,
     .max_mr = 256,
     .max_message = 256 << 10,
     .max_pinned = 128 << 20,
     .mtu = IBV_MTU_1024},
    {0},
};

long own_rank(void)
{
    return strtol(test_variable("PMI_RANK", "0"), NULL, 10);
}

// Reads [DEVICE:]VALUE[@RANK], and moves past it. NULL if it is for another device or rank.
static const char *next_value(const char **list, int device)
{
    static char value[32];
    const char *item = *list;
    *list += strcspn(item, ",");
    *list += **list == ',';
    bool applies = true;
    if (item[strcspn(item, ":,")] == ':') {
        applies = strtol(item, NULL, 10) == device;
        item = strchr(item, ':') + 1;
    }
    int length = (int)strcspn(item, "@,");
    snprintf(value, sizeof value, "%.*s", length, item);
    if (item[length] == '@' && strtol(item + length + 1, NULL, 10) != own_rank())
        return NULL;
    return applies ? value : NULL;
}

const char *variable_text(const char *variable, int device, const char *fallback)
{
    static char last[32];
    const char *text = fallback;
    for (const char *list = test_variable(variable, ""), *value; *list;)
        if ((value = next_value(&list, device)))
            text = memcpy(last, value, sizeof last);
    return text;
}

bool variable_lists(const char *variable, int device)
{
    for (const char *list = test_variable(variable, ""), *value; *list;)
        if ((value = next_value(&list, NO_DEVICE)) && strtol(value, NULL, 10) == device)
            return true;
    return false;
}

int variable_choice(const char *variable, int device, const char *const *words)
{
    const char *value = variable_text(variable, device, words[0]);
    for (int index = 0; words[index]; index++)
        if (strcmp(value, words[index]) == 0)
            return index;
    violation("usage", "%s cannot be \"%s\"", variable, value);
}

size_t variable_number(const char *variable, size_t fallback, size_t most)
{
    const char *value = variable_text(variable, NO_DEVICE, NULL);
    if (!value)
        return fallback;
    char *end;
    size_t number = strtoull(value, &end, 0);
    REQUIRE(end > value && !*end && number <= most, "usage", "%s cannot be \"%s\"", variable,
            value);
    return number;
}

static int chosen_datagram_faults(void)
{
    const char *variable = "STRICT_DATAGRAM_FAULTS";
    if (delays == DELAYS_NEVER && !variable_text(variable, NO_DEVICE, NULL))
        return 0;
    static const int one_in[] = {100, 0, 10};
    return one_in[variable_choice(variable, NO_DEVICE, WORDS("sometimes", "never", "often"))];
}

void profile_load(void)
{
    if (profile.name)
        return;
    REQUIRE(getenv("STRICT_FABRIC"), "usage", "set STRICT_FABRIC to a folder for the processes");
    const char *name = variable_text("STRICT_PROFILE", NO_DEVICE, profiles->name);
    const struct profile *found = profiles;
    while (found->name && strcmp(found->name, name) != 0)
        found++;
    REQUIRE(found->name, "usage", "STRICT_PROFILE cannot be \"%s\"", name);
    profile = *found;
    profile.max_pinned = variable_number("STRICT_MEMLOCK", profile.max_pinned, SIZE_MAX);
    profile.max_qp = (int)variable_number("STRICT_MAX_QP", profile.max_qp, 1 << 24);
    if (variable_text("STRICT_MTU", NO_DEVICE, NULL))
        profile.mtu = IBV_MTU_256 + variable_choice("STRICT_MTU", NO_DEVICE,
                                                    WORDS("256", "512", "1024", "2048", "4096"));
    delays = variable_choice("STRICT_DELAYS", NO_DEVICE, WORDS("sometimes", "never", "always"));
    datagram_faults = chosen_datagram_faults();
    forbids_rnr = variable_choice("STRICT_RNR", NO_DEVICE, WORDS("retry", "fail"));
    adapters_describe();
}
