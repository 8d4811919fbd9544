// The agent's side of the ranks' output, which goes to mpirun in whole lines.
#include "tools/mpirun/agent.h"
#include "util/clock.h"
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define LONGEST_LINE VB_MIB
#define PROMPT_DELAY (200 * VB_MILLISECOND)

static int64_t unwritten; // Sent, but not yet written out by mpirun.

static void update_reading(void)
{
    EACH_CHILD (child)
        for (int index = 0; index < 2; index++)
            child->streams[index].channel.reader.events = unwritten < OUTPUT_WINDOW ? POLLIN : 0;
}

static void send_output(struct child *child, int number, const char *bytes, size_t size)
{
    struct vb_bytes message = agent_begin(FROM_OUTPUT, child);
    vb_wire_put(&message, number);
    vb_wire_put_bytes(&message, bytes, size);
    agent_send(&message);
    unwritten += (int64_t)size;
    if (unwritten >= OUTPUT_WINDOW)
        update_reading();
}

void relay_credit(int64_t bytes)
{
    unwritten -= bytes;
    update_reading();
}

void relay_say(struct child *child, const char *line)
{
    send_output(child, STDERR_FILENO, line, strlen(line));
}

static void send_front(struct channel *channel, size_t size)
{
    struct stream *stream = VB_CONTAINER(channel, struct stream, channel);
    if (!size)
        return;
    send_output(stream->child, stream->number, vb_bytes_front(&channel->input), size);
    stream->line_began = 0;
    vb_bytes_consume(&channel->input, size);
}

static void send_all(struct channel *channel)
{
    send_front(channel, vb_bytes_size(&channel->input));
}

static void send_prompts(void);

static struct timer prompt_timer = {.expire = send_prompts};

// A line whose rest has only yet to be read is no prompt.
static void send_prompts(void)
{
    EACH_CHILD (child)
        for (struct stream *stream = child->streams; stream < child->streams + 2; stream++) {
            struct pollfd unread = {.fd = stream->channel.reader.fd, .events = POLLIN};
            if (!child->job->eager_output || !vb_bytes_size(&stream->channel.input))
                continue;
            if (vb_now() - stream->line_began >= PROMPT_DELAY && poll(&unread, 1, 0) == 0)
                send_all(&stream->channel);
            else
                loop_set_timer(&prompt_timer, PROMPT_DELAY / 4);
        }
}

static void send_lines(struct channel *channel)
{
    struct stream *stream = VB_CONTAINER(channel, struct stream, channel);
    if (stream->is_interactive)
        return send_all(channel);
    const char *front = vb_bytes_front(&channel->input);
    size_t held = vb_bytes_size(&channel->input);
    const char *last = memrchr(front, '\n', held);
    send_front(channel, last ? (size_t)(last + 1 - front) : held >= LONGEST_LINE ? held : 0);
    if (!stream->child->job->eager_output || !vb_bytes_size(&channel->input))
        return;
    stream->line_began = stream->line_began ?: vb_now();
    if (!prompt_timer.deadline)
        loop_set_timer(&prompt_timer, PROMPT_DELAY);
}

// Its output passes unchanged: mpirun's own terminal does the rest.
bool relay_make_terminal(struct planned_output output, int ends[2])
{
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC, ours = posix_openpt(flags);
    int theirs = ours >= 0 && unlockpt(ours) == 0 ? ioctl(ours, TIOCGPTPEER, flags) : -1;
    struct termios modes;
    if (theirs < 0 || tcgetattr(theirs, &modes) != 0) {
        close(ours);
        close(theirs);
        return false;
    }
    modes.c_oflag &= ~OPOST;
    tcsetattr(theirs, TCSANOW, &modes);
    ioctl(theirs, TIOCSWINSZ, &(struct winsize){.ws_row = output.rows, .ws_col = output.columns});
    ends[0] = ours;
    ends[1] = theirs;
    return true;
}

// A host may have no terminal left.
bool relay_make_ends(struct planned_output output, int ends[2])
{
    return (output.is_terminal && relay_make_terminal(output, ends)) || pipe2(ends, O_CLOEXEC) == 0;
}

void relay_open_output(struct child *child, int number, int fd)
{
    struct stream *stream = &child->streams[number - STDOUT_FILENO];
    *stream =
        (struct stream){{.received = send_lines, .closed = send_all}, child, .number = number};
    channel_open(&stream->channel, fd, -1);
}

void relay_drain(struct child *child)
{
    for (int index = 0; index < 2; index++)
        channel_drain(&child->streams[index].channel);
}

void relay_finish(struct child *child)
{
    relay_drain(child);
    for (int index = 0; index < 2; index++) {
        send_all(&child->streams[index].channel);
        channel_close(&child->streams[index].channel);
    }
}
