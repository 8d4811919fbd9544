#include "tools/mpirun/options.h"
#include "config.h"
#include "tools/mpirun/app_file.h"
#include "tools/mpirun/commands.h"
#include "tools/mpirun/output_options.h"
#include "tools/mpirun/parameters.h"
#include "tools/mpirun/remote.h"
#include "tools/mpirun/text_file.h"
#include "tools/mpirun/translate.h"
#include "tools/mpirun/usage.h"
#include "tools/mpirun/words.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char *default_hostfile;

static void ask_for_stats(VB_UNUSED char **values)
{
    command_take_common_variable((char *[]){"VERBATIM_STATS", "1"});
}

static void ask_for_check(VB_UNUSED char **values)
{
    command_take_common_variable((char *[]){"VERBATIM_CHECK", "1"});
}

static void ask_for_trace(char **values)
{
    char *path = absolute_path(NULL, values[0]);
    command_take_common_variable((char *[]){"VERBATIM_TRACE", path});
    free(path);
}

static void set_timeout(char **values)
{
    char *end;
    double seconds = strtod(values[0], &end);
    if (end == values[0] || (*end && strcmp(end, "s") != 0) || !(seconds >= 0 && seconds < 1e9))
        usage_refuse(values[0], "a number of seconds");
    options.timeout = (int64_t)(seconds * VB_SECOND);
}

static void set_input(char **values)
{
    options.input_ranks = is_word(values[0], "none")  ? ""
                          : is_word(values[0], "all") ? "0-2147483647"
                                                      : values[0];
    options.last_input_rank = 0;
    if (options.input_ranks != values[0])
        return;
    for (char *rest = vb_format("%s", values[0]), *range; (range = strsep(&rest, ","));) {
        int first = parse_index(strsep(&range, "-")), last = range ? parse_index(range) : first;
        if (first < 0 || last < first)
            usage_refuse(values[0], "a rank, a list such as 0,2-4, all or none");
        options.last_input_rank = (int)vb_max(options.last_input_rank, last);
    }
}

static void set_gdb(char **values)
{
    if ((options.gdb_rank = parse_index(values[0])) < 0)
        usage_refuse(values[0], "a rank");
    if (isatty(STDIN_FILENO) && !isatty(STDOUT_FILENO) && lseek(STDOUT_FILENO, 0, SEEK_CUR) >= 0)
        usage_fail("gdb's prompt would go to a file. With --gdb, pipe the output through tee");
}

static void set_launcher(char **values)
{
    if (!remote_knows_launcher(options.launcher = values[0]))
        usage_refuse(values[0], LAUNCHER_NAMES);
}

static void set_ssh(char **values)
{
    if (!values[0][strspn(values[0], " ")])
        usage_refuse(values[0], "a command");
    options.ssh = values[0];
}

static void set_abi(char **values)
{
    if (!is_among(values[0], strlen(values[0]), "auto mpich openmpi standard"))
        usage_refuse(values[0], "auto, mpich, openmpi or standard");
    options.abi = values[0];
}

static void set_ft(char **values)
{
    options.fault_tolerant = !values[0] || !is_word(values[0], "no");
}

static void set_default_hostfile(char **values)
{
    default_hostfile = is_word(values[0], "none /dev/null") ? NULL : values[0];
}

static void set_resource_manager(char **values)
{
    if (is_word(values[0], "user none"))
        options.against_allocation = "-rmk";
    else if (!is_word(values[0], "slurm pbs lsf sge"))
        usage_refuse(values[0], "user, slurm, pbs, lsf or sge");
}

static bool take_as_option(const char *name, char *value);
static char **take_option(char **words);

static void take_mca(char **values)
{
    const char *name = values[0];
    usage.flag = vb_format("--mca %s", name);
    if (is_word(name, "plm_rsh_agent plm_ssh_agent orte_rsh_agent"))
        set_ssh(values + 1);
    else if (is_word(name, "orte_default_hostfile prte_default_hostfile"))
        set_default_hostfile(values + 1);
    else if (is_word(name, "ras") && *values[1] == '^')
        options.against_allocation = usage.flag;
    else if (is_word(name, "rmaps") && is_word(values[1], "seq"))
        mapping_take_map_by(values + 1);
    else if (!take_as_option(name, values[1]) && parameter_places(name, values[1]))
        usage_fail("%s is not supported. Place the ranks with --map-by, --bind-to or --rankfile",
                   usage.flag);
    translate_note("OMPI_MCA_", name, values[1]);
}

// Options, or a parameter as NAME = VALUE.
static void take_tuning(char **words)
{
    while (*words && **words == '-')
        words = take_option(words);
    struct vb_bytes line = {0};
    for (; *words; words++)
        vb_bytes_print(&line, "%s%s", *words, words[1] ? " " : "");
    char *name = (char *)vb_bytes_text(&line);
    text_file_tidy(name, "=");
    char *equals = strchr(name, '=');
    if (*name && !equals)
        usage_fail("write options, or a parameter as NAME = VALUE");
    if (equals) {
        *equals = '\0';
        take_mca((char *[]){name, equals + 1});
    }
}

static void read_tuning(char **values)
{
    static bool is_reading;
    if (is_reading)
        usage_fail("one file of --tune cannot name another");
    is_reading = true;
    for (char *rest = vb_format("%s", values[0]), *path; (path = strsep(&rest, ","));)
        app_file_read(path, take_tuning);
    is_reading = false;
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
    {"n np c", 1, command_take_count, NULL, "-n N", "start N ranks (default: one for each slot)"},
    {"host H hosts hostlist", 1, command_take_hosts, NULL, "--host A,B:4", "on these hosts"},
    {"hostfile machinefile f", 1, command_take_hostfile, NULL, "--hostfile FILE",
     "on the hosts in FILE"},
    {"ppn perhost", 1, mapping_take_per_host, NULL, "-ppn N", "N ranks on each host"},
    {"map-by", 1, mapping_take_map_by, NULL, "--map-by WHAT",
     "slot, node, seq, core, socket, ppr:N:numa:PE=2..."},
    {"bind-to binding", 1, mapping_take_bind_to, NULL, "--bind-to WHAT",
     "none, hwthread, core, l3cache, numa, user:0,2..."},
    {"rank-by", 1, mapping_take_rank_by, NULL, "--rank-by WHAT",
     "number the ranks by slot, node, fill, span..."},
    {"cpu-list cpu-set", 1, mapping_take_cpu_list, NULL, "--cpu-list 0-3,8",
     "use only these cores"},
    {"use-hwthread-cpus", 0, NULL, &typed_mapping.counts_threads, "--use-hwthread-cpus",
     "count hardware threads in place of cores"},
    {"rankfile rf", 1, mapping_take_rankfile, NULL, "--rankfile FILE",
     "each rank's host and cores are in FILE"},
    {"app configfile", 1, command_take_file, NULL, "--app FILE", "each line of FILE is a program"},
    {"report-bindings print-rank-map display-map", 0, NULL, &options.reports_bindings,
     "--report-bindings", "say where each rank runs"},
    {"x", 1, command_take_export, NULL, "-x NAME=VALUE", "set a variable"},
    {"genv", NAME_AND_VALUE, command_take_common_variable, NULL, "-genv NAME VALUE",
     "set it for all programs"},
    {"env", NAME_AND_VALUE, command_take_variable, NULL, "-env NAME VALUE",
     "set it for this program"},
    {"wdir wd", 1, command_take_directory, NULL, "--wdir DIR", "run in DIR"},
    {"path", 1, command_take_path, NULL, "--path DIR:DIR", "look for the program here first"},
    {"tag-output l prepend-rank", 0, NULL, &output_options.has_tags, "--tag-output",
     "start each line with its rank"},
    {"timestamp-output prepend-timestamp", 0, NULL, &output_options.has_times, "--timestamp-output",
     "start each line with the time"},
    {"prepend-pattern", 1, output_take_prefix, NULL, "-prepend-pattern TEXT",
     "or with TEXT: %r is the rank, %h the host"},
    {"output-filename", 1, output_take_directory, NULL, "--output-filename DIR",
     "copy each rank's output to DIR/1/rank.N"},
    {"outfile-pattern", 1, output_take_out_pattern, NULL, "-outfile-pattern FILE",
     "write the output to FILE, such as out.%r"},
    {"errfile-pattern", 1, output_take_error_pattern, NULL, "-errfile-pattern FILE",
     "the same for standard error"},
    {"merge-stderr-to-stdout", 0, NULL, &output_options.merges_errors, "--merge-stderr-to-stdout",
     "make the two one stream"},
    {"output", 1, output_take_directives, NULL, "--output WHAT",
     "tag, timestamp, merge, dir=DIR, file=NAME:nocopy..."},
    {"stdin s", 1, set_input, NULL, "--stdin RANKS",
     "who reads the input: 0 by default, 0,2-4, all or none"},
    {"timeout", 1, set_timeout, NULL, "--timeout SECONDS",
     "then show each rank's wait and stack, and end"},
    {"gdb", 1, set_gdb, NULL, "--gdb RANK", "run that rank in gdb, on this terminal"},
    {"with-ft", MAYBE_FT_MODE, set_ft, NULL, "--with-ft", "let the job go on when a rank fails"},
    {"check", 0, ask_for_check, NULL, "--check", "report the program's wrong uses of MPI"},
    {"stats", 0, ask_for_stats, NULL, "--stats", "summarise the time spent in MPI"},
    {"trace", 1, ask_for_trace, NULL, "--trace FILE", "write a timeline for Perfetto"},
    {"abi", 1, set_abi, NULL, "--abi mpich",
     "what a plain libmpi.so is: mpich, openmpi or standard"},
    {"launcher bootstrap", 1, set_launcher, NULL, "--launcher NAME",
     "how to reach other hosts: " LAUNCHER_NAMES},
    {"ssh launcher-exec bootstrap-exec", 1, set_ssh, NULL, "--ssh COMMAND",
     "run it in place of ssh"},
    {"iface", 1, set_interface, NULL, "--iface eth1", "the interfaces or subnets for TCP"},
    {"version V", 0, show_version, NULL, "--version", "show the version"},
    {"help h", 0, show_help, NULL, "--help", "show this"},

    // Other launchers' ways to say the same.
    {"default-hostfile", 1, .take = set_default_hostfile},
    {"gwdir", 1, .take = command_take_common_directory},
    {"N npernode", 1, .take = mapping_take_most_per_host},
    {"pernode", 0, .take = mapping_take_one_per_host},
    {"npersocket", 1, .take = mapping_take_per_socket},
    {"bynode rr", 0, .take = mapping_take_by_node},
    {"byslot", 0, .take = mapping_take_by_slot},
    {"cpus-per-proc cpus-per-rank", 1, .take = mapping_take_cores},
    {"oversubscribe", 0, .take = mapping_take_oversubscribe},
    {"nooversubscribe", 0, .take = mapping_take_no_oversubscribe},
    {"nolocal", 0, .set = &typed_mapping.avoids_local_host},
    {"rmk", 1, .take = set_resource_manager},
    {"tune", 1, .take = read_tuning},
    {"disable-auto-cleanup enable-recovery", 0, .set = &options.fault_tolerant},
    {"mca gmca omca prtemca pmixmca", 2, .take = take_mca},

    // They ask for what we always do, or tune what we do not have.
    {"allow-run-as-root genvall envall q quiet v verbose "
     "print-all-exitcodes report-state-on-timeout get-stack-traces enable-x disable-x "
     "enable-mpirun-prefix-by-default noprefix ordered-output",
     .value_count = 0},
    {"prefix genvlist envlist demux", .value_count = 1},
};

static void show_help(VB_UNUSED char **values)
{
    puts("Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n");
    for (const struct option *option = table; option->usage; option++)
        printf("  %-26s%s\n", option->usage, option->help);
    puts("\nCtrl-\\ (SIGQUIT) shows each rank's wait and stack.");
    exit(0);
}

static const struct option *option_named(const char *name, size_t length)
{
    for (size_t index = 0; index < VB_LENGTH(table); index++)
        if (is_among(name, length, table[index].names))
            return &table[index];
    usage_fail("%s is not an option. \"mpirun --help\" lists them", usage.flag);
}

static int count_values(const struct option *option, const char *first)
{
    if (option->value_count == NAME_AND_VALUE)
        return first && strchr(first, '=') ? 1 : 2;
    if (option->value_count == MAYBE_FT_MODE)
        return first && is_word(first, "ulfm mpi yes no");
    return option->value_count;
}

static void apply(const struct option *option, char **values)
{
    if (option->set)
        *option->set = true;
    if (option->take)
        option->take(values);
}

// False if the parameter of Open MPI's stands for no option.
static bool take_as_option(const char *name, char *value)
{
    const char *ours = parameter_option(name);
    const struct option *option = ours ? option_named(ours, strlen(ours)) : NULL;
    if (option && *value && (option->value_count || !parameter_is_off(value)))
        apply(option, &value);
    return option;
}

// Returns the first word after the option.
static char **take_option(char **words)
{
    const char *flag = usage.flag = *words++, *name = flag + (flag[1] == '-' ? 2 : 1);
    const struct option *option = option_named(name, strcspn(name, "="));
    char *attached = strchr(name, '='), *values[2] = {attached ? attached + 1 : NULL};
    int count = count_values(option, attached ? values[0] : *words);
    if (attached && count == 0)
        usage_fail("%.*s takes no such value", (int)(attached - flag), flag);
    for (int index = attached ? 1 : 0; index < count; index++)
        if (!(values[index] = *words++))
            usage_fail("%s needs %s", flag, count == 1 ? "a value" : "two values");
    apply(option, values);
    return words;
}

// The command line, or a line of a file. There it may end with a colon.
static void take_line(char **words)
{
    do {
        command_begin();
        while (*words && **words == '-' && strcmp(*words, "--") != 0)
            words = take_option(words);
        words += *words && strcmp(*words, "--") == 0;
        char **argv = NULL;
        for (; *words && strcmp(*words, ":") != 0; words++)
            append_text(&argv, *words);
        command_end(argv);
    } while (*words++ && (*words || !usage.where));
}

static void take_environment(void)
{
    char *timeout = getenv(usage.flag = "MPIEXEC_TIMEOUT");
    if (timeout && *timeout)
        set_timeout(&timeout);
    for (char **entry = environ; *entry; entry++) {
        const char *name = parameter_in_variable(*entry);
        if (!name)
            continue;
        usage.flag = vb_format("%.*s", (int)strcspn(*entry, "="), *entry);
        take_as_option(name, strchr(*entry, '=') + 1);
    }
    typed_mapping.map.is_from_variable = typed_mapping.map.is_own;
    typed_mapping.map.is_own = false;
}

// For those that mpirun itself uses.
static void follow_setting(const char *name)
{
    char *prefix = vb_format(VB_SETTING_PREFIX "%s=", name);
    for (char **each = options.environment; each && *each; each++)
        if (after_prefix(*each, prefix) &&
            !vb_setting_parse(vb_setting_find(name), after_prefix(*each, prefix)))
            quit(2, "%s", vb_failure());
    free(prefix);
}

void options_parse(char **arguments)
{
    take_environment();
    take_line(arguments);
    if (command_file.path)
        app_file_read(command_file.path, take_line);
    if (!options.command_count)
        usage_fail("%s names no program", command_file.path);
    if (options.gdb_rank >= 0) {
        options.input_ranks = vb_format("%d", options.gdb_rank);
        options.last_input_rank = options.gdb_rank;
    }
    if (default_hostfile && !options.hosts.count &&
        !host_list_read(&options.hosts, default_hostfile))
        usage_fail("%s", vb_failure());
    parameters_warn(environ, true);
    parameters_warn(options.environment, false);
    for (int index = 0; index < options.command_count; index++)
        parameters_warn(options.commands[index].program.environment, false);
    for (char **added = translate_variables(options.environment); added && *added; added++)
        append_text(&options.environment, *added);
    follow_setting("TCP_PORTS");
    follow_setting("LAUNCH_GRACE");
}
