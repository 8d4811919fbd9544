#include "boot/launcher.h"
#include "config.h"
#include "tools/info/check.h"
#include "tools/info/info.h"
#include "util/diagnostic.h"
#include "util/setting.h"
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define USAGE                                                                                      \
    "Usage: verbatim-info [OPTION]\n"                                                              \
    "Shows this host's transports, limits, launchers and settings, with a fix for each "           \
    "problem.\n\n"                                                                                 \
    "  --check           under mpirun or srun: test the fabric between the hosts\n"                \
    "  --json            with --check: print the report as JSON\n"                                 \
    "  --max-latency US  with --check: a link slower than this fails (default: 50 on adapters)\n"  \
    "  --tune            under mpirun or srun: measure, and print a file of defaults\n"            \
    "  --seconds N       with --tune: stop measuring after this long (default: 120)\n"             \
    "  --manual          print the tables of settings and counters as Markdown\n"                  \
    "  --version         show the version\n"

static void print_launchers(void)
{
    puts("  Verbatim's mpirun: yes");
    puts("  PMI-2: yes (srun --mpi=pmi2, Hydra 4)");
    if (vb_pmix_load())
        puts("  PMIx: yes (srun --mpi=pmix, prterun)");
    else
        printf("  PMIx: no: %s\n", vb_failure());
}

static int describe_host(void)
{
    printf("Verbatim " PACKAGE_VERSION ", MPI 5.0, on %s\n\n", vb_host_name());
    bool are_good = vb_settings_load() && vb_settings_check_names();
    if (!are_good)
        printf("Problem: %s\n\n", vb_failure());
    fflush(stdout);
    vb_settings_warn_of_unknown();
    print_transports();
    puts("\nLaunchers");
    print_launchers();
    puts("\nBuild");
    const struct build_fact *fact;
    for (size_t index = 0; (fact = build_fact_at(index)); index++)
        printf("  %s: %s\n", fact->name, fact->value);
    puts("\nFiles of defaults, each overriding those above it");
    print_defaults_files();
    print_ucx_advice();
    puts("\nSettings");
    print_settings();
    return are_good ? 0 : 1;
}

static double positive_number(const char *option, const char *unit)
{
    char *end;
    double number = strtod(optarg, &end);
    if (!*end && number > 0 && isfinite(number))
        return number;
    fprintf(stderr, "%s needs a number of %s, not \"%s\".\n", option, unit, optarg);
    exit(2);
}

static int refuse(const char *text)
{
    fputs(text, stderr);
    return 2;
}

int main(int count, char **arguments)
{
    static const struct option options[] = {{"check", no_argument, NULL, 'c'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"max-latency", required_argument, NULL, 'l'},
                                            {"tune", no_argument, NULL, 't'},
                                            {"seconds", required_argument, NULL, 's'},
                                            {"manual", no_argument, NULL, 'm'},
                                            {"version", no_argument, NULL, 'V'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    int action = 0;
    struct check_options check = {0};
    double seconds = 0;
    for (int option; (option = getopt_long(count, arguments, "h", options, NULL)) > 0;) {
        if (option == '?')
            return refuse(USAGE);
        if (option == 'l')
            check.most_latency = positive_number("--max-latency", "microseconds") / 1e6;
        else if (option == 's')
            seconds = positive_number("--seconds", "seconds");
        else if (option == 'j')
            check.prints_json = true;
        else if ((action == 'c' && option == 't') || (action == 't' && option == 'c'))
            return refuse("--check and --tune are separate runs. Give one of them.\n");
        else
            action = option;
    }
    if (optind < count)
        return refuse(USAGE);
    if (check.prints_json && action != 'c')
        return refuse("--json goes with --check.\n");
    if (seconds && action != 't')
        return refuse("--seconds goes with --tune.\n");
    switch (action) {
    case 'c':
        return check_fabric(&check);
    case 't':
        return tune(seconds ? seconds : 120);
    case 'm':
        vb_settings_prepare();
        print_manual_page();
        return 0;
    case 'V':
        puts("Verbatim " PACKAGE_VERSION);
        return 0;
    case 'h':
        fputs(USAGE, stdout);
        return 0;
    default:
        return describe_host();
    }
}
