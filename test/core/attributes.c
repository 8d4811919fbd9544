// Attributes are copied and deleted in order, through callbacks that may call MPI or fail.
//
// run: ranks=2 on=shm
#include "support/mpi_check.h"

static char letters[] = "abcdefgh";
static char history[64];
static int failure; // What the callbacks return.

static void note(char what, const char *letter)
{
    sprintf(history + strlen(history), "%c%c", what, *letter);
}

static void check_history(const char *expected)
{
    CHECK_TEXT(history, expected);
    history[0] = '\0';
}

// Gives the copy the next letter.
static int copy_letter(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep)
{
    (void)key;
    CHECK_EQ(state, history);
    CHECK_GT(size_of(comm), 0);
    note('+', value);
    *(char **)copy = (char *)value + 1;
    *keep = *(char *)value != 'g';
    return *(char *)value == 'c' ? failure : MPI_SUCCESS;
}

static int delete_letter(MPI_Comm comm, int key, void *value, void *state)
{
    void *still;
    int flag, finalized;
    CHECK_OK(MPI_Comm_get_attr(comm, key, (void *)&still, &flag));
    CHECK(flag && still == value && state == history);
    CHECK_OK(MPI_Finalized(&finalized));
    CHECK(!finalized);
    note('-', value);
    return failure;
}

static int new_key(void)
{
    int key;
    CHECK_OK(MPI_Comm_create_keyval(copy_letter, delete_letter, &key, history));
    return key;
}

static void *attribute_of(MPI_Comm comm, int key)
{
    void *value;
    int flag;
    CHECK_OK(MPI_Comm_get_attr(comm, key, (void *)&value, &flag));
    return flag ? value : NULL;
}

static void check_copying(void)
{
    int keys[3] = {new_key(), new_key(), new_key()}, shared, private;
    CHECK_OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &shared, NULL));
    CHECK_OK(MPI_Keyval_create(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, &private, NULL));
    MPI_Comm comm, copy;
    CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    CHECK_OK(MPI_Comm_set_attr(comm, keys[0], &letters[7]));
    CHECK_OK(MPI_Comm_set_attr(comm, keys[0], &letters[0]));
    check_history("-h");
    CHECK_OK(MPI_Comm_set_attr(comm, keys[1], &letters[2]));
    CHECK_OK(MPI_Comm_set_attr(comm, keys[2], &letters[6]));
    CHECK_OK(MPI_Comm_set_attr(comm, shared, letters));
    CHECK_OK(MPI_Attr_put(comm, private, letters));

    int freed = keys[1];
    CHECK_OK(MPI_Comm_free_keyval(&keys[1]));
    CHECK_EQ(keys[1], MPI_KEYVAL_INVALID);
    MPI_Request request;
    CHECK_OK(MPI_Comm_idup(comm, &copy, &request));
    check_history("+a+c+g");
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(attribute_of(copy, keys[0]), &letters[1]);
    CHECK_EQ(attribute_of(copy, shared), letters);
    CHECK(!attribute_of(copy, keys[2]) && !attribute_of(copy, private));
    CHECK_OK(MPI_Comm_free(&copy));
    check_history("-d-b");

    failure = MPI_ERR_OTHER;
    CHECK_CLASS(MPI_Comm_dup(comm, &copy), MPI_ERR_OTHER);
    check_history("+a+c-b");
    CHECK_CLASS(MPI_Comm_idup(comm, &copy, &request), MPI_ERR_OTHER);
    check_history("+a+c-b");
    CHECK_CLASS(MPI_Comm_delete_attr(comm, keys[0]), MPI_ERR_OTHER);
    CHECK_CLASS(MPI_Comm_set_attr(comm, keys[0], NULL), MPI_ERR_OTHER);
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_OTHER);
    CHECK_CLASS(MPI_Comm_disconnect(&comm), MPI_ERR_OTHER);
    check_history("-a-a-g-g");
    failure = MPI_SUCCESS;
    CHECK_OK(MPI_Comm_free(&comm));
    check_history("-g-c-a");
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_SELF, freed, NULL), MPI_ERR_KEYVAL);
}

static int delete_other(MPI_Comm comm, int key, void *value, void *state)
{
    (void)state;
    CHECK_OK(MPI_Comm_delete_attr(comm, key));
    CHECK_OK(MPI_Comm_free_keyval(&key));
    return MPI_Comm_delete_attr(comm, *(int *)value);
}

static void check_callback_that_deletes(void)
{
    int deleted_key = new_key(), key;
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_other, &key, NULL));
    CHECK_OK(MPI_Comm_dup(MPI_COMM_SELF, &comm));
    CHECK_OK(MPI_Comm_set_attr(comm, deleted_key, letters));
    CHECK_OK(MPI_Comm_set_attr(comm, key, &deleted_key));
    CHECK_OK(MPI_Comm_free(&comm));
    check_history("-a");
}

static int delete_from_type(MPI_Datatype type, int key, void *value, void *state)
{
    (void)key, (void)state;
    note(type == MPI_INT ? 'I' : 'T', value);
    return failure;
}

static int refuse_copy(MPI_Datatype type, int key, void *state, void *value, void *copy, int *keep)
{
    (void)type, (void)key, (void)state, (void)value, (void)copy;
    *keep = false;
    return MPI_ERR_IO;
}

static int delete_from_window(MPI_Win window, int key, void *value, void *state)
{
    (void)window, (void)key, (void)state;
    note('W', value);
    return failure;
}

// The object stays, so a second call can succeed.
static void check_failing_callbacks(void)
{
    int type_key, window_key;
    MPI_Datatype type, copy;
    MPI_Win window;
    CHECK_OK(MPI_Type_create_keyval(refuse_copy, delete_from_type, &type_key, NULL));
    CHECK_OK(MPI_Type_dup(MPI_CHAR, &type));
    CHECK_OK(MPI_Type_set_attr(type, type_key, &letters[0]));
    CHECK_OK(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, delete_from_window, &window_key, NULL));
    CHECK_OK(MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window));
    CHECK_OK(MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Win_set_attr(window, window_key, &letters[1]));
    CHECK_CLASS(MPI_Type_dup(type, &copy), MPI_ERR_IO);
    for (int round = 0; round < 2; round++) {
        failure = round ? MPI_SUCCESS : MPI_ERR_IO;
        CHECK_CLASS(MPI_Type_free(&type), failure);
        CHECK_CLASS(MPI_Win_free(&window), failure);
        check_history("TaWb");
    }
}

// One rank's copy fails, and the others' session must not wait for that rank to free it.
static void check_failed_copy_in_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm, copy;
    MPI_Request request;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    CHECK_OK(MPI_Comm_create_from_group(group, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    CHECK_OK(MPI_Comm_set_attr(comm, new_key(), &letters[2]));
    failure = rank_in(comm) ? MPI_ERR_IO : MPI_SUCCESS;
    CHECK_CLASS(MPI_Comm_idup(comm, &copy, &request), failure);
    if (!failure) {
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Comm_free(&copy));
    }
    failure = MPI_SUCCESS;
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Group_free(&group));
    CHECK_OK(MPI_Session_finalize(&session));
    check_history(rank_in(MPI_COMM_WORLD) ? "+c-c" : "+c-d-c");
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void check_types(void)
{
    int key;
    MPI_Datatype copy;
    CHECK_OK(MPI_Type_create_keyval(MPI_TYPE_DUP_FN, delete_from_type, &key, NULL));
    CHECK_OK(MPI_Type_set_attr(MPI_INT, key, &letters[4]));
    CHECK_OK(MPI_Type_dup(MPI_INT, &copy));
    CHECK_OK(MPI_Type_free(&copy));
    check_history("Te");
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_free_keyval(&key), MPI_ERR_KEYVAL);
}

static void check_predefined(void)
{
    const struct {
        int key, value;
    } known[] = {{MPI_TAG_UB, INT32_MAX},   {MPI_IO, MPI_ANY_SOURCE},
                 {MPI_HOST, MPI_PROC_NULL}, {MPI_WTIME_IS_GLOBAL, 0},
                 {MPI_APPNUM, 0},           {MPI_LASTUSEDCODE, MPI_ERR_LASTCODE}};
    for (size_t at = 0; at < LENGTH(known); at++) {
        const int *value = attribute_of(MPI_COMM_WORLD, known[at].key);
        CHECK(value && *value == known[at].value);
        CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, known[at].key, NULL), MPI_ERR_KEYVAL);
        CHECK_CLASS(MPI_Comm_delete_attr(MPI_COMM_WORLD, known[at].key), MPI_ERR_KEYVAL);
    }
    const int *universe = attribute_of(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE);
    CHECK(universe && *universe >= size_of(MPI_COMM_WORLD));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    check_copying();
    check_callback_that_deletes();
    check_failing_callbacks();
    check_failed_copy_in_session();
    check_types();
    check_predefined();
    CHECK_OK(MPI_Comm_set_attr(MPI_COMM_SELF, new_key(), &letters[0]));
    CHECK_OK(MPI_Comm_set_attr(MPI_COMM_WORLD, new_key(), &letters[2]));
    CHECK_OK(MPI_Comm_set_attr(MPI_COMM_SELF, new_key(), &letters[1]));
    failure = MPI_ERR_IO;
    CHECK_CLASS(MPI_Finalize(), MPI_ERR_IO);
    failure = MPI_SUCCESS;
    CHECK_OK(MPI_Finalize());
    check_history("-b-b-a-cIe");
    return 0;
}
