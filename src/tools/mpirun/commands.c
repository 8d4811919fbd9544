#include "tools/mpirun/commands.h"
#include "tools/mpirun/usage.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>
#include <unistd.h>

struct options options = {.abi = "", .input_ranks = "0", .gdb_rank = -1};
struct command_file command_file;

static struct command command, defaults; // The one being read, and what each starts from.
static char *common_directory;

char *absolute_path(const char *directory, const char *path)
{
    char *own = directory ? NULL : get_current_dir_name();
    const char *base = directory ? directory : own ? own : ".";
    char *result =
        *path == '/' ? vb_format("%s", path) : vb_format("%s%s%s", base, *path ? "/" : "", path);
    free(own);
    return result;
}

void command_take_count(char **values)
{
    command.count = usage_count_in(values[0]);
}

// Open MPI takes the hosts that are in both, and Hydra refuses. Adding them up would be neither.
static void record_source_of_hosts(bool is_file)
{
    if (command.hosts.count && command.has_hostfile != is_file)
        usage_fail("give either --host or --hostfile, not both");
    command.has_hostfile = is_file;
}

void command_take_hosts(char **values)
{
    record_source_of_hosts(false);
    if (!host_list_parse(&command.hosts, values[0]))
        usage_fail("%s: %s", usage.flag, vb_failure());
}

void command_take_hostfile(char **values)
{
    record_source_of_hosts(true);
    if (!host_list_read(&command.hosts, values[0]))
        usage_fail("%s", vb_failure());
}

void command_take_directory(char **values)
{
    command.program.directory = absolute_path(NULL, values[0]);
    command.program.needs_directory = true;
}

void command_take_common_directory(char **values)
{
    common_directory = values[0];
}

void command_take_path(char **values)
{
    command.program.path = values[0];
}

// NAME=VALUE, NAME and VALUE apart, or NAME alone for mpirun's own value.
static void add_variable(char ***list, const char *name, const char *value)
{
    if (!*name || *name == '=')
        usage_refuse(name, "a variable's name");
    if (strchr(name, '='))
        append_text(list, vb_format("%s", name));
    else if (value || (value = getenv(name)))
        append_text(list, vb_format("%s=%s", name, value));
}

void command_take_export(char **values)
{
    bool is_for_all = !options.command_count && (!usage.where || !command_file.path);
    add_variable(is_for_all ? &options.environment : &command.program.environment, values[0], NULL);
}

void command_take_common_variable(char **values)
{
    add_variable(&options.environment, values[0], values[1]);
}

void command_take_variable(char **values)
{
    add_variable(&command.program.environment, values[0], values[1]);
}

void command_take_file(char **values)
{
    if (command_file.path || options.command_count)
        usage_fail("%s must be given once, and in place of the programs", usage.flag);
    command_file.path = values[0];
    command_file.is_hydras = strstr(usage.flag, "configfile");
}

void command_begin(void)
{
    command = (struct command){.program = defaults.program, .count = defaults.count};
    command.program.environment = NULL;
    for (char **each = defaults.program.environment; each && *each; each++)
        append_text(&command.program.environment, *each);
    static bool has_begun;
    if (!has_begun) // The environment may have set some.
        defaults.mapping = typed_mapping;
    has_begun = true;
    typed_mapping = defaults.mapping;
    typed_mapping.map.is_own = false;
}

static void make_hosts_the_default(void)
{
    if (!options.hosts.count) {
        options.hosts = command.hosts;
        command.hosts = (struct host_list){0};
    }
}

// Options that precede no program are for all.
static void take_defaults(void)
{
    make_hosts_the_default();
    if (command.hosts.count)
        usage_fail("the hosts are named already");
    typed_mapping.map.is_own |= defaults.mapping.map.is_own;
    defaults = command;
    defaults.mapping = typed_mapping;
}

static void add_command(void)
{
    mapping_finish();
    typed_mapping.map.is_from_variable = false;
    command.mapping = typed_mapping;
    if (!command.program.directory && common_directory)
        command_take_directory(&common_directory);
    if (!command.program.directory)
        command.program.directory = absolute_path(NULL, "");
    if (!options.command_count && (!command_file.path || command_file.is_hydras)) {
        make_hosts_the_default();
        if (!command_file.path || !defaults.mapping.map.is_own)
            defaults.mapping = typed_mapping;
    }
    options.commands = array_grown(options.commands, options.command_count, sizeof command);
    options.commands[options.command_count++] = command;
}

void command_end(char **argv)
{
    char *sequence_file = typed_mapping.map.sequence_file;
    if (sequence_file && command.hosts.count)
        usage_fail("give either --map-by seq:file= or other hosts, not both");
    if (sequence_file)
        command_take_hostfile(&sequence_file);
    typed_mapping.map.sequence_file = NULL;
    if (argv && command_file.path && !usage.where)
        usage_fail("the programs are in %s, so name none here", command_file.path);
    if ((command.program.argv = argv))
        add_command();
    else if (command_file.path && !options.command_count)
        take_defaults();
    else
        usage_fail("no program is named. Try \"mpirun -n 4 ./program\" or \"mpirun --help\"");
}
