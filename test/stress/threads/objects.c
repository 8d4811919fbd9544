// Objects that are made and freed while other threads communicate, errors, and MPI_T.
#include "support/settings.h"
#include "threads.h"

#define BLOCKS 12

static MPI_Comm parent; // Of MPI_Comm_create_group, which tags keep apart.
static MPI_Group everyone;
static struct shared_type {
    int block;
    MPI_Datatype type;
    pthread_rwlock_t lock; // Of the handle. Operations outlast it.
} shared_types[] = {{.block = 8}, {.block = 300}, {.block = 5600}};

static MPI_Datatype strided(int block)
{
    MPI_Datatype run, type;
    MPI_Type_contiguous(block, MPI_BYTE, &run);
    MPI_Type_vector(BLOCKS, 1, 2, run, &type);
    MPI_Type_free(&run);
    MPI_Type_commit(&type);
    return type;
}

void objects_open(void)
{
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_group(parent, &everyone);
    for (size_t at = 0; at < LENGTH(shared_types); at++) {
        shared_types[at].type = strided(shared_types[at].block);
        CHECK_EQ(pthread_rwlock_init(&shared_types[at].lock, NULL), 0);
    }
}

void objects_close(void)
{
    for (size_t at = 0; at < LENGTH(shared_types); at++)
        MPI_Type_free(&shared_types[at].type);
    MPI_Group_free(&everyone);
    MPI_Comm_free(&parent);
}

// The even blocks of a buffer go to the odd ones of another rank's.
struct interleaved {
    int block, from;
    uint64_t key;
    char *blocks;
    MPI_Request requests[2];
};

static struct interleaved interleaved_start(MPI_Datatype type, int block)
{
    int distance = (int)rng_below(&me.team_rng, size), tag = next_tag();
    struct interleaved shift = {.block = block,
                                .from = (rank + size - distance) % size,
                                .key = rng_next(&me.team_rng),
                                .blocks = test_alloc((size_t)2 * BLOCKS * block)};
    for (int at = 0; at < BLOCKS; at++)
        pattern_fill(shift.blocks + 2 * at * block, block, shift.key + rank * BLOCKS + at);
    MPI_Comm comm = some_channel().comm;
    type = MPI_Type_fromint(MPI_Type_toint(type));
    MPI_Irecv(shift.blocks + block, 1, type, shift.from, tag, comm, &shift.requests[0]);
    MPI_Isend(shift.blocks, 1, type, (rank + distance) % size, tag, comm, &shift.requests[1]);
    return shift;
}

static void interleaved_finish(struct interleaved *shift)
{
    complete(2, shift->requests);
    for (int at = 0; at < 2 * BLOCKS; at++)
        CHECK_PATTERN(shift->blocks + at * shift->block, shift->block,
                      shift->key + (at % 2 ? shift->from : rank) * BLOCKS + at / 2);
    free(shift->blocks);
}

void send_shared_type(void)
{
    struct shared_type *shared = &shared_types[rng_below(&me.team_rng, LENGTH(shared_types))];
    MPI_Datatype copy;
    pthread_rwlock_rdlock(&shared->lock);
    MPI_Type_dup(shared->type, &copy);
    struct interleaved first = interleaved_start(shared->type, shared->block);
    pthread_rwlock_unlock(&shared->lock);
    struct interleaved second = interleaved_start(copy, shared->block);
    MPI_Type_free(&copy);
    if (rng_one_in(&me.own_rng, 3)) {
        pthread_rwlock_wrlock(&shared->lock);
        MPI_Type_free(&shared->type);
        shared->type = strided(shared->block);
        pthread_rwlock_unlock(&shared->lock);
    }
    interleaved_finish(&first);
    interleaved_finish(&second);
}

void send_private_type(void)
{
    int block = 1 + draw_length(&me.team_rng, largest) / BLOCKS, position = 0;
    MPI_Datatype type = strided(block);
    struct interleaved shift = interleaved_start(type, block);
    char *packed = test_alloc((size_t)BLOCKS * block);
    MPI_Pack(shift.blocks, 1, type, packed, BLOCKS * block, &position, MPI_COMM_WORLD);
    MPI_Type_free(&type);
    for (int at = 0; at < BLOCKS; at++)
        CHECK_PATTERN(packed + at * block, block, shift.key + rank * BLOCKS + at);
    free(packed);
    interleaved_finish(&shift);
}

static struct channel new_channel(void)
{
    struct channel made = {MPI_COMM_NULL, true, true};
    MPI_Comm old = collective_comm();
    MPI_Request request;
    MPI_Info info = assertions(true);
    int periodic = true, to = (rank + 1) % size, from = (rank + size - 1) % size;
    char name[32];
    switch (rng_below(&me.team_rng, 10)) {
    case 0:
        MPI_Comm_dup(old, &made.comm);
        break;
    case 1:
        MPI_Comm_dup_with_info(old, info, &made.comm);
        made.has_any_source = made.has_order = false;
        break;
    case 2:
        MPI_Comm_idup(old, &made.comm, &request);
        receive_blocking();
        complete(1, &request);
        break;
    case 3:
        MPI_Comm_idup_with_info(old, info, &made.comm, &request);
        complete(1, &request);
        made.has_any_source = made.has_order = false;
        break;
    case 4:
        MPI_Comm_split(old, 0, rank, &made.comm);
        break;
    case 5:
        MPI_Comm_create(old, everyone, &made.comm);
        break;
    case 6:
        MPI_Comm_create_group(parent, everyone, me.thread, &made.comm);
        break;
    case 7:
        snprintf(name, sizeof name, "team %d", me.thread);
        MPI_Comm_create_from_group(everyone, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made.comm);
        break;
    case 8:
        MPI_Cart_create(old, 1, &size, &periodic, false, &made.comm);
        break;
    default:
        MPI_Dist_graph_create_adjacent(old, 1, &from, MPI_UNWEIGHTED, 1, &to, MPI_UNWEIGHTED,
                                       MPI_INFO_NULL, false, &made.comm);
    }
    MPI_Info_free(&info);
    made.comm = MPI_Comm_fromint(MPI_Comm_toint(made.comm));
    return made;
}

void free_busy_communicator(void)
{
    struct channel channel = new_channel();
    struct shift shift = shift_open(channel);
    MPI_Request requests[4] = {[3] = MPI_REQUEST_NULL};
    int sum = rank, topology, neighbours[2] = {-1, -1};
    shift_start(&shift, requests);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, channel.comm, &requests[2]);
    MPI_Topo_test(channel.comm, &topology);
    if (topology != MPI_UNDEFINED)
        MPI_Ineighbor_allgather(&rank, 1, MPI_INT, neighbours, 1, MPI_INT, channel.comm,
                                &requests[3]);
    MPI_Comm_free(&channel.comm);
    complete(4, requests);
    CHECK_EQ(sum, size * (size - 1) / 2);
    CHECK_EQ(neighbours[0], topology == MPI_UNDEFINED ? -1 : (rank + size - 1) % size);
    shift_close(&shift);
}

// Between the ranks below a border and the others. Their leaders meet on a shared communicator.
void cross_intercommunicator(void)
{
    int border = (int)rng_between(&me.team_rng, 1, size - 1), high = rank >= border, count, one = 1;
    MPI_Comm side, across, merged;
    MPI_Comm_split(me.comm, high, rank, &side);
    MPI_Intercomm_create(side, 0, some_channel().comm, high ? 0 : border, next_tag(), &across);
    MPI_Comm_free(&side);
    MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, across);
    CHECK_EQ(count, high ? border : size - border);
    if (rank_in(across) == 0) {
        int leader = rank;
        MPI_Sendrecv_replace(&leader, 1, MPI_INT, 0, 0, 0, 0, across, MPI_STATUS_IGNORE);
        CHECK_EQ(leader, high ? 0 : border);
    }
    MPI_Intercomm_merge(across, high, &merged);
    MPI_Comm_free(&across);
    struct shift shift = shift_open((struct channel){merged, true, true});
    MPI_Request requests[2];
    shift_start(&shift, requests);
    complete(2, requests);
    shift_close(&shift);
    MPI_Comm_free(&merged);
}

static int copy_attribute(MPI_Comm comm, int keyval, void *live, void *in, void *out, int *copied)
{
    (void)keyval;
    CHECK_EQ(rank_in(comm), rank);
    ++*(int *)live;
    *(void **)out = in;
    *copied = true;
    return MPI_SUCCESS;
}

static int delete_attribute(MPI_Comm comm, int keyval, void *value, void *live)
{
    (void)comm, (void)keyval;
    CHECK_EQ(value, &me);
    --*(int *)live;
    return MPI_SUCCESS;
}

static void check_attribute(MPI_Comm comm, int keyval)
{
    void *value;
    int found;
    MPI_Comm_get_attr(comm, keyval, &value, &found);
    CHECK(found && value == &me);
}

void cache_attributes(void)
{
    int copied, uncopied, of_types, live = 2, found;
    MPI_Comm copy, shared = shared_channel(&me.own_rng).comm;
    MPI_Comm_create_keyval(copy_attribute, delete_attribute, &copied, &live);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_attribute, &uncopied, &live);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &of_types, NULL);
    MPI_Comm_set_attr(me.comm, copied, &me);
    MPI_Comm_set_attr(shared, uncopied, &me);
    MPI_Type_set_attr(MPI_BYTE, of_types, &me);
    MPI_Comm_dup(me.comm, &copy);
    CHECK_EQ(live, 3);
    check_attribute(copy, copied);
    check_attribute(shared, uncopied);
    void *value;
    MPI_Type_get_attr(MPI_BYTE, of_types, &value, &found);
    CHECK(found && value == &me);
    MPI_Type_delete_attr(MPI_BYTE, of_types);
    MPI_Comm_delete_attr(me.comm, copied);
    MPI_Comm_delete_attr(shared, uncopied);
    MPI_Type_free_keyval(&of_types);
    MPI_Comm_free_keyval(&copied);
    MPI_Comm_free_keyval(&uncopied);
    MPI_Comm_free(&copy);
    CHECK_EQ(live, 0);
}

void make_local_objects(void)
{
    MPI_Comm shared = shared_channel(&me.own_rng).comm;
    MPI_Group all, one, rest;
    int chosen = (int)rng_below(&me.own_rng, size), zero = 0, number, found;
    MPI_Comm_group(shared, &all);
    MPI_Group_incl(all, 1, &chosen, &one);
    MPI_Group_difference(everyone, MPI_Group_fromint(MPI_Group_toint(one)), &rest);
    MPI_Group_free(&all);
    MPI_Group_translate_ranks(one, 1, &zero, everyone, &number);
    CHECK_EQ(number, chosen);
    MPI_Group_size(rest, &number);
    CHECK_EQ(number, size - 1);
    MPI_Group_free(&one);
    MPI_Group_free(&rest);

    MPI_Info hints, copy;
    char name[32], value[MPI_MAX_OBJECT_NAME];
    snprintf(name, sizeof name, "thread %d", me.thread);
    MPI_Comm_get_info(shared, &hints);
    MPI_Info_set(hints, "owner", name);
    MPI_Info_dup(MPI_Info_fromint(MPI_Info_toint(hints)), &copy);
    MPI_Info_free(&hints);
    number = sizeof value;
    MPI_Info_get_string(copy, "owner", &number, value, &found);
    CHECK_TEXT(found ? value : NULL, name);
    MPI_Info_free(&copy);
    MPI_Comm_set_name(me.comm, name);
    MPI_Comm_get_name(me.comm, value, &number);
    CHECK_TEXT(value, name);

    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(shared, &handler);
    CHECK_EQ(handler, MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);

    char *memory;
    MPI_Alloc_mem(1 + draw_length(&me.own_rng, largest), MPI_INFO_NULL, &memory);
    memory[0] = 1;
    MPI_Free_mem(memory);
}

static _Thread_local int handled;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    CHECK_EQ(*comm, me.comm);
    CHECK_NE(*code, MPI_SUCCESS);
    handled++;
}

static void check_error_text(int code, const char *part)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    CHECK_CONTAINS(text, part);
}

// Each thread gets its own errors, with their own texts.
void return_errors(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(me.comm, MPI_Errhandler_fromint(MPI_Errhandler_toint(handler)));
    MPI_Errhandler_free(&handler);
    handled = 0;

    char text[32];
    int wrong = 1000 + me.thread, class, code;
    snprintf(text, sizeof text, "%d", wrong);
    code = me.thread % 2 ? MPI_Ssend(NULL, 0, MPI_BYTE, wrong, 0, me.comm)
                         : MPI_Probe(wrong, 0, me.comm, MPI_STATUS_IGNORE);
    CHECK_CLASS(code, MPI_ERR_RANK);
    check_error_text(code, me.thread % 2 ? "MPI_Ssend" : "MPI_Probe");
    check_error_text(code, text);

    struct shift cut = shift_open((struct channel){me.comm, true, true});
    MPI_Request request;
    MPI_Isend(OUTGOING(cut), &request);
    CHECK_CLASS(MPI_Recv(cut.incoming, cut.length / 2, MPI_BYTE, cut.from, cut.tag, me.comm,
                         MPI_STATUS_IGNORE),
                cut.length ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(handled, 1 + (cut.length > 0));
    cut.length /= 2;
    shift_close(&cut);

    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, text);
    CHECK_CLASS(code, class);
    check_error_text(code, text);
    MPI_Remove_error_string(code);
    MPI_Remove_error_code(code);
    MPI_Remove_error_class(class);

    MPI_File file;
    CHECK_CLASS(MPI_File_open(me.comm, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                MPI_ERR_NO_SUCH_FILE);
    MPI_Comm_set_errhandler(me.comm, MPI_ERRORS_ARE_FATAL);
}

// A counter has this thread's events, whatever the others add.
void read_tool_variables(void)
{
    struct counter messages = counter_start("p2p_self_eager_messages");
    MPI_Comm comm = some_channel().comm;
    for (int count = 1; count <= 3; count++) {
        int tag = next_tag(), copy = 0;
        MPI_Sendrecv(&count, 1, MPI_INT, rank, tag, &copy, 1, MPI_INT, rank, tag, comm,
                     MPI_STATUS_IGNORE);
        CHECK_EQ(copy, count);
        CHECK_GE(counter_read(messages), count);
    }
    CHECK_GE(counter_finish(messages), 3);
    CHECK_GT(setting_read("p2p_shm_eager_limit"), 0);
}
