#include "api/origin.h"
#include "io/file.h"
#include "osc/window.h"

void vb_api_note_origin(void *made, int function, const void *return_address)
{
    const struct vb_object *object = made;
    if (object)
        vb_origin_note(object->kind == VB_KIND_WIN    ? ((struct vb_win *)made)->comm
                       : object->kind == VB_KIND_FILE ? ((struct vb_file *)made)->comm
                                                      : made,
                       object->kind, function, return_address);
}
