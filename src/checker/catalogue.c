#include "checker/catalogue.h"

const struct vb_catalogue_entry vb_catalogue[VB_FINDING_KINDS] = {
    [VB_FOUND_OTHER_TYPES] = {.title = "type signatures differ",
                              .advice = "Give both sides the same basic types in the same order, "
                                        "and the receiving side room for all of them."},
    [VB_FOUND_OTHER_TYPE_NAMES] = {.is_warning = true,
                                   .title = "datatypes match only on machines like this one",
                                   .advice = "Use the same datatypes on both sides. MPI_BYTE "
                                             "matches only MPI_BYTE, and MPI_PACKED any type."},
    [VB_FOUND_DISAGREEMENT] = {.title = "collective calls disagree",
                               .advice =
                                   "All members must call the same collectives in the same "
                                   "order, with the same root, operation and amount of data."},
    [VB_FOUND_EARLY_READY_SEND] = {.title = "ready send with no receive posted",
                                   .advice = "Have the receiver say that it has posted its receive "
                                             "first, or use MPI_Send or MPI_Isend."},
    [VB_FOUND_CHANGED_BUFFER] = {.title = "send buffer changed while in use",
                                 .advice = "Complete the request before writing to the buffer or "
                                           "leaving its scope, or send from a copy."},
    [VB_FOUND_FREED_BUFFER] = {.title = "buffer freed while in use",
                               .advice = "Complete the request before freeing the buffer."},
    [VB_FOUND_OVERLAP] = {.title = "buffers overlap",
                          .advice = "Give each operation a buffer of its own, or complete one "
                                    "before starting the other."},
    [VB_FOUND_SELF_OVERLAP] = {.title = "receive buffer overlaps itself",
                               .advice = "No byte may be written twice. Check the datatype's "
                                         "strides and extent, and the displacements."},
    [VB_FOUND_OVERRUN] = {.title = "buffer runs past its allocation",
                          .advice = "Pass a smaller count or the right datatype, or allocate "
                                    "more. Counts are in elements, not in bytes."},
    [VB_FOUND_DEADLOCK] = {.title = "deadlock"},
    [VB_FOUND_NEED_OF_BUFFERING] = {.title = "deadlock unless sends are buffered",
                                    .advice = "A send may wait for its receive, and a large one "
                                              "does. Post the receives first, with MPI_Irecv, or "
                                              "use MPI_Sendrecv."},
    [VB_FOUND_NEED_OF_NO_BARRIER] = {.title = "deadlock if collectives synchronise",
                                     .advice = "A collective may wait until all members have "
                                               "called it. Put it at the same point among the "
                                               "other calls on all ranks."},
    [VB_FOUND_CONFLICT] =
        {.title = "one-sided accesses conflict",
         .advice = "Put them in separate epochs, or make both accumulates with the same datatype."},
    [VB_FOUND_MIXED_OPERATIONS] =
        {.is_warning = true,
         .title = "concurrent accumulates mix operations",
         .advice = "They are atomic here, but the hint accumulate_ops lets other libraries assume "
                   "one operation, and by default MPI_NO_OP beside it."},
    [VB_FOUND_TOUCHED_ORIGIN] = {.title = "origin buffer touched before completion",
                                 .advice = "Complete the access first, by a flush or the end of "
                                           "its epoch."},
    [VB_FOUND_UNTRUE_ASSERTION] = {.title = "assertion is untrue",
                                   .advice = "Leave the assertion out. 0 is always right."},
    [VB_FOUND_FREED_WINDOW] = {.title = "window's memory freed before the window",
                               .advice = "Call MPI_Win_free, or MPI_Win_detach, before freeing "
                                         "the memory."},
    [VB_FOUND_UNRECEIVED] = {.title = "message never received",
                             .advice = "Receive it, or do not send it. Compare the source, the tag "
                                       "and the communicator with those of the receive."},
    [VB_FOUND_UNCOMPLETED] = {.title = "request never completed",
                              .advice = "Complete it by MPI_Wait or MPI_Test before MPI ends. A "
                                        "request that is overwritten is lost."},
    [VB_FOUND_LEAK] = {.is_warning = true,
                       .title = "object never freed",
                       .advice = "Free it before MPI ends. In a loop, such objects use up memory."},
};
