// Stands in for a libpmi2 that is not Slurm's, as Flux has. It passes each call on to the one at
// $REAL_LIBPMI2, and prints the keys that it is asked for.
//
// build: library -ldl
#include <dlfcn.h>
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>

#define REAL(name)                                                                                 \
    ((__typeof__(name) *)dlsym(dlopen(getenv("REAL_LIBPMI2"), RTLD_NOW | RTLD_DEEPBIND), #name))

#define PASS_ON(name, parameters, ...)                                                             \
    int name parameters                                                                            \
    {                                                                                              \
        return REAL(name)(__VA_ARGS__);                                                            \
    }

PASS_ON(PMI2_Init, (int *spawned, int *size, int *rank, int *appnum), spawned, size, rank, appnum)
PASS_ON(PMI2_Finalize, (void))
PASS_ON(PMI2_Abort, (int flag, const char msg[]), flag, msg)
PASS_ON(PMI2_Job_GetId, (char jobid[], int jobid_size), jobid, jobid_size)
PASS_ON(PMI2_KVS_Put, (const char key[], const char value[]), key, value)
PASS_ON(PMI2_KVS_Fence, (void))
PASS_ON(PMI2_Info_GetJobAttr, (const char name[], char value[], int valuelen, int *found), name,
        value, valuelen, found)

int PMI2_KVS_Get(const char *jobid, int src_pmi_id, const char key[], char value[], int maxvalue,
                 int *vallen)
{
    printf("asked for %s\n", key);
    return REAL(PMI2_KVS_Get)(jobid, src_pmi_id, key, value, maxvalue, vallen);
}
