// mpirun's standard input, for a rank that cannot read it directly.
#include "tools/mpirun/controller.h"
#include "util/clock.h"
#include <errno.h>
#include <unistd.h>

static void relay(struct source *source);

static struct source input = {.fd = STDIN_FILENO, .ready = relay};
static struct host *reader;

void input_relay_to(struct host *host)
{
    reader = host;
    loop_add(&input);
}

void input_read_more(void)
{
    input.events = POLLIN;
}

static void relay(struct source *source)
{
    static struct timer retry = {.expire = input_read_more};
    char bytes[64 * VB_KIB];
    ssize_t size = read(source->fd, bytes, sizeof bytes);
    source->events = 0;
    // In the background, the terminal's input is the shell's until "fg".
    if (size < 0 && (errno == EAGAIN || (errno == EIO && isatty(source->fd)))) {
        loop_set_timer(&retry, 100 * VB_MILLISECOND);
        return;
    }
    struct vb_bytes message = branches_begin(TO_INPUT, reader->number);
    vb_bytes_append(&message, bytes, (size_t)vb_max(size, 0));
    branches_send(&message);
}
