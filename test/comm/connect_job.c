// The two ends of connect.sh, which meet through a published name and through a socket.
#include "members.h"
#include <sys/socket.h>
#include <sys/un.h>

static int me;

static void write_line(const char *path, const char *line)
{
    FILE *file = fopen("partial", "w");
    CHECK(file && fprintf(file, "%s\n", line) > 0 && fclose(file) == 0);
    CHECK_EQ(rename("partial", path), 0);
}

static void check_refused(const char *port, MPI_Info info, const char *cause)
{
    MPI_Comm comm;
    char text[MPI_MAX_ERROR_STRING];
    int length, code = MPI_Comm_connect(port, info, 0, MPI_COMM_WORLD, &comm);
    CHECK_CLASS(code, MPI_ERR_PORT);
    CHECK_OK(MPI_Error_string(code, text, &length));
    CHECK_CONTAINS(text, cause);
}

// The socket is as quiet afterwards as before.
static void join_over(int socket, int own_label, int other_label)
{
    MPI_Comm comm;
    char byte;
    CHECK_OK(MPI_Comm_join(socket, &comm));
    CHECK(write(socket, "x", 1) == 1 && read(socket, &byte, 1) == 1 && byte == 'x');
    close(socket);
    check_reaches(comm, own_label, members_from(other_label, 1));
    CHECK_OK(MPI_Comm_disconnect(&comm));
}

// An abstract name, as the folder that two guests share cannot hold a socket; but a file between
// network namespaces, which share no such names.
static struct sockaddr_un meeting_place = {.sun_family = AF_UNIX};

static void serve(const char *service)
{
    char port[MPI_MAX_PORT_NAME], closed[MPI_MAX_PORT_NAME];
    int root = size_of(MPI_COMM_WORLD) - 1, listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (me == root) {
        CHECK_OK(MPI_Open_port(MPI_INFO_NULL, closed));
        CHECK_OK(MPI_Close_port(closed));
        CHECK_CLASS(MPI_Close_port(closed), MPI_ERR_PORT);
        CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
        CHECK_LT(strlen(port), 256); // What programs built for MPICH have room for.
        CHECK_OK(MPI_Publish_name(service, MPI_INFO_NULL, port));
        CHECK_CLASS(MPI_Publish_name(service, MPI_INFO_NULL, closed), MPI_ERR_SERVICE);
        CHECK_EQ(bind(listener, (const struct sockaddr *)&meeting_place, sizeof meeting_place), 0);
        CHECK_EQ(listen(listener, 1), 0);
        write_line("open", port);
        write_line("closed", closed);
        // Outside MPI meanwhile, while callers are refused or give up.
        join_over(accept(listener, NULL, NULL), 1, 2);
    }
    for (int round = 0; round < 2; round++) {
        MPI_Comm clients;
        CHECK_OK(MPI_Comm_accept(me == root ? port : NULL, MPI_INFO_NULL, root, MPI_COMM_WORLD,
                                 &clients));
        check_reaches(clients, 10 + me, members_from(20, 2));
        CHECK_OK(MPI_Comm_disconnect(&clients));
    }
    if (me == root) {
        CHECK_OK(MPI_Unpublish_name(service, MPI_INFO_NULL, port));
        CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    }
}

static void call(const char *service, const char *closed, int server_size)
{
    char port[MPI_MAX_PORT_NAME];
    CHECK_OK(MPI_Lookup_name(service, MPI_INFO_NULL, port));
    check_refused("tcp://nowhere:1", MPI_INFO_NULL, "no port name");
    char damaged[32];
    snprintf(damaged, sizeof damaged, "%.*s:AAAA", (int)strcspn(port, ":"), port);
    check_refused(damaged, MPI_INFO_NULL, "damaged");
    check_refused("verbatim1:AAAA", MPI_INFO_NULL, "another version");
    struct counter connections =
        counter_start(test_is_on("tcp") ? "tcp_connections" : "ib_connections");
    check_refused(closed, MPI_INFO_NULL, "has closed the port");
    CHECK_EQ(counter_finish(connections), 0);
    MPI_Info impatient = info_with("timeout", "0");
    check_refused(port, impatient, "did not call MPI_Comm_accept");
    CHECK_OK(MPI_Info_free(&impatient));
    if (me == 0) {
        int line = socket(AF_UNIX, SOCK_STREAM, 0);
        CHECK_EQ(connect(line, (const struct sockaddr *)&meeting_place, sizeof meeting_place), 0);
        join_over(line, 2, 1);
    }
    for (int root = 0; root < 2; root++) {
        MPI_Comm server;
        CHECK_OK(MPI_Comm_connect(port, MPI_INFO_NULL, root, MPI_COMM_WORLD, &server));
        check_reaches(server, 20 + me, members_from(10, server_size));
        CHECK_OK(MPI_Comm_disconnect(&server));
    }
}

static void call_as_another_user(const char *service, const char *port)
{
    char found[MPI_MAX_PORT_NAME];
    CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME);
    check_refused(port, MPI_INFO_NULL, "user");
}

static void call_too_late(const char *service, const char *stale)
{
    char port[MPI_MAX_PORT_NAME];
    CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME);
    check_refused(stale, MPI_INFO_NULL, "stale");
    MPI_Comm comm;
    CHECK_CLASS(MPI_Comm_accept(stale, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &comm), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Comm_join(-1, &comm), MPI_ERR_OTHER);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    snprintf(meeting_place.sun_path + 1, sizeof meeting_place.sun_path - 1, "%s", argv[2]);
    if (test_is_on("tcp"))
        strcpy(meeting_place.sun_path, "meeting place");
    return_errors();
    me = rank_in(MPI_COMM_WORLD);
    test_case("%s", argv[1]);
    if (strcmp(argv[1], "serve") == 0)
        serve(argv[2]);
    else if (strcmp(argv[1], "call") == 0)
        call(argv[2], argv[3], (int)strtol(argv[4], NULL, 10));
    else if (strcmp(argv[1], "other_user") == 0)
        call_as_another_user(argv[2], argv[3]);
    else
        call_too_late(argv[2], argv[3]);
    CHECK_OK(MPI_Finalize());
    return 0;
}
