// libmpi_cxx.so.40, which Open MPI 4's C++ wrapper links to every program. Its header has nearly
// all of the removed C++ bindings inline. This is the rest, under the names that g++ gives it.
#include "generated/openmpi/mpi.h" // In place of <mpi.h>.

#include <stdio.h>

#define NAMED(name) __asm__(name) __attribute__((visibility("default")))

// Of every class.
struct cxx_object {
    void (*const *methods)(void);
    void *handle;
};

static void lack_methods(void)
{
    fputs("verbatim: the program calls MPI's removed C++ interface, but exports none of its "
          "classes. Compile it without -fvisibility=hidden, or use the C interface.\n",
          stderr);
    PMPI_Abort(MPI_COMM_WORLD, 1);
}

// A program that includes the header holds each class's table of virtual methods itself. The
// methods follow two words.
static void construct(struct cxx_object *object, void (*const *table)(void), void *handle)
{
    static void (*const missing[256])(void) = {[0 ... 255] = lack_methods};
    *object = (struct cxx_object){table ? table + 2 : missing, handle};
}

#define CXX_CLASS(name, symbol)                                                                    \
    extern void (*const methods_of_##name[])(void) NAMED(symbol) __attribute__((weak))
#define CXX_OBJECT(class, name, symbol, handle)                                                    \
    struct cxx_object object_##name NAMED(symbol);                                                 \
    __attribute__((constructor)) static void construct_##name(void)                                \
    {                                                                                              \
        construct(&object_##name, methods_of_##class, handle);                                     \
    }
#include "generated/openmpi/cxx.h"

int last_error NAMED("_ZN3MPI9mpi_errnoE") = MPI_SUCCESS;
void *bottom NAMED("_ZN3MPI6BOTTOME") = MPI_BOTTOM;
void *in_place NAMED("_ZN3MPI8IN_PLACEE") = MPI_IN_PLACE;
char **argv_null NAMED("_ZN3MPI9ARGV_NULLE") = MPI_ARGV_NULL;
char ***argvs_null NAMED("_ZN3MPI10ARGVS_NULLE") = MPI_ARGVS_NULL;

#define FUNCTION(name, symbol, parameters)                                                         \
    void name parameters NAMED(symbol);                                                            \
    void name parameters

// Comm is abstract, so the constructor of a derived class sets the methods.
FUNCTION(construct_comm, "_ZN3MPI4CommC2Ev", (struct cxx_object * comm))
{
    comm->handle = MPI_COMM_NULL;
}

FUNCTION(copy_comm, "_ZN3MPI4CommC2ERKNS_9Comm_NullE",
         (struct cxx_object * comm, const struct cxx_object *other))
{
    comm->handle = other->handle;
}

FUNCTION(free_datatype, "_ZN3MPI8Datatype4FreeEv", (struct cxx_object * datatype))
{
    MPI_Type_free((MPI_Datatype *)&datatype->handle);
}

FUNCTION(free_win, "_ZN3MPI3Win4FreeEv", (struct cxx_object * win))
{
    MPI_Win_free((MPI_Win *)&win->handle);
}

FUNCTION(close_file, "_ZN3MPI4File5CloseEv", (struct cxx_object * file))
{
    MPI_File_close((MPI_File *)&file->handle);
}

// MPI::Init calls it, to prepare for callbacks.
FUNCTION(prepare_callbacks, "_ZN3MPI20InitializeInterceptsEv", (void))
{
}

// Only our C library calls it, so its arguments need not be Open MPI's.
FUNCTION(call_op, "ompi_mpi_cxx_op_intercept",
         (const void *in, void *inout, int count, MPI_Datatype type,
          void (*function)(const void *, void *, int, const struct cxx_object *)))
{
    struct cxx_object datatype;
    construct(&datatype, methods_of_Datatype, type);
    function(in, inout, count, &datatype);
}

// It ends the job with a message.
void ompi_refuse_cxx_callback(void);

#define REFUSED(name, symbol)                                                                      \
    FUNCTION(name, symbol, (void))                                                                 \
    {                                                                                              \
        ompi_refuse_cxx_callback();                                                                \
    }
REFUSED(query_grequest, "ompi_mpi_cxx_grequest_query_fn_intercept")
REFUSED(free_grequest, "ompi_mpi_cxx_grequest_free_fn_intercept")
REFUSED(cancel_grequest, "ompi_mpi_cxx_grequest_cancel_fn_intercept")
REFUSED(comm_errhandler, "_ZN3MPI4Comm17Create_errhandlerEPFvRS0_PizE")
REFUSED(file_errhandler, "_ZN3MPI4File17Create_errhandlerEPFvRS0_PizE")
REFUSED(win_errhandler, "_ZN3MPI3Win17Create_errhandlerEPFvRS0_PizE")
REFUSED(comm_keyval, "_ZN3MPI4Comm16do_create_keyvalEPFiP19ompi_communicator_tiPvS3_S3_PiEPFiS2_"
                     "iS3_S3_EPFiRKS0_iS3_S3_S3_RbEPFiRS0_iS3_S3_ES3_Ri")
REFUSED(type_keyval, "_ZN3MPI8Datatype16do_create_keyvalEPFiP15ompi_datatype_tiPvS3_S3_PiEPFiS2_"
                     "iS3_S3_EPFiRKS0_iS3_PKvS3_RbEPFiRS0_iS3_S3_ES3_Ri")
REFUSED(win_keyval, "_ZN3MPI3Win16do_create_keyvalEPFiP10ompi_win_tiPvS3_S3_PiEPFiS2_iS3_S3_"
                    "EPFiRKS0_iS3_S3_S3_RbEPFiRS0_iS3_S3_ES3_Ri")
REFUSED(datarep_0, "_ZN3MPI16Register_datarepEPKcPFiPvP15ompi_datatype_tiS2_xS2_EPFvS2_RNS_"
                   "8DatatypeEiS2_xS2_EPFvRKS7_RlS2_ES2_")
REFUSED(
    datarep_1,
    "_ZN3MPI16Register_datarepEPKcPFiPvP15ompi_datatype_tiS2_xS2_ES6_PFvRKNS_8DatatypeERlS2_ES2_")
REFUSED(datarep_2, "_ZN3MPI16Register_datarepEPKcPFvPvRNS_8DatatypeEiS2_xS2_EPFiS2_P15ompi_"
                   "datatype_tiS2_xS2_EPFvRKS3_RlS2_ES2_")
REFUSED(datarep_3, "_ZN3MPI16Register_datarepEPKcPFvPvRNS_8DatatypeEiS2_xS2_ES6_PFvRKS3_RlS2_ES2_")
