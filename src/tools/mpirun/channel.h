// A connection that never blocks: what cannot be written at once waits in a buffer.
#pragma once

#include "boot/wire.h"
#include "tools/mpirun/loop.h"

struct channel {
    // Set before opening; either may be NULL. `closed` is called when the other side has closed.
    void (*received)(struct channel *channel);
    void (*closed)(struct channel *channel);

    struct vb_bytes input, output;
    struct source reader, writer;
    bool is_open;
};

// Either descriptor may be -1, or both the same. What was written before goes out now.
void channel_open(struct channel *channel, int read_fd, int write_fd);
void channel_close(struct channel *channel);

void channel_write(struct channel *channel, const void *bytes, size_t size);

// Ends, sends and frees the message.
void channel_send(struct channel *channel, struct vb_bytes *message);

// Sends a message that was received.
void channel_pass_on(struct channel *channel, struct vb_reader message);

// Receives what the other side has written so far.
void channel_drain(struct channel *channel);
