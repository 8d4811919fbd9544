// Prints a line for each name that MPI_T offers, with what a tool needs to find and read it.
#include "support/mpi_check.h"

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)
#define INTO(text)                                                                                 \
    text, &(int)                                                                                   \
    {                                                                                              \
        sizeof text                                                                                \
    }

static char name[256];

static void print_items(const char *kind, MPI_T_enum enumeration)
{
    char item[256];
    int count = 0, value;
    if (enumeration != MPI_T_ENUM_NULL)
        OK(MPI_T_enum_get_info(enumeration, &count, INTO(item)));
    for (int index = 0; index < count; index++) {
        OK(MPI_T_enum_get_item(enumeration, index, &value, INTO(item)));
        printf("%s %s has %s\n", kind, name, item);
    }
}

int main(void)
{
    int provided, count, var_class, bind;
    MPI_Datatype type;
    MPI_T_enum enumeration;
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));

    OK(MPI_T_cvar_get_num(&count));
    for (int index = 0; index < count; index++) {
        OK(MPI_T_cvar_get_info(index, INTO(name), NULL, &type, &enumeration, NULL, NULL, NULL,
                               NULL));
        printf("cvar %s type %p\n", name, (void *)type);
        print_items("cvar", enumeration);
    }

    OK(MPI_T_pvar_get_num(&count));
    for (int index = 0; index < count; index++) {
        OK(MPI_T_pvar_get_info(index, INTO(name), NULL, &var_class, &type, NULL, NULL, NULL, &bind,
                               NULL, NULL, NULL));
        printf("pvar %s class %d type %p bind %d\n", name, var_class, (void *)type, bind);
    }

    OK(MPI_T_event_get_num(&count));
    for (int index = 0; index < count; index++) {
        OK(MPI_T_event_get_info(index, INTO(name), NULL, NULL, NULL, &(int){0}, &enumeration, NULL,
                                NULL, NULL, NULL));
        printf("event %s\n", name);
        print_items("event", enumeration);
    }

    OK(MPI_T_category_get_num(&count));
    for (int index = 0; index < count; index++) {
        OK(MPI_T_category_get_info(index, INTO(name), NULL, NULL, NULL, NULL, NULL));
        printf("category %s\n", name);
    }
    return MPI_T_finalize();
}
