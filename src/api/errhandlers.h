// What MPI's calls on error handlers do, for any kind of object. NULL stands for MPI_FILE_NULL.
#pragma once

#include "core/errhandler.h"

int vb_errhandler_set(void *owner, struct vb_errhandler *handler);
int vb_errhandler_get(void *owner, struct vb_errhandler **handler);
int vb_errhandler_invoke(void *owner, int code);
