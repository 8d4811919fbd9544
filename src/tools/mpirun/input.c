// mpirun's standard input, for ranks that cannot read it directly. A piece is read when all their
// hosts have taken the one before.
#include "tools/mpirun/controller.h"
#include "util/clock.h"
#include <errno.h>
#include <unistd.h>

static void relay(struct source *source);

static struct source input = {.fd = STDIN_FILENO, .ready = relay};
static int reading_hosts, busy_hosts;
static int addressee; // A host, or EVERY.
static bool has_ended;

void input_relay_to(struct host *host)
{
    if (host->reads_input)
        return;
    host->reads_input = host->is_busy_with_input = true;
    addressee = reading_hosts++ ? EVERY : host->number;
    if (!busy_hosts++)
        loop_add(&input);
}

static void read_more(void)
{
    input.events = reading_hosts && !busy_hosts && !has_ended ? POLLIN : 0;
}

void input_note_taken(struct host *host, bool reads_on)
{
    busy_hosts -= host->is_busy_with_input;
    reading_hosts -= host->reads_input && !reads_on;
    host->is_busy_with_input = false;
    host->reads_input &= reads_on;
    read_more();
}

static void relay(struct source *source)
{
    static struct timer retry = {.expire = read_more};
    char bytes[64 * VB_KIB];
    ssize_t size = read(source->fd, bytes, sizeof bytes);
    source->events = 0;
    // In the background, the terminal's input is the shell's until "fg".
    if (size < 0 && (errno == EAGAIN || (errno == EIO && isatty(source->fd)))) {
        loop_set_timer(&retry, 100 * VB_MILLISECOND);
        return;
    }
    has_ended = size <= 0;
    busy_hosts = reading_hosts;
    for (int number = 0; number < host_count; number++)
        hosts[number]->is_busy_with_input = hosts[number]->reads_input;
    struct vb_bytes message = branches_begin(TO_INPUT, addressee);
    vb_bytes_append(&message, bytes, (size_t)vb_max(size, 0));
    branches_send(&message);
}
