#!/bin/bash
# The checker names each mistake in messages, buffers and requests, and none in their right twins.
#
# uses: wrong_messages.c
# run: on=shm,tcp
# run: on=ib device=real,mlx5 limit=120
# run: on=mixed device=meagre only=full
. "$TEST_ROOT/test/checker/support/cases.sh"
program=wrong_messages

check_twins 2
check_twins 3

differ='error: type signatures differ'
finds types "$differ" \
    "rank 0: MPI_Isend $(at 'The ints.') sends 4 MPI_INT with tag 7 on MPI_COMM_WORLD" \
    "rank 1: MPI_Irecv $(at 'The floats.') receives that as 262144 MPI_FLOAT" \
    "^    18 times, found on 1 rank: type signatures differ, in MPI_Isend"
finds records "$differ" 'sends 3 x \(1 MPI_INT, 1 MPI_DOUBLE\)' 'as 5 x \(1 MPI_DOUBLE, 1 MPI_INT\)' \
    '2 times, found on 2 ranks'
finds too_short "$differ" 'receives that as 4 MPI_INT, which is too short'
finds type_names 'warning: datatypes match only on machines like this one' 'as 8 MPI_BYTE'
finds probed_types "$differ" "MPI_Mrecv $(at 'The probed.') receives that as 2 MPI_FLOAT"
finds persistent_types "$differ" 'MPI_Recv_init .* as 2 MPI_UNSIGNED' '6 times, found on 2 ranks'
finds partitioned_types "$differ" 'MPI_Psend_init .* sends 8 MPI_INT' 'MPI_Precv_init .* 8 MPI_FLOAT'
finds ready_send 'error: ready send with no receive posted' \
    "rank 0: MPI_Rsend $(at 'The ready send.')" "rank 1: MPI_Irecv $(at 'The late receive.')"

changed='error: send buffer changed while in use'
finds changed "$changed" "MPI_Isend $(at 'The changed.') reads 4 MPI_INT" "MPI_Wait $(at 'Its wait.')"
finds changed_partition "$changed" "MPI_Pready $(at 'The partition.') reads 4 MPI_INT"
finds changed_in_collective "$changed" 'MPI_Iallreduce .* reads 4 MPI_INT from its sendbuf'
finds changed_in_split_write "$changed" MPI_File_write_at_all_begin MPI_File_write_at_all_end
finds changed_among_many "$changed" 'MPI_Waitany .* finds other contents'

overlap='error: buffers overlap'
finds receives_overlap "$overlap" "$(at 'The second.') writes" "$(at 'The first.') may still write"
finds receive_over_send "$overlap" "MPI_Recv $(at 'Over it.') writes" 'MPI_Isend .* may still read'
finds one_buffer_twice "$overlap" 'MPI_Allreduce .* may still read its sendbuf' MPI_IN_PLACE
finds sent_during_allgather "$overlap" 'MPI_Allgather .* writes'
finds self_overlap 'error: receive buffer overlaps itself' 'and byte 8 of that more than once'

overrun='error: buffer runs past its allocation'
finds past_alloc_mem "$overrun" 'bytes 0 to 103 of a block from MPI_Alloc_mem .* has 100 bytes'
finds past_mapping "$overrun" 'where not all [0-9]+ bytes are mapped'
if [ -n "${TEST_SANITIZED-}" ]; then
    echo "skipped in part: a sanitizer has its own malloc, whose blocks the checker does not know"
else
    finds past_frame "$overrun" 'writes 100 MPI_INT .* of a stack frame \(receive_into_few at'
    finds out_of_scope 'error: buffer freed while in use' "MPI_Irecv $(at 'The dead frame.')" \
        "MPI_Cancel .* after the buffer's function has returned"
    finds past_variable "$overrun" 'bytes 0 to 1048579 of the variable floats'
    finds past_heap_block "$overrun" "bytes 8 to 43 of a block from malloc $(at 'The block.'). That has 40"
    finds freed 'error: buffer freed while in use' "after the buffer was freed $(at 'The free.')"
fi

lost='error: message never received'
finds on_freed_communicator "$lost" "MPI_Bsend $(at 'The buffered send.') sends 3 MPI_INT with tag 5"
finds only_probed "$lost" 'rank 1: MPI_Mprobe .* no MPI_Mrecv follows'
finds unreceived "$lost" "rank 0: MPI_Send $(at 'The unreceived.') sends 2 MPI_INT with tag 9" \
    'rank 1: posts no receive'
finds uncompleted 'error: request never completed' "rank 0: MPI_Isend $(at 'The uncompleted.')"
finds freed_receive 'error: request never completed' "$(at 'The freed receive.') posts a receive"
finds leaks 'warning: object never freed' "MPI_Comm_dup $(at 'The copy.') gives the communicator" \
    'gives the group' 'gives the info' 'gives the memory' 'MPI_Send_init .* makes a request' \
    '20 times, found on 2 ranks: object never freed, in MPI_Type_vector'
check_batch
