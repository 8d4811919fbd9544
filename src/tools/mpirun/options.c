#include "tools/mpirun/options.h"
#include "config.h"
#include "tools/mpirun/agent.h"
#include "tools/mpirun/remote.h"
#include "tools/mpirun/translate.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define USAGE_ERROR 2
#define PORTS_VARIABLE VB_SETTING_PREFIX "TCP_PORTS="

struct options options = {.binding = {.bind_to = "", .map_by = ""}, .abi = ""};

static const char *flag; // As the user wrote the one in hand.
static char *common_directory;

static struct command *command(void)
{
    return &options.commands[options.command_count - 1];
}

char *absolute_path(const char *directory, const char *path)
{
    char *own = directory ? NULL : get_current_dir_name();
    const char *base = directory ? directory : own ? own : ".";
    char *result =
        *path == '/' ? vb_format("%s", path) : vb_format("%s%s%s", base, *path ? "/" : "", path);
    free(own);
    return result;
}

static _Noreturn void refuse(const char *value, const char *wanted)
{
    quit(USAGE_ERROR, "%s needs %s, not \"%s\".", flag, wanted, value);
}

static int count_in(const char *text)
{
    int count = parse_count(text);
    if (!count)
        refuse(text, "a whole number from 1 to 16777216");
    return count;
}

// Whether `word` is among the names, which are separated by spaces.
static bool is_among(const char *word, size_t length, const char *names,
                     int (*compare)(const char *, const char *, size_t))
{
    for (; *names; names += strcspn(names, " "), names += *names == ' ')
        if (strcspn(names, " ") == length && compare(names, word, length) == 0)
            return true;
    return false;
}

static bool is(const char *word, const char *names)
{
    return is_among(word, strlen(word), names, strncasecmp);
}

static void set_count(char **values)
{
    command()->count = count_in(values[0]);
}

static void set_per_host(char **values)
{
    options.per_host = count_in(values[0]);
}

static void set_one_per_host(VB_UNUSED char **values)
{
    options.per_host = 1;
}

// Open MPI takes the hosts that are in both, and Hydra refuses. Adding them up would be neither.
static void record_source_of_hosts(bool is_file)
{
    if (command()->hosts.count && command()->has_hostfile != is_file)
        quit(USAGE_ERROR, "give either --host or --hostfile, not both.");
    command()->has_hostfile = is_file;
}

static void add_hosts(char **values)
{
    record_source_of_hosts(false);
    if (!host_list_parse(&command()->hosts, values[0]))
        quit(USAGE_ERROR, "%s: %s.", flag, vb_failure());
}

static void add_hostfile(char **values)
{
    record_source_of_hosts(true);
    if (!host_list_read(&command()->hosts, values[0]))
        quit(USAGE_ERROR, "%s.", vb_failure());
}

static void set_directory(char **values)
{
    command()->program.directory = absolute_path(NULL, values[0]);
    command()->program.needs_directory = true;
}

static void set_common_directory(char **values)
{
    common_directory = values[0];
}

static void set_path(char **values)
{
    command()->program.path = values[0];
}

// NAME=VALUE, NAME and VALUE apart, or NAME alone for mpirun's own value.
static void add_variable(char ***list, const char *name, const char *value)
{
    if (!*name || *name == '=')
        refuse(name, "a variable's name");
    if (strchr(name, '='))
        append_text(list, vb_format("%s", name));
    else if (value || (value = getenv(name)))
        append_text(list, vb_format("%s=%s", name, value));
}

static void export(char **values)
{
    add_variable(options.command_count == 1 ? &options.environment
                                            : &command()->program.environment,
                 values[0], NULL);
}

static void export_to_all(char **values)
{
    add_variable(&options.environment, values[0], values[1]);
}

static void export_to_one(char **values)
{
    add_variable(&command()->program.environment, values[0], values[1]);
}

static void ask_for_stats(VB_UNUSED char **values)
{
    add_variable(&options.environment, "VERBATIM_STATS", "1");
}

static void ask_for_trace(char **values)
{
    char *path = absolute_path(NULL, values[0]);
    add_variable(&options.environment, "VERBATIM_TRACE", path);
    free(path);
}

// In hwloc's words, or NULL.
static const char *object_named(const char *word)
{
    static const char *const names[][2] = {
        {"hwthread pu thread", "pu"}, {"core", "core"},          {"l1cache l1", "l1cache"},
        {"l2cache l2", "l2cache"},    {"l3cache l3", "l3cache"}, {"numa numanode", "numanode"},
        {"socket package", "package"}};
    for (size_t index = 0; word && index < VB_LENGTH(names); index++)
        if (is(word, names[index][0]))
            return names[index][1];
    return NULL;
}

#define OBJECTS "hwthread, core, l1cache, l2cache, l3cache, numa or socket"

static void take_modifiers(char **rest)
{
    for (char *word; (word = strtok_r(NULL, ":,", rest));) {
        if (strncasecmp(word, "pe=", 3) == 0)
            options.binding.width = count_in(word + 3);
        else if (parse_count(word))
            options.binding.width = parse_count(word);
        else if (!is(word, "oversubscribe nooversubscribe span overload-allowed if-supported"))
            refuse(word, "PE=N after the colon");
    }
}

static void set_bind_to(char **values)
{
    char *copy = vb_format("%s", values[0]), *rest, *word = strtok_r(copy, ":", &rest);
    options.binding.bind_to = word && is(word, "none") ? "none" : object_named(word);
    if (!options.binding.bind_to)
        refuse(values[0], "none, " OBJECTS);
    take_modifiers(&rest);
    free(copy);
}

static void set_map_by(char **values)
{
    char *copy = vb_format("%s", values[0]), *rest;
    const char *word = *copy == ':' ? "slot" : strtok_r(copy, ":", &rest);
    if (*copy == ':')
        rest = copy;
    int each = 0;
    if (word && is(word, "ppr")) {
        const char *number = strtok_r(NULL, ":", &rest);
        each = count_in(number ? number : "");
        word = strtok_r(NULL, ":", &rest);
    }
    const char *object = object_named(word);
    if (!object && !(word && is(word, "node slot")))
        refuse(values[0], "slot, node, ppr:N:OBJECT, " OBJECTS);
    options.binding.map_by = object ? object : "";
    options.binding.per_object = object ? each : 0;
    options.by_host = !each && is(word, "node");
    if (each)
        options.per_host =
            (int)vb_min((int64_t)each * (object ? binding_count_objects(object) : 1), MOST_RANKS);
    take_modifiers(&rest);
    free(copy);
}

static void set_per_socket(char **values)
{
    char *mapping = vb_format("ppr:%d:socket", count_in(values[0]));
    set_map_by(&mapping);
    free(mapping);
}

static void set_width(char **values)
{
    options.binding.width = count_in(values[0]);
}

static void set_timeout(char **values)
{
    char *end;
    double seconds = strtod(values[0], &end);
    if (end == values[0] || (*end && strcmp(end, "s") != 0) || !(seconds >= 0 && seconds < 1e9))
        refuse(values[0], "a number of seconds");
    options.timeout = (int64_t)(seconds * VB_SECOND);
}

static void set_input(char **values)
{
    options.input_rank = is(values[0], "none") ? -1 : is(values[0], "0") ? 0 : count_in(values[0]);
}

static void set_launcher(char **values)
{
    if (!remote_knows_launcher(options.launcher = values[0]))
        refuse(values[0], LAUNCHER_NAMES);
}

static void set_ssh(char **values)
{
    if (!values[0][strspn(values[0], " ")])
        refuse(values[0], "a command");
    options.ssh = values[0];
}

static void set_abi(char **values)
{
    if (!is_among(values[0], strlen(values[0]), "auto mpich openmpi standard", strncmp))
        refuse(values[0], "auto, mpich, openmpi or standard");
    options.abi = values[0];
}

static void set_ft(char **values)
{
    options.fault_tolerant = !values[0] || !is(values[0], "no");
}

static void take_mca(char **values)
{
    if (is(values[0], "plm_rsh_agent plm_ssh_agent orte_rsh_agent"))
        set_ssh(values + 1);
    translate_note("OMPI_MCA_", values[0], values[1]);
}

static void set_interface(char **values)
{
    translate_note("HYDRA_", "IFACE", values[0]);
}

static void show_version(VB_UNUSED char **values)
{
    puts("mpirun (Verbatim) " PACKAGE_VERSION);
    exit(0);
}

static void show_help(char **values);

enum { NAME_AND_VALUE = -1, MAYBE_FT_MODE = -2 };

static const struct option {
    const char *names; // Each may follow one dash or two.
    int value_count;
    void (*take)(char **values);
    bool *set;
    const char *usage, *help;
} table[] = {
    {"n np c", 1, set_count, NULL, "-n N", "start N ranks (default: one for each slot)"},
    {"host H hosts hostlist", 1, add_hosts, NULL, "--host A,B:4", "on these hosts"},
    {"hostfile machinefile f default-hostfile", 1, add_hostfile, NULL, "--hostfile FILE",
     "on the hosts in FILE"},
    {"ppn N npernode perhost", 1, set_per_host, NULL, "-ppn N", "N ranks on each host"},
    {"map-by", 1, set_map_by, NULL, "--map-by WHAT",
     "slot, node, core, socket, ppr:N:numa:PE=2..."},
    {"bind-to", 1, set_bind_to, NULL, "--bind-to WHAT", "none, hwthread, core, l3cache, numa..."},
    {"report-bindings print-rank-map display-map", 0, NULL, &options.binding.report,
     "--report-bindings", "say where each rank runs"},
    {"x", 1, export, NULL, "-x NAME=VALUE", "set a variable"},
    {"genv", NAME_AND_VALUE, export_to_all, NULL, "-genv NAME VALUE", "set it for all programs"},
    {"env", NAME_AND_VALUE, export_to_one, NULL, "-env NAME VALUE", "set it for this program"},
    {"wdir wd", 1, set_directory, NULL, "--wdir DIR", "run in DIR"},
    {"path", 1, set_path, NULL, "--path DIR:DIR", "look for the program here first"},
    {"tag-output l prepend-rank", 0, NULL, &options.tag_output, "--tag-output",
     "start each line with its rank"},
    {"stdin", 1, set_input, NULL, "--stdin RANK", "who reads the input (default: 0; or none)"},
    {"timeout", 1, set_timeout, NULL, "--timeout SECONDS", "then say what each rank does, and end"},
    {"with-ft", MAYBE_FT_MODE, set_ft, NULL, "--with-ft", "let the job go on when a rank fails"},
    {"stats", 0, ask_for_stats, NULL, "--stats", "summarise the time spent in MPI"},
    {"trace", 1, ask_for_trace, NULL, "--trace FILE", "write a timeline for Perfetto"},
    {"abi", 1, set_abi, NULL, "--abi mpich",
     "what a plain libmpi.so is: mpich, openmpi or standard"},
    {"launcher bootstrap", 1, set_launcher, NULL, "--launcher ssh|srun",
     "how to reach other hosts"},
    {"ssh launcher-exec bootstrap-exec", 1, set_ssh, NULL, "--ssh COMMAND",
     "run it in place of ssh"},
    {"iface", 1, set_interface, NULL, "--iface eth1", "the interfaces or subnets for TCP"},
    {"version V", 0, show_version, NULL, "--version", "show the version"},
    {"help h", 0, show_help, NULL, "--help", "show this"},

    // Other launchers' ways to say the same.
    {"gwdir", 1, .take = set_common_directory},
    {"pernode", 0, .take = set_one_per_host},
    {"npersocket", 1, .take = set_per_socket},
    {"bynode rr", 0, .set = &options.by_host},
    {"cpus-per-proc cpus-per-rank", 1, .take = set_width},
    {"disable-auto-cleanup enable-recovery", 0, .set = &options.fault_tolerant},
    {"mca gmca omca prtemca pmixmca", 2, .take = take_mca},

    // They ask for what we always do, or tune what we do not have.
    {"oversubscribe allow-run-as-root use-hwthread-cpus genvall envall q quiet v verbose "
     "print-all-exitcodes report-state-on-timeout get-stack-traces enable-x disable-x "
     "enable-mpirun-prefix-by-default noprefix ordered-output byslot",
     .value_count = 0},
    {"prefix genvlist envlist rmk demux tune rank-by binding", .value_count = 1},
};

static void show_help(VB_UNUSED char **values)
{
    puts("Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n");
    for (const struct option *option = table; option->usage; option++)
        printf("  %-22s%s\n", option->usage, option->help);
    puts("\nCtrl-\\ (SIGQUIT) makes each rank say what it waits for.");
    exit(0);
}

static const struct option *option_named(const char *name, size_t length)
{
    for (size_t index = 0; index < VB_LENGTH(table); index++)
        if (is_among(name, length, table[index].names, strncmp))
            return &table[index];
    quit(USAGE_ERROR, "%s is not an option. \"mpirun --help\" lists them.", flag);
}

static int count_values(const struct option *option, const char *first)
{
    if (option->value_count == NAME_AND_VALUE)
        return first && strchr(first, '=') ? 1 : 2;
    if (option->value_count == MAYBE_FT_MODE)
        return first && is(first, "ulfm mpi yes no");
    return option->value_count;
}

// Returns the first word after the option.
static char **take_option(char **words)
{
    flag = *words++;
    const char *name = flag + (flag[1] == '-' ? 2 : 1);
    const struct option *option = option_named(name, strcspn(name, "="));
    char *attached = strchr(name, '='), *values[2] = {attached ? attached + 1 : NULL};
    int count = count_values(option, attached ? values[0] : *words);
    if (attached && count == 0)
        quit(USAGE_ERROR, "%.*s takes no such value.", (int)(attached - flag), flag);
    for (int index = attached ? 1 : 0; index < count; index++)
        if (!(values[index] = *words++))
            quit(USAGE_ERROR, "%s needs %s.", flag, count == 1 ? "a value" : "two values");
    if (option->set)
        *option->set = true;
    if (option->take)
        option->take(values);
    return words;
}

static char **take_command(char **words)
{
    options.commands =
        vb_realloc(options.commands, (size_t)++options.command_count, sizeof *options.commands);
    *command() = (struct command){0};
    while (*words && **words == '-' && strcmp(*words, "--") != 0)
        words = take_option(words);
    words += *words && strcmp(*words, "--") == 0;
    for (; *words && strcmp(*words, ":") != 0; words++)
        append_text(&command()->program.argv, *words);
    if (!command()->program.argv)
        quit(USAGE_ERROR,
             "no program is named. Try \"mpirun -n 4 ./program\" or \"mpirun --help\".");
    if (!command()->program.directory && common_directory)
        set_directory(&common_directory);
    if (!command()->program.directory)
        command()->program.directory = absolute_path(NULL, "");
    return words;
}

void options_parse(char **arguments)
{
    char *timeout = getenv(flag = "MPIEXEC_TIMEOUT");
    if (timeout && *timeout)
        set_timeout(&timeout);
    while (*(arguments = take_command(arguments)))
        arguments++;
    for (char **added = translate_variables(options.environment); added && *added; added++)
        append_text(&options.environment, *added);
    // mpirun may listen too.
    for (char **each = options.environment; each && *each; each++)
        if (strncmp(*each, PORTS_VARIABLE, strlen(PORTS_VARIABLE)) == 0)
            vb_setting_parse(vb_setting_find("TCP_PORTS"), *each + strlen(PORTS_VARIABLE));
}
