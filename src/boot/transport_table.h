// The transports, in order of preference. A row names a folder of src, which defines
// vb_NAME_transport (transport/transport.h), and says how many 64-bit words its address takes.
#pragma once

#define VB_TRANSPORT_TABLE(ROW)                                                                    \
    ROW(shm, 3)                                                                                    \
    ROW(ib, 19)                                                                                    \
    ROW(tcp, 10)
