// The ports' own counters, summed over the rails. They count the traffic of every process.
#include "ib/rail.h"
#include "util/counter.h"
#include "util/sysfs.h"
#include <stdlib.h>

// 0 if the driver has no such counter.
static uint64_t read_counter(const char *file)
{
    uint64_t sum = 0;
    for (int index = 0; index < vb_ib.rail_count; index++) {
        const struct vb_ib_port *port = &vb_ib.rails[index].port;
        const char *device = port->context->device->ibdev_path;
        sum += strtoull(vb_sysfs_read("%s/ports/%d/%s", device, port->number, file).text, NULL, 10);
    }
    return sum;
}

// Where a sum is given, adapters have the first of its files and soft-RoCE has the second.
#define PORT_COUNTER(function, value, type, help)                                                  \
    static uint64_t function(void)                                                                 \
    {                                                                                              \
        return value;                                                                              \
    }                                                                                              \
    VB_COMPUTED_COUNTER(function, "ib_port_" #function, type, help)

PORT_COUNTER(packets_sent,
             read_counter("counters/port_xmit_packets") + read_counter("hw_counters/sent_pkts"),
             VB_EVENTS, "Packets that the ports sent, for any process.");
PORT_COUNTER(packets_received,
             read_counter("counters/port_rcv_packets") + read_counter("hw_counters/rcvd_pkts"),
             VB_EVENTS, "Packets that the ports received, for any process.");
PORT_COUNTER(bytes_sent, 4 * read_counter("counters/port_xmit_data"), VB_BYTES,
             "Bytes that the ports sent, for any process. 0 on soft-RoCE.");
PORT_COUNTER(bytes_received, 4 * read_counter("counters/port_rcv_data"), VB_BYTES,
             "Bytes that the ports received, for any process. 0 on soft-RoCE.");
PORT_COUNTER(send_waits, read_counter("counters/port_xmit_wait"), VB_EVENTS,
             "Ticks in which a port could not send for congestion. 0 on soft-RoCE.");
PORT_COUNTER(receive_errors, read_counter("counters/port_rcv_errors"), VB_EVENTS,
             "Damaged packets that the ports received. 0 on soft-RoCE.");
PORT_COUNTER(sequence_errors,
             read_counter("hw_counters/packet_seq_err") + read_counter("hw_counters/rcvd_seq_err"),
             VB_EVENTS, "Times that a receiver told the ports of a lost packet.");
PORT_COUNTER(receiver_not_ready,
             read_counter("hw_counters/out_of_buffer") + read_counter("hw_counters/send_rnr_err"),
             VB_EVENTS, "Messages that the ports turned away for lack of a receive buffer.");
