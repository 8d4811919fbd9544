#include "core/endpoint.h"

#define EMPTY(list) .list = VB_LIST_INIT(vb_main_endpoint.list)

struct vb_endpoint vb_main_endpoint = {.lock.flags = VB_SLOW_CLOSED,
                                       EMPTY(posted),
                                       EMPTY(unexpected),
                                       EMPTY(transfers),
                                       EMPTY(partitioned_sends),
                                       EMPTY(backlogged),
                                       EMPTY(tasks),
                                       EMPTY(deferred_calls)};
