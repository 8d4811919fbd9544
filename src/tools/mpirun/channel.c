#include "tools/mpirun/channel.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int64_t receive_some(struct channel *channel)
{
    int64_t size = vb_bytes_read(&channel->input, channel->reader.fd);
    if (size > 0) {
        channel->received(channel);
    } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
        if (channel->closed)
            channel->closed(channel);
        channel_close(channel);
    }
    return size;
}

static void receive(struct source *source)
{
    receive_some(VB_CONTAINER(source, struct channel, reader));
}

// Bounded, since a process that the writer left behind may write for ever. A terminal holds more
// than it counts.
void channel_drain(struct channel *channel)
{
    int waiting = 0;
    if (channel->is_open)
        ioctl(channel->reader.fd, FIONREAD, &waiting);
    waiting += 128 * VB_KIB;
    for (int64_t size = 1; channel->is_open && size > 0 && waiting >= 0; waiting -= (int)size)
        size = receive_some(channel);
}

static void flush(struct source *source)
{
    struct channel *channel = VB_CONTAINER(source, struct channel, writer);
    struct vb_bytes *output = &channel->output;
    ssize_t size = write(source->fd, vb_bytes_front(output), vb_bytes_size(output));
    if (size >= 0)
        vb_bytes_consume(output, (size_t)size);
    else if (errno != EAGAIN && errno != EINTR)
        vb_bytes_free(output); // The reader will see the end.
    source->events = vb_bytes_size(output) ? POLLOUT : 0;
}

void channel_open(struct channel *channel, int read_fd, int write_fd)
{
    channel->reader = (struct source){read_fd, POLLIN, receive, 0};
    channel->writer =
        (struct source){write_fd, vb_bytes_size(&channel->output) ? POLLOUT : 0, flush, 0};
    channel->is_open = true;
    if (read_fd >= 0) {
        fcntl(read_fd, F_SETFL, O_NONBLOCK);
        loop_add(&channel->reader);
    }
    if (write_fd >= 0 && write_fd != read_fd)
        fcntl(write_fd, F_SETFL, O_NONBLOCK);
    if (write_fd >= 0)
        loop_add(&channel->writer);
}

void channel_close(struct channel *channel)
{
    if (!channel->is_open)
        return;
    channel->is_open = false;
    loop_remove(&channel->reader);
    loop_remove(&channel->writer);
    if (channel->reader.fd >= 0)
        close(channel->reader.fd);
    if (channel->writer.fd >= 0 && channel->writer.fd != channel->reader.fd)
        close(channel->writer.fd);
    vb_bytes_free(&channel->input);
    vb_bytes_free(&channel->output);
}

void channel_write(struct channel *channel, const void *bytes, size_t size)
{
    bool has_closed = !channel->is_open && channel->writer.ready;
    if (has_closed || !size)
        return;
    vb_bytes_append(&channel->output, bytes, size);
    if (channel->is_open && !channel->writer.events)
        flush(&channel->writer);
}

void channel_send(struct channel *channel, struct vb_bytes *message)
{
    vb_wire_end(message);
    channel_write(channel, vb_bytes_front(message), vb_bytes_size(message));
    vb_bytes_free(message);
}

void channel_pass_on(struct channel *channel, struct vb_reader message)
{
    struct vb_bytes whole = {0};
    vb_wire_append(&whole, message);
    channel_write(channel, vb_bytes_front(&whole), vb_bytes_size(&whole));
    vb_bytes_free(&whole);
}
