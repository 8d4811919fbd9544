#include "checker/windows.h"

void vb_windows_listen(void)
{
}

void vb_windows_enter(VB_UNUSED struct vb_checked_call *call)
{
}

void vb_windows_leave(VB_UNUSED struct vb_checked_call *call)
{
}

void vb_windows_end_request(VB_UNUSED struct vb_checked_operation *operation,
                            VB_UNUSED const struct vb_site *completion)
{
}
