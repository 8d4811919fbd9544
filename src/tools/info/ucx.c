// A site that has made UCX work on its fabric has written down in UCX's variables much of what
// Verbatim needs to know.
#include "tools/info/info.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>
#include <string.h>

// Each gives our value for UCX's, or NULL if it cannot tell. The caller frees it.

static char *same(const char *value)
{
    return vb_format("%s", value);
}

// Verbs ports are written DEVICE:PORT. The others in the list are interfaces for TCP.
static char *ports_among(const char *value)
{
    char *copy = same(value), *rest = copy, *ports = vb_alloc_zeroed(strlen(value) + 1, 1);
    char *end = ports;
    for (const char *name; (name = strtok_r(rest, ",", &rest));)
        if (strchr(name, ':'))
            end += sprintf(end, "%s%s", *ports ? "," : "", name);
    free(copy);
    if (*ports && !strpbrk(value, "^[*"))
        return ports;
    free(ports);
    return NULL;
}

static bool lists_any(const char *list, const char *const *beginnings)
{
    for (; *list; list += strcspn(list, ",")) {
        list += strspn(list, ",\\");
        for (const char *const *word = beginnings; *word; word++)
            if (strncmp(list, *word, strlen(*word)) == 0)
                return true;
    }
    return false;
}

static char *transport_among(const char *value)
{
    static const char *const local[] = {"sm", "shm", "mm", "posix", "sysv", "xpmem", NULL};
    static const char *const verbs[] = {"ib", "rc", "ud", "dc", NULL};
    bool has_local = lists_any(value, local), has_verbs = lists_any(value, verbs);
    bool has_tcp = strstr(value, "tcp");
    if (*value == '^' || !(has_verbs || has_local || has_tcp))
        return NULL;
    if (has_verbs)
        return same(has_local ? "auto" : "ib");
    return same(!has_tcp ? "shm" : has_local ? "shm,tcp" : "tcp");
}

static bool is_off(const char *value)
{
    static const char *const words[] = {"n", "no", "off", "0", NULL};
    return vb_word_index(words, value) >= 0;
}

static char *cache_size(const char *is_enabled)
{
    return same(is_off(is_enabled) ? "0" : vb_setting_find("IB_CACHE_SIZE")->default_text);
}

static char *never_or_always(const char *value)
{
    return same(is_off(value) ? "never" : "always");
}

static const struct counterpart {
    const char *theirs, *ours;
    char *(*translate)(const char *value);
    bool is_per_transport; // UCX_IB_SL may also be UCX_RC_MLX5_SL, and so on.
} counterparts[] = {
    {"NET_DEVICES", "IB_DEVICES", ports_among, false},
    {"TLS", "TRANSPORT", transport_among, false},
    {"IB_GID_INDEX", "IB_GID_INDEX", same, false},
    {"SL", "IB_SERVICE_LEVEL", same, true},
    {"TRAFFIC_CLASS", "IB_TRAFFIC_CLASS", same, true},
    {"PKEY", "IB_PKEY", same, true},
    {"PATH_MTU", "IB_MTU", same, true},
    {"NUM_PATHS", "IB_PATHS", same, true},
    {"IB_PCI_RELAXED_ORDERING", "IB_RELAXED_ORDERING", never_or_always, false},
    {"MAX_RNDV_RAILS", "IB_RAILS", same, false},
    {"RNDV_THRESH", "P2P_IB_EAGER_LIMIT", same, false},
    {"RCACHE_ENABLE", "IB_CACHE_SIZE", cache_size, false},
    {"RCACHE_MAX_SIZE", "IB_CACHE_SIZE", same, false},
};

// For a list of devices that has no verbs port.
static const struct counterpart interfaces = {"NET_DEVICES", "TCP_INTERFACES", same, false};

static bool accepts(const struct vb_setting *setting, const char *value)
{
    struct vb_setting copy = *setting;
    copy.variable = &(int64_t){0};
    return setting->type == VB_TEXT || vb_setting_parse(&copy, value);
}

static void advise(const struct counterpart *counterpart, const char *prefix)
{
    // These leave the matter to UCX, as an unset variable of ours does to us.
    static const char *const neutral[] = {"", "auto", "all", "default", NULL};
    static bool has_heading;
    char variable[64];
    snprintf(variable, sizeof variable, "UCX_%s%s", prefix, counterpart->theirs);
    const char *theirs = getenv(variable);
    if (!theirs || vb_word_index(neutral, theirs) >= 0)
        return;
    if (counterpart->translate == ports_among && !strpbrk(theirs, ":^[*"))
        counterpart = &interfaces;
    const struct vb_setting *setting = vb_setting_find(counterpart->ours);
    if (setting->given)
        return;
    if (!has_heading)
        puts("\nUCX's variables, which Verbatim does not read");
    has_heading = true;
    char *ours = counterpart->translate(theirs), *allowed = vb_setting_allowed(setting);
    if (ours && accepts(setting, ours))
        printf("  %s=%s: set " VB_SETTING_PREFIX "%s=%s\n", variable, theirs, setting->name, ours);
    else
        printf("  %s=%s: no value of ours says the same. See " VB_SETTING_PREFIX "%s (%s)\n",
               variable, theirs, setting->name, allowed);
    free(ours);
    free(allowed);
}

void print_ucx_advice(void)
{
    static const char *const transports[] = {"IB_", "RC_", "RC_VERBS_", "RC_MLX5_", "DC_MLX5_"};
    for (size_t at = 0; at < VB_LENGTH(counterparts); at++) {
        if (!counterparts[at].is_per_transport)
            advise(&counterparts[at], "");
        for (size_t index = 0; counterparts[at].is_per_transport && index < VB_LENGTH(transports);
             index++)
            advise(&counterparts[at], transports[index]);
    }
}
