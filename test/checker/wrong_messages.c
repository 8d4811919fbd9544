// Mistakes in messages, buffers and requests, for messages.sh.
//
// build: -g -O0 -Wno-stringop-overflow -Wno-use-after-free
#include "support/cases.h"
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE = 1 << 18 };

static int ints[LARGE], more_ints[LARGE];
static float floats[LARGE];
static MPI_Request requests[3];

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype vector(int count, int length, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(count, length, stride, MPI_INT, &type);
    return committed(type);
}

static MPI_Datatype record(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second},
                           &type);
    return committed(type);
}

static void receive_ints(int count)
{
    if (rank == 1)
        MPI_Recv(more_ints, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

// Each protocol, with the receive first and last.
static void types(void)
{
    for (int count = 4; count <= LARGE; count *= 4)
        for (int is_late = 0; is_late < 2; is_late++) {
            if (rank == 0)
                MPI_Isend(ints, count, MPI_INT, 1, 7, WORLD, requests); // The ints.
            if (rank == 1 && is_late)
                MPI_Probe(0, 7, WORLD, MPI_STATUS_IGNORE);
            if (rank == 1)
                MPI_Irecv(floats, LARGE, wrong ? MPI_FLOAT : MPI_INT, 0, 7, WORLD,
                          requests); // The floats.
            if (rank < 2)
                MPI_Wait(requests, MPI_STATUS_IGNORE);
        }
}

static void records(void)
{
    MPI_Datatype sent = record(MPI_INT, MPI_DOUBLE);
    MPI_Datatype received = wrong ? record(MPI_DOUBLE, MPI_INT) : record(MPI_INT, MPI_DOUBLE);
    MPI_Sendrecv(ints, 3, sent, next, 0, more_ints, 5, received, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&sent);
    MPI_Type_free(&received);
}

static void too_short(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0)
        MPI_Send(ints, 5, MPI_INT, 1, 0, WORLD);
    if (rank == 1)
        CHECK_CLASS(MPI_Recv(more_ints, wrong ? 4 : 5, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE),
                    wrong ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void type_names(void)
{
    MPI_Sendrecv(ints, 2, MPI_INT, next, 0, more_ints, 8, wrong ? MPI_BYTE : MPI_PACKED, previous,
                 0, WORLD, MPI_STATUS_IGNORE);
}

static void probed_types(void)
{
    MPI_Message message;
    if (rank == 0)
        MPI_Send(ints, 2, MPI_INT, 1, 0, WORLD);
    if (rank != 1)
        return;
    MPI_Mprobe(MPI_ANY_SOURCE, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(floats, 2, wrong ? MPI_FLOAT : MPI_INT, &message, MPI_STATUS_IGNORE); // The probed.
}

static void persistent_types(void)
{
    MPI_Send_init(ints, 2, MPI_INT, next, 0, WORLD, requests);
    MPI_Recv_init(floats, 2, wrong ? MPI_UNSIGNED : MPI_INT, previous, 0, WORLD, requests + 1);
    for (int round = 0; round < 3; round++) {
        ints[0] = round;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(requests);
    MPI_Request_free(requests + 1);
}

static void partitions(MPI_Datatype received, int written_late)
{
    MPI_Psend_init(ints, 2, 4, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, requests);
    MPI_Precv_init(floats, 4, 2, received, previous, 0, WORLD, MPI_INFO_NULL, requests + 1);
    MPI_Startall(2, requests);
    MPI_Pready(0, requests[0]); // The partition.
    ints[written_late]++;
    MPI_Pready(1, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(requests);
    MPI_Request_free(requests + 1);
}

static void partitioned_types(void)
{
    partitions(wrong ? MPI_FLOAT : MPI_INT, 4);
}

static void changed_partition(void)
{
    partitions(MPI_INT, wrong ? 3 : 4);
}

static void ready_send(void)
{
    if (rank == 1 && !wrong)
        MPI_Irecv(more_ints, 1, MPI_INT, 0, 0, WORLD, requests);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Rsend(ints, 1, MPI_INT, 1, 0, WORLD); // The ready send.
    MPI_Barrier(WORLD);
    if (rank == 1 && wrong)
        MPI_Irecv(more_ints, 1, MPI_INT, 0, 0, WORLD, requests); // The late receive.
    if (rank == 1)
        MPI_Wait(requests, MPI_STATUS_IGNORE);
}

// The twin writes into the datatype's gap.
static void changed(void)
{
    MPI_Datatype even = vector(4, 1, 2);
    if (rank == 0) {
        MPI_Isend(ints, 1, even, 1, 0, WORLD, requests); // The changed.
        ints[wrong ? 6 : 5]++;
        MPI_Wait(requests, MPI_STATUS_IGNORE); // Its wait.
    }
    receive_ints(4);
    MPI_Type_free(&even);
}

static void changed_in_collective(void)
{
    MPI_Iallreduce(ints, more_ints, 4, MPI_INT, MPI_MAX, WORLD, requests);
    ints[wrong ? 3 : 4]++;
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void freed(void)
{
    if (rank == 0) {
        int *block = calloc(LARGE, sizeof *block);
        MPI_Isend(block, LARGE, MPI_INT, 1, 0, WORLD, requests);
        for (int is_done = 0; !wrong && !is_done;)
            MPI_Request_get_status(requests[0], &is_done, MPI_STATUS_IGNORE);
        free(block); // The free.
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
    receive_ints(LARGE);
}

static void post_into_frame(void)
{
    int local[4];
    MPI_Irecv(wrong ? local : more_ints, 4, MPI_INT, rank, 0, WORLD, requests); // The dead frame.
}

static void out_of_scope(void)
{
    post_into_frame();
    MPI_Cancel(requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void changed_in_split_write(void)
{
    MPI_File file;
    MPI_File_open(WORLD, "split", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_write_at_all_begin(file, 16L * rank, ints, 4, MPI_INT);
    ints[wrong ? 3 : 4]++;
    MPI_File_write_at_all_end(file, ints, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

// Of many requests, each is followed to the call that completes it.
static void changed_among_many(void)
{
    enum { MANY = 100 };
    MPI_Request many[2 * MANY];
    for (int at = 0; at < MANY; at++) {
        MPI_Recv_init(more_ints + at, 1, MPI_INT, previous, 0, WORLD, many + at);
        MPI_Start(many + at);
    }
    for (int at = 0; at < MANY; at++)
        MPI_Isend(ints + at, 1, MPI_INT, next, 0, WORLD, many + MANY + at);
    ints[wrong ? MANY / 2 : MANY]++;
    for (int left = 2 * MANY, index; left > 0; left--)
        MPI_Waitany(2 * MANY, many, &index, MPI_STATUS_IGNORE);
    MPI_Sendrecv(ints, MANY, MPI_INT, next, 0, more_ints, MANY, MPI_INT, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    for (int at = 0; at < MANY; at++)
        MPI_Request_free(many + at);
}

// In place, a rank's own block is only read.
static void sent_during_allgather(void)
{
    MPI_Isend(more_ints + (wrong ? next : rank), 1, MPI_INT, next, 0, WORLD, requests);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, more_ints, 1, MPI_INT, WORLD);
    MPI_Recv(floats, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Request_free(requests);
}

// The twin's two interleave.
static void receives_overlap(void)
{
    MPI_Datatype even = vector(4, 1, 2);
    MPI_Irecv(more_ints, 1, even, previous, 0, WORLD, requests); // The first.
    MPI_Irecv(more_ints + (wrong ? 6 : 1), 1, even, previous, 1, WORLD,
              requests + 1); // The second.
    MPI_Send(ints, 4, MPI_INT, next, 0, WORLD);
    MPI_Send(ints, 4, MPI_INT, next, 1, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&even);
}

// Two sends may share a buffer.
static void receive_over_send(void)
{
    memset(ints, 0, 8 * sizeof *ints);
    MPI_Isend(ints, 4, MPI_INT, next, 0, WORLD, requests); // The pending send.
    MPI_Isend(ints, 4, MPI_INT, next, 0, WORLD, requests + 1);
    MPI_Recv(ints + (wrong ? 3 : 4), 4, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE); // Over it.
    MPI_Recv(more_ints, 4, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void one_buffer_twice(void)
{
    MPI_Allreduce(wrong ? ints : MPI_IN_PLACE, ints, 2, MPI_INT, MPI_MAX, WORLD);
}

// A datatype for sending may overlap itself.
static void self_overlap(void)
{
    MPI_Datatype sent = vector(2, 3, 2), received = vector(2, 3, wrong ? 2 : 3);
    MPI_Sendrecv(ints, 1, sent, next, 0, more_ints, 1, received, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&sent);
    MPI_Type_free(&received);
}

// The message is short, so that nothing is really overwritten. Each use is a site of its own.
#define RECEIVE_INTO(buffer, count)                                                                \
    MPI_Sendrecv(ints, 1, MPI_INT, next, 0, buffer, (count) + wrong, MPI_INT, previous, 0, WORLD,  \
                 MPI_STATUS_IGNORE)

static void past_heap_block(void)
{
    int *block = malloc(10 * sizeof *block); // The block.
    RECEIVE_INTO(block + 2, 8);
    free(block);
}

static void past_variable(void)
{
    RECEIVE_INTO(floats, LARGE);
}

static void receive_hundred(int *buffer)
{
    RECEIVE_INTO(buffer, 99);
}

static void receive_into_few(void)
{
    int few[10];
    receive_hundred(few);
}

// One good call from a site does not vouch for the next.
static void past_frame(void)
{
    int enough[100];
    receive_hundred(enough);
    if (wrong)
        receive_into_few();
}

static void past_alloc_mem(void)
{
    void *memory;
    MPI_Alloc_mem(100, MPI_INFO_NULL, &memory);
    RECEIVE_INTO(memory, 25);
    MPI_Free_mem(memory);
}

static void past_mapping(void)
{
    long page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 2 * page, page);
    RECEIVE_INTO(pages, (int)(2 * page / sizeof(int)));
    munmap(pages, 2 * page);
}

// Its datatype spans three allocations, by right.
static void scattered_variables(void)
{
    int *block = malloc(sizeof *block), local = 0;
    MPI_Aint places[3];
    MPI_Get_address(block, places);
    MPI_Get_address(&local, places + 1);
    MPI_Get_address(floats, places + 2);
    MPI_Datatype all;
    MPI_Type_create_hindexed_block(3, 1, places, MPI_INT, &all);
    MPI_Type_commit(&all);
    MPI_Irecv(MPI_BOTTOM, 1, all, previous, 0, WORLD, requests);
    free(malloc(100));
    MPI_Send(ints, 3, MPI_INT, next, 0, WORLD);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Type_free(&all);
    free(block);
}

static void cancelled(void)
{
    MPI_Status status;
    int was_cancelled;
    MPI_Irecv(floats, 1, MPI_FLOAT, previous, 3, WORLD, requests);
    MPI_Issend(floats + 1, 1, MPI_FLOAT, next, 4, WORLD, requests + 1);
    for (int at = 0; at < 2; at++) {
        MPI_Cancel(requests + at);
        MPI_Wait(requests + at, &status);
        MPI_Test_cancelled(&status, &was_cancelled);
        CHECK(was_cancelled);
    }
    MPI_Barrier(WORLD);
    for (int tag = 3; tag <= 4; tag++)
        MPI_Sendrecv_replace(ints, 1, MPI_INT, next, tag, previous, tag, WORLD, MPI_STATUS_IGNORE);
}

static void buffered_send(int tag, MPI_Comm comm)
{
    void *attached;
    int bytes;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    if (rank == 0)
        MPI_Bsend(ints, 3, MPI_INT, 1, tag, comm); // The buffered send.
    MPI_Barrier(comm);
    MPI_Buffer_detach(&attached, &bytes);
}

static void on_freed_communicator(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    buffered_send(5, copy);
    if (rank == 1 && !wrong)
        MPI_Recv(ints, 3, MPI_INT, 0, 5, copy, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
}

static void only_probed(void)
{
    MPI_Message message;
    buffered_send(6, WORLD);
    if (rank == 1)
        MPI_Mprobe(0, 6, WORLD, &message, MPI_STATUS_IGNORE);
    if (rank == 1 && !wrong)
        MPI_Mrecv(ints, 3, MPI_INT, &message, MPI_STATUS_IGNORE);
}

// A request may be freed in place of being completed.
static void uncompleted(void)
{
    static int value;
    if (rank == 0)
        MPI_Isend(&value, 1, MPI_INT, 1, 0, WORLD, requests); // The uncompleted.
    if (rank == 0 && !wrong)
        MPI_Request_free(requests);
    receive_ints(1);
}

static void freed_receive(void)
{
    static int value;
    MPI_Irecv(&value, 1, MPI_INT, previous, 11, WORLD, requests); // The freed receive.
    MPI_Request_free(requests);
    if (!wrong)
        MPI_Send(ints, 1, MPI_INT, next, 11, WORLD);
}

static void leaks(void)
{
    MPI_Comm copy;
    MPI_Group group;
    MPI_Info info;
    void *memory;
    MPI_Comm_dup(WORLD, &copy); // The copy.
    MPI_Comm_group(WORLD, &group);
    MPI_Info_create(&info);
    MPI_Alloc_mem(8, MPI_INFO_NULL, &memory);
    MPI_Send_init(ints, 1, MPI_INT, next, 0, WORLD, requests);
    MPI_Datatype all[10];
    for (int at = 0; at < 10; at++)
        all[at] = vector(2, 1, 2);
    if (wrong)
        return;
    MPI_Comm_free(&copy);
    MPI_Group_free(&group);
    MPI_Info_free(&info);
    MPI_Free_mem(memory);
    MPI_Request_free(requests);
    for (int at = 0; at < 10; at++)
        MPI_Type_free(all + at);
}

// It comes last, since its sender waits until the receiver is in MPI_Finalize.
static void unreceived(void)
{
    if (rank == 0)
        MPI_Send(ints, 2, MPI_INT, 1, wrong ? 9 : 0, WORLD); // The unreceived.
    if (!wrong)
        receive_ints(2);
}

int main(int argc, char **argv)
{
    static const struct mistake cases[] = {CASE(types),
                                           CASE(records),
                                           CASE(too_short),
                                           CASE(type_names),
                                           CASE(probed_types),
                                           CASE(persistent_types),
                                           CASE(partitioned_types),
                                           CASE(changed_partition),
                                           CASE(ready_send),
                                           CASE(changed),
                                           CASE(changed_in_collective),
                                           CASE(freed),
                                           CASE(out_of_scope),
                                           CASE(changed_in_split_write),
                                           CASE(changed_among_many),
                                           CASE(sent_during_allgather),
                                           CASE(freed_receive),
                                           CASE(receives_overlap),
                                           CASE(receive_over_send),
                                           CASE(one_buffer_twice),
                                           CASE(self_overlap),
                                           CASE(past_heap_block),
                                           CASE(past_variable),
                                           CASE(past_frame),
                                           CASE(past_alloc_mem),
                                           CASE(past_mapping),
                                           CASE(scattered_variables),
                                           CASE(cancelled),
                                           CASE(on_freed_communicator),
                                           CASE(only_probed),
                                           CASE(uncompleted),
                                           CASE(leaks),
                                           CASE(unreceived)};
    return run_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
