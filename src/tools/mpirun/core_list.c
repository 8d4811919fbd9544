#include "tools/mpirun/core_list.h"
#include "tools/mpirun/text_file.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <ctype.h>
#include <string.h>

enum { MOST_PROCESSORS = 1 << 16 };

// Open MPI allows a letter for what the number counts: "S0:C1".
static bool take_number(const char **text, char letter, int *number)
{
    const char *digits = *text + (tolower((unsigned char)**text) == letter);
    char *end;
    long value = strtol(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || value >= MOST_PROCESSORS)
        return false;
    *number = (int)value;
    *text = end;
    return true;
}

static bool take_range(const char **text, enum core_list_form form, struct core_range *range)
{
    if (form != PROCESSOR_GROUPS && (*text)[strcspn(*text, ":,;")] == ':' &&
        !(take_number(text, 's', &range->socket) && *(*text)++ == ':'))
        return false;
    if (**text == '*' && form == CORES_TOGETHER) {
        ++*text;
        range->first = 0;
        range->last = -1;
        return true;
    }
    if (!take_number(text, 'c', &range->first))
        return false;
    range->last = range->first;
    if (**text != '-')
        return true;
    ++*text;
    return take_number(text, 'c', &range->last) && range->last >= range->first;
}

static void add_range(struct core_list *list, struct core_range range)
{
    list->ranges = vb_realloc(list->ranges, (size_t)list->range_count + 1, sizeof range);
    list->ranges[list->range_count++] = range;
    list->entry_count = range.entry + 1;
}

struct core_list *core_list_parse(const char *text, enum core_list_form form, const char *where)
{
    struct core_list *list = VB_NEW(struct core_list);
    *list = (struct core_list){.form = form, .where = vb_format("%s", where)};
    struct core_range range = {.socket = -1};
    for (const char *next = text;
         list->range_count < MOST_PROCESSORS && take_range(&next, form, &range); next++) {
        if (form != CORES_ONE_EACH)
            add_range(list, range);
        for (int core = range.first; form == CORES_ONE_EACH && core <= range.last; core++)
            add_range(list, (struct core_range){list->entry_count, range.socket, core, core});
        if (!*next)
            return list;
        if (!strchr(form == PROCESSOR_GROUPS ? ",+" : ",;", *next))
            break;
        range.entry += form == PROCESSOR_GROUPS && *next == ',';
        range.socket = *next == ';' ? -1 : range.socket;
    }
    core_list_free(list);
    return vb_fail(NULL, "\"%.80s\" is not a list of %s", text,
                   form == PROCESSOR_GROUPS
                       ? "processors; write as in 0,1 or 0+2,1+3"
                       : "cores; write as in 0-3,8 or, with the socket first, 1:0-3");
}

void core_list_free(struct core_list *list)
{
    if (!list)
        return;
    free(list->where);
    free(list->ranges);
    free(list);
}

static bool mark_processors(struct core_range range, const struct machine *machine, bool *chosen)
{
    for (int number = range.first; number <= range.last; number++) {
        int at = 0;
        while (at < machine->count && machine->processors[at].number != number)
            at++;
        if (at == machine->count)
            return vb_fail(false, "processor %d is not among the %d that the job may use there",
                           number, machine->count);
        chosen[at] = true;
    }
    return true;
}

static bool mark_cores(struct core_range range, const struct machine *machine, enum level unit,
                       bool *chosen)
{
    struct span within = machine_span(machine);
    int sockets = machine_count(machine, LEVEL_SOCKET, within), index = 0;
    if (range.socket >= sockets)
        return vb_fail(false, "there is no socket %d: the job may use %d there, numbered from 0",
                       range.socket, sockets);
    if (range.socket >= 0)
        within = machine_object(machine, LEVEL_SOCKET, within, range.socket);
    EACH_OBJECT (core, machine, unit, within) {
        for (int at = core.first; at < core.end; at++)
            chosen[at] |= index >= range.first && (index <= range.last || range.last < 0);
        index++;
    }
    return range.last < index ||
           vb_fail(false, "there is no %s %d: the job may use %d %s, numbered from 0",
                   level_names[unit], range.last, index,
                   range.socket < 0 ? "there" : "of that socket");
}

bool core_list_mark(const struct core_list *list, int entry, const struct machine *machine,
                    enum level unit, bool *chosen)
{
    for (int index = 0; index < list->range_count; index++) {
        struct core_range range = list->ranges[index];
        if (range.entry == entry &&
            !(list->form == PROCESSOR_GROUPS ? mark_processors(range, machine, chosen)
                                             : mark_cores(range, machine, unit, chosen)))
            return vb_fail(false, "%s: %s", list->where, vb_failure());
    }
    return true;
}
