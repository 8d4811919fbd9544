// Opening and closing the MPI_T interface.
#include "generated/tools.h"
#include "mpit/interface.h"
#include "util/diagnostic.h"
#include "util/setting.h"

int vb_api_t_init_thread(int required, int *provided)
{
    VB_MPIT_REQUIRE(required == MPI_THREAD_SINGLE || required == MPI_THREAD_FUNNELED ||
                        required == MPI_THREAD_SERIALIZED || required == MPI_THREAD_MULTIPLE,
                    MPI_T_ERR_INVALID);
    if (!vb_settings_load()) {
        vb_warn("MPI_T_init_thread: %s", vb_failure());
        return MPI_T_ERR_CANNOT_INIT;
    }
    vb_mpit_openings++;
    VB_MPIT_GIVE(provided, required);
    return MPI_SUCCESS;
}

int vb_api_t_finalize(void)
{
    VB_MPIT_REQUIRE(vb_mpit_is_open(), MPI_T_ERR_NOT_INITIALIZED);
    if (vb_mpit_openings == 1) {
        vb_mpit_close_events();
        vb_mpit_close_pvars();
        vb_mpit_close_cvars();
    }
    vb_mpit_openings--;
    return MPI_SUCCESS;
}
