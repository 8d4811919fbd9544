// print_radix [VALUE]: prints VERBATIM_COLL_RADIX as MPI_T has it before MPI_Init and after, having
// written any value in between. It leaves its working directory first.
#include "coll/settings.h"
#include <unistd.h>

static long radix(void)
{
    MPI_Datatype type;
    MPI_T_enum choices;
    MPI_T_cvar_handle handle;
    MPI_Count value;
    int count, index = setting_find("COLL_RADIX", &type, &choices);
    CHECK_EQ(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_read(handle, &value), MPI_SUCCESS);
    return (long)value;
}

int main(int argc, char **argv)
{
    CHECK_EQ(chdir("/"), 0);
    settings_start();
    long before = radix();
    if (argc > 1)
        setting_write("COLL_RADIX", strtol(argv[1], NULL, 10));
    MPI_Init(NULL, NULL);
    printf("%ld %ld\n", before, radix());
    MPI_Finalize();
    settings_finish();
    return 0;
}
