// Attributes, as every language's binding needs them. Results are error classes.
#pragma once

#include "core/attribute.h"

int vb_keyval_destroy(enum vb_kind serves, int *key);

// As vb_attribute_get(), and a communicator has the predefined attributes too.
int vb_attribute_find(void *object, int key, struct vb_attribute_value **value);

// For C. `result` is really a `void **`.
int vb_attribute_read(void *object, int key, void *result, int *flag);
int vb_attribute_write(void *object, int key, void *value);
