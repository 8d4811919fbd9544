// The standard ABI's side of api/bindings.h.
#include "api/abi.h"
#include "api/bindings.h"

int vb_abi_handle(void *handle, enum vb_kind kind)
{
    return vb_handle_to_int(handle, kind);
}

int vb_abi_code(int standard_code)
{
    return standard_code;
}

int vb_standard_code(int abi_code)
{
    return abi_code;
}
