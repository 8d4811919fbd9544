// A published name is seen by other processes for just as long as its publisher lives.
//
// build: unit
// run: on=host VERBATIM_NAME_DIRECTORY=.
#include "boot/names.h"
#include "boot/common.h"
#include "support/check.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void check_lookup(const char *service, const char *expected)
{
    char *port = vb_names_lookup(service);
    CHECK_TEXT(port ? port : "(none)", expected);
    free(port);
}

static pid_t start_publisher(void)
{
    pid_t pid = fork();
    if (pid == 0) {
        CHECK(vb_names_publish("tide", "theirs"));
        CHECK(!vb_names_unpublish("unknown", NULL));
        raise(SIGSTOP);
        exit(0);
    }
    int status;
    CHECK(waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status));
    return pid;
}

static void check_publisher_ending_by(int signal)
{
    pid_t pid = start_publisher();
    check_lookup("tide", "theirs");
    CHECK(!vb_names_publish("tide", "ours"));
    CHECK_CONTAINS(vb_failure(), "already published");
    CHECK(!vb_names_unpublish("tide", "theirs"));
    CHECK(kill(pid, signal) == 0 && waitpid(pid, NULL, 0) == pid);
    check_lookup("tide", "(none)");
}

// As a file system shows it whose locks are not shared.
static void check_name_from_another_host(void)
{
    char *path = vb_format(".verbatim-name-%u-%016" PRIx64, getuid(), vb_hash_text("far"));
    FILE *file = fopen(path, "w");
    CHECK(file && fputs("another host\n1\nits port", file) >= 0 && fclose(file) == 0);
    check_lookup("far", "its port");
    CHECK(!vb_names_publish("far", "ours"));
    CHECK_CONTAINS(vb_failure(), path);
    CHECK_EQ(unlink(path), 0);
    free(path);
}

int main(void)
{
    CHECK(vb_settings_load());
    CHECK(vb_names_publish("../a b/c", "port one"));
    check_publisher_ending_by(SIGCONT);
    check_publisher_ending_by(SIGKILL);
    check_name_from_another_host();
    check_lookup("../a b/c", "port one");
    CHECK(!vb_names_unpublish("../a b/c", "port two"));
    CHECK(vb_names_unpublish("../a b/c", "port one"));
    check_lookup("../a b/c", "(none)");
    glob_t left;
    CHECK_EQ(glob(".verbatim*", 0, NULL, &left), GLOB_NOMATCH);

    CHECK(vb_setting_parse(vb_setting_find("NAME_DIRECTORY"), "absent"));
    CHECK(!vb_names_publish("tide", "ours"));
    CHECK_CONTAINS(vb_failure(), "VERBATIM_NAME_DIRECTORY");
    return 0;
}
