// Sessions start and end many times, beside each other and beside MPI_Init.
//
// run: ranks=3 on=shm,mixed
// run: ranks=2 on=ib
// run: on=host
// run: ranks=3 on=tcp
#include "members.h"
#include "support/random.h"
#include <pthread.h>

static int errors_heard;

static void hear(MPI_Session *session, int *code, ...)
{
    (void)session, (void)code;
    errors_heard++;
}

static MPI_Session open_session(MPI_Info info)
{
    MPI_Session session;
    MPI_Errhandler handler;
    CHECK_OK(MPI_Session_create_errhandler(hear, &handler));
    CHECK_OK(MPI_Session_init(info, handler, &session));
    CHECK_OK(MPI_Errhandler_free(&handler));
    return session;
}

static void close_session(MPI_Session session)
{
    CHECK_OK(MPI_Session_finalize(&session));
    CHECK_EQ(session, MPI_SESSION_NULL);
}

static MPI_Comm comm_of(MPI_Session session, const char *set, const char *tag)
{
    MPI_Group group;
    MPI_Comm comm;
    CHECK_OK(MPI_Group_from_session_pset(session, set, &group));
    CHECK_OK(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    CHECK_OK(MPI_Group_free(&group));
    return comm;
}

static void use(MPI_Session session, const char *tag)
{
    MPI_Comm comm = comm_of(session, "mpi://WORLD", tag);
    check_and_free(comm, tag[0] + rank_in(comm), members_from(tag[0], size_of(comm)));
}

static void *live_a_session(void *tag)
{
    MPI_Session session = open_session(MPI_INFO_NULL);
    use(session, tag);
    close_session(session);
    return NULL;
}

static void check_process_sets(MPI_Session session)
{
    MPI_Comm world = comm_of(session, "mpi://WORLD", "sets"), part;
    int count;
    CHECK_OK(MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count));
    CHECK_EQ(count, 2);
    for (int at = 0; at < count; at++) {
        char name[MPI_MAX_PSET_NAME_LEN], size[16];
        int room = 0;
        CHECK_OK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, at, &room, NULL));
        CHECK_OK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, at, &room, name));
        CHECK_TEXT(name, at ? "mpi://SELF" : "mpi://WORLD");
        MPI_Info info = info_with("mpi_pset_name", name);
        CHECK_OK(MPI_Comm_split_type(world, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part));
        CHECK_OK(MPI_Info_free(&info));
        CHECK_EQ(size_of(part), at ? 1 : size_of(world));
        sprintf(size, "%d", size_of(part));
        CHECK_OK(MPI_Session_get_pset_info(session, name, &info));
        CHECK_TEXT(take_value(info, "mpi_size"), size);
        CHECK_OK(MPI_Comm_free(&part));
    }
    MPI_Group group;
    CHECK_CLASS(MPI_Group_from_session_pset(session, "mpi://NOWHERE", &group), MPI_ERR_ARG);
    CHECK_EQ(errors_heard, 1);
    CHECK_OK(MPI_Comm_disconnect(&world));
}

static void check_thread_levels(void)
{
    MPI_Info info = info_with("thread_level", "MPI_THREAD_FUNNELED"), used;
    MPI_Session session = open_session(info), refused;
    CHECK_OK(MPI_Session_get_info(session, &used));
    CHECK_TEXT(take_value(used, "thread_level"), "MPI_THREAD_FUNNELED");
    CHECK_OK(MPI_Info_set(info, "thread_level", "plenty"));
    CHECK_CLASS(MPI_Session_init(info, MPI_ERRORS_RETURN, &refused), MPI_ERR_ARG);
    CHECK_OK(MPI_Info_free(&info));
    check_process_sets(session);
    close_session(session);
}

static void check_state(int initialized, int finalized)
{
    int flags[2];
    CHECK_OK(MPI_Initialized(&flags[0]));
    CHECK_OK(MPI_Finalized(&flags[1]));
    CHECK(flags[0] == initialized && flags[1] == finalized);
}

static void *check_not_main(void *unused)
{
    int is_main, level;
    CHECK_OK(MPI_Is_thread_main(&is_main));
    CHECK_OK(MPI_Query_thread(&level));
    CHECK(!is_main && level == MPI_THREAD_FUNNELED);
    return unused;
}

static void check_beside_the_world(void)
{
    int provided, is_main, length;
    check_state(false, false);
    CHECK_OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided));
    check_state(true, false);
    CHECK_OK(MPI_Is_thread_main(&is_main));
    CHECK(is_main && provided == MPI_THREAD_FUNNELED);
    pthread_t other;
    CHECK_EQ(pthread_create(&other, NULL, check_not_main, NULL), 0);
    pthread_join(other, NULL);
    return_errors();
    CHECK_CLASS(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    CHECK_CLASS(MPI_Initialized(NULL), MPI_ERR_ARG);

    char text[MPI_MAX_LIBRARY_VERSION_STRING], host[MPI_MAX_PROCESSOR_NAME] = "";
    CHECK_OK(MPI_Get_library_version(text, &length));
    CHECK_CONTAINS(text, "Verbatim");
    CHECK_OK(MPI_Get_processor_name(text, &length));
    gethostname(host, sizeof host - 1);
    CHECK_TEXT(text, host);
    double before = MPI_Wtime();
    usleep(2000);
    CHECK(MPI_Wtime() - before >= 0.002 && MPI_Wtick() > 0);

    MPI_Session session = open_session(MPI_INFO_NULL);
    use(session, "during");
    CHECK_OK(MPI_Finalize());
    check_state(true, true);
    use(session, "after");
    close_session(session);
}

// The sender frees its request and ends MPI, long before the receiver asks.
static void check_last_message_arrives(void)
{
    static char bytes[1 << 20];
    MPI_Session session = open_session(MPI_INFO_NULL);
    MPI_Comm comm = comm_of(session, "mpi://WORLD", "last");
    MPI_Request request;
    if (rank_in(comm) == 1) {
        pattern_fill(bytes, sizeof bytes, 1);
        CHECK_OK(MPI_Isend(bytes, sizeof bytes, MPI_BYTE, 0, 0, comm, &request));
        CHECK_OK(MPI_Request_free(&request));
    } else if (rank_in(comm) == 0 && size_of(comm) > 1) {
        usleep(100000);
        CHECK_OK(MPI_Recv(bytes, sizeof bytes, MPI_BYTE, 1, 0, comm, MPI_STATUS_IGNORE));
        CHECK_PATTERN(bytes, sizeof bytes, 1);
    }
    CHECK_OK(MPI_Comm_free(&comm));
    close_session(session);
}

int main(void)
{
    static char *tags[] = {"one", "two", "six"};
    pthread_t threads[LENGTH(tags)];
    for (size_t at = 0; at < LENGTH(tags); at++)
        CHECK_EQ(pthread_create(&threads[at], NULL, live_a_session, tags[at]), 0);
    for (size_t at = 0; at < LENGTH(tags); at++)
        pthread_join(threads[at], NULL);
    for (int round = 0; round < 10; round++)
        live_a_session("again");
    check_thread_levels();
    check_beside_the_world();
    check_last_message_arrives();
    return 0;
}
