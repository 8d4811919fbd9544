// Values are cut up in copies, which are kept: the mapping points into them.
#include "tools/mpirun/mapping.h"
#include "tools/mpirun/host_list.h"
#include "tools/mpirun/usage.h"
#include "tools/mpirun/words.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>

#define OBJECTS "hwthread, core, l1cache, l2cache, l3cache, numa or socket"

struct mapping typed_mapping;

static struct map_rule *own_map(void)
{
    if (!typed_mapping.map.is_own && !typed_mapping.map.is_from_variable)
        typed_mapping.map = (struct map_rule){0};
    typed_mapping.map.is_own = true;
    return &typed_mapping.map;
}

static void forget_variable(void)
{
    if (typed_mapping.map.is_from_variable && !typed_mapping.map.is_own)
        typed_mapping.map = (struct map_rule){0};
}

static void map_to(enum level object)
{
    struct map_rule *map = own_map();
    if (map->object && map->object != object)
        usage_fail("ranks cannot be mapped both by %s and by %s", level_names[map->object],
                   level_names[object]);
    map->object = object;
}

// LEVEL_HOST if it is none.
static enum level object_named(const char *word)
{
    static const char *const others[LEVEL_COUNT] = {"",   "package", "numanode", "l3",
                                                    "l2", "l1",      "",         "pu thread"};
    for (enum level level = LEVEL_SOCKET; level < LEVEL_COUNT; level++)
        if (is_word(word, level_names[level]) || is_word(word, others[level]))
            return level;
    return LEVEL_HOST;
}

static const char *next_part(char **rest)
{
    return strsep(rest, ":") ?: "";
}

static struct core_list *parse_list(const char *text, enum core_list_form form, const char *name)
{
    struct core_list *list = core_list_parse(text, form, usage.where ?: name);
    if (!list)
        usage_fail("%s: %s", name, vb_failure());
    return list;
}

void mapping_take_per_host(char **values)
{
    own_map()->per_host = usage_count_in(values[0]);
    own_map()->goes_round = true;
}

void mapping_take_most_per_host(char **values)
{
    own_map()->per_host = usage_count_in(values[0]);
    own_map()->goes_round = false;
}

void mapping_take_one_per_host(VB_UNUSED char **values)
{
    mapping_take_most_per_host((char *[]){"1"});
}

void mapping_take_per_socket(char **values)
{
    forget_variable();
    own_map()->per_object = usage_count_in(values[0]);
    map_to(LEVEL_SOCKET);
}

void mapping_take_by_node(VB_UNUSED char **values)
{
    own_map()->order = BY_NODE;
}

void mapping_take_by_slot(VB_UNUSED char **values)
{
    own_map()->order = BY_SLOT;
}

void mapping_take_cores(char **values)
{
    own_map()->cores = usage_count_in(values[0]);
}

void mapping_take_rankfile(char **values)
{
    forget_variable();
    if (!(own_map()->rankfile = rankfile_read(values[0])))
        usage_fail("%s", vb_failure());
}

void mapping_take_cpu_list(char **values)
{
    typed_mapping.cpu_list = values[0];
    typed_mapping.usable = parse_list(values[0], CORES_TOGETHER, usage.flag);
    typed_mapping.one_each = NULL;
}

void mapping_take_oversubscribe(VB_UNUSED char **values)
{
    typed_mapping.oversubscribe = OVERSUBSCRIBE_ALLOWED;
}

void mapping_take_no_oversubscribe(VB_UNUSED char **values)
{
    typed_mapping.oversubscribe = OVERSUBSCRIBE_REFUSED;
}

// `count` is where a bare number goes. Returns the value of FILE=, if there is one.
static char *take_modifiers(char *rest, int *count)
{
    char *file = NULL;
    while (rest) {
        bool keeps_commas = after_prefix(rest, "pe-list=") || after_prefix(rest, "file=");
        char *word = strsep(&rest, keeps_commas ? ":" : ":,"), *value;
        if ((value = after_prefix(word, "pe=")))
            mapping_take_cores(&value);
        else if ((value = after_prefix(word, "pe-list=")))
            mapping_take_cpu_list(&value);
        else if ((value = after_prefix(word, "file=")))
            file = value;
        else if (parse_count(word))
            *count = parse_count(word);
        else if (is_word(word, "span"))
            own_map()->order = own_map()->object ? BY_SPAN : own_map()->order;
        else if (is_word(word, "ordered"))
            typed_mapping.is_ordered = true;
        else if (is_word(word, "hwtcpus corecpus"))
            typed_mapping.counts_threads = is_word(word, "hwtcpus");
        else if (is_word(word, "oversubscribe"))
            mapping_take_oversubscribe(NULL);
        else if (is_word(word, "nooversubscribe"))
            mapping_take_no_oversubscribe(NULL);
        else if (is_word(word, "nolocal"))
            typed_mapping.avoids_local_host = true;
        else if (is_word(word, "overload-allowed"))
            typed_mapping.may_overload = true;
        else if (is_word(word, "if-supported"))
            typed_mapping.bind.is_optional = true;
        else if (*word)
            usage_refuse(word, "PE=N or another modifier that the manual lists");
    }
    return file;
}

void mapping_take_map_by(char **values)
{
    char *rest = vb_format("%s", values[0]);
    const char *word = after_prefix(rest, "pe-list=") ? "" : next_part(&rest);
    int each = is_word(word, "ppr") ? usage_count_in(next_part(&rest)) : 0;
    word = each ? next_part(&rest) : word;
    enum level object = object_named(word);
    bool has_file = is_word(word, "rankfile seq sequential");
    if (!object && !is_word(word, "node slot") && (each || (*word && !has_file)))
        usage_refuse(values[0], "slot, node, seq, rankfile:file=FILE, ppr:N:OBJECT, " OBJECTS);
    if (*word)
        forget_variable();
    struct map_rule *map = own_map();
    if (object)
        map_to(object);
    if (*word)
        map->order = is_word(word, "seq sequential")  ? IN_SEQUENCE
                     : is_word(word, "node") && !each ? BY_NODE
                                                      : BY_SLOT;
    if (each && object) {
        map->per_object = each;
    } else if (each) {
        map->per_host = each;
        map->goes_round = false;
    }
    char *file = take_modifiers(rest, object ? &map->objects : &map->cores);
    if (file ? !has_file : is_word(word, "rankfile"))
        usage_refuse(values[0], "rankfile:file=FILE or seq:file=FILE");
    if (is_word(word, "rankfile"))
        mapping_take_rankfile(&file);
    else
        map->sequence_file = file;
}

void mapping_take_bind_to(char **values)
{
    char *rest = vb_format("%s", values[0]);
    const char *word = next_part(&rest);
    struct bind_rule *bind = &typed_mapping.bind;
    *bind = (struct bind_rule){.object = object_named(word)};
    bind->kind = bind->object ? BIND_TO_OBJECT : is_word(word, "none") ? BIND_NONE : BIND_AUTO;
    if (is_word(word, "user"))
        bind->processors = parse_list(rest ?: "", PROCESSOR_GROUPS, usage.flag);
    else if (bind->kind == BIND_AUTO && !is_word(word, "cpu-list cpulist"))
        usage_refuse(values[0], "none, " OBJECTS ", or a list such as user:0,2");
    else if (take_modifiers(rest, &bind->objects))
        usage_refuse(values[0], "no file");
}

void mapping_take_rank_by(char **values)
{
    char *rest = vb_format("%s", values[0]);
    const char *word = next_part(&rest), *modifier = rest ?: "";
    struct rank_rule *rank = &typed_mapping.rank;
    rank->object = is_word(word, "fill") ? LEVEL_THREAD : object_named(word);
    if (!(rank->object || is_word(word, "slot node span")) ||
        (*modifier && !(rank->object && is_word(modifier, "span fill"))))
        usage_refuse(values[0], "slot, node, fill, span or an object such as core or socket");
    if (is_word(word, "node span") || is_word(modifier, "span"))
        rank->kind = RANK_BY_SPAN;
    else
        rank->kind = rank->object >= LEVEL_CORE || is_word(modifier, "fill") ? RANK_BY_FILLING
                                                                             : RANK_IN_TURN;
    if (is_word(word, "span"))
        rank->object = LEVEL_COUNT;
}

static void refuse_both(bool are_both_given, const char *one, const char *other)
{
    if (are_both_given)
        usage_fail("give either %s or %s, not both", one, other);
}

void mapping_finish(void)
{
    struct mapping *mapping = &typed_mapping;
    const struct map_rule *map = &mapping->map;
    const struct bind_rule *bind = &mapping->bind;
    bool is_ordered = mapping->is_ordered && mapping->cpu_list;
    bool has_width = map->cores || map->objects || bind->objects;
    refuse_both(map->per_host && map->per_object, "ranks per host", "ranks per object");
    refuse_both((map->per_host || map->per_object) && map->order == IN_SEQUENCE, "ranks per host",
                "--map-by seq");
    refuse_both(map->rankfile && (map->order || map->object || map->per_host || has_width ||
                                  bind->processors || mapping->cpu_list || mapping->rank.kind),
                "a rankfile", "other options that place ranks");
    refuse_both((bind->processors || is_ordered) && (map->object || has_width),
                "a processor for each rank", "objects to map ranks by");
    refuse_both(bind->processors && mapping->cpu_list, "-bind-to user", "--cpu-list");
    refuse_both(map->cores && (map->objects || bind->objects), "PE=N", "OBJECT:N");
    refuse_both(map->objects && bind->kind == BIND_TO_OBJECT &&
                    (bind->object != map->object || bind->objects != map->objects),
                "-map-by OBJECT:N", "another -bind-to");
    if (mapping->is_ordered && !mapping->cpu_list)
        usage_fail("\"ordered\" needs a list of cores: add --cpu-list");
    if (is_ordered && !mapping->one_each)
        mapping->one_each = parse_list(mapping->cpu_list, CORES_ONE_EACH, "--cpu-list");
}
