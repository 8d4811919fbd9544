// Attributes of communicators, datatypes and windows. The list hangs from the object's header.
// Whatever may run a user's callback lets go of the lock meanwhile, so is never for progress.
#pragma once

#include "core/errhandler.h"

// How a value was set, which decides what a reader in another language gets.
enum vb_attribute_form {
    VB_ATTRIBUTE_POINTER, // From C.
    VB_ATTRIBUTE_ADDRESS, // From Fortran, as an address-sized integer.
    VB_ATTRIBUTE_INTEGER, // A predefined attribute that is an int.
};

struct vb_attribute_value {
    enum vb_attribute_form form;
    union {
        void *pointer;
        MPI_Aint address;
        int integer;
    };
};

struct vb_keyval;

// Calls a key's functions as their language or ABI expects. Both run without the lock.
struct vb_keyval_adapter {
    int (*copy)(const struct vb_keyval *keyval, void *handle, struct vb_attribute_value *value,
                struct vb_attribute_value *copy, int *keep);
    int (*delete)(const struct vb_keyval *keyval, void *handle, struct vb_attribute_value *value);
};

struct vb_keyval {
    struct vb_object object;
    int key; // The object's index, by which the user knows it.
    enum vb_kind serves;
    bool freed;                 // By the user, while attributes still use it.
    vb_callback *copy, *delete; // Or the ABI's constants for no function and for a plain copy.
    void *extra_state;
    const struct vb_keyval_adapter *adapter; // Another binding sets its own after vb_keyval_new().
};

struct vb_keyval *vb_keyval_new(enum vb_kind serves, vb_callback *copy, vb_callback *delete,
                                void *extra_state);

// The rest return an error class, or the code that a callback returned. They refuse the
// predefined keys, whose values the object's own layer answers for.
int vb_keyval_free(enum vb_kind serves, int key);

int vb_attribute_set(struct vb_object *object, int key, struct vb_attribute_value value);
int vb_attribute_delete(struct vb_object *object, int key);

// *value is NULL if the attribute is not set, and otherwise good until it is deleted.
int vb_attribute_get(struct vb_object *object, int key, struct vb_attribute_value **value);

// What a reader in C gets: the pointer, or the address of Fortran's integer.
void *vb_attribute_for_c(struct vb_attribute_value *value);

// For duplicating an object. After a failure `to` has no attributes.
int vb_attributes_copy(struct vb_object *from, struct vb_object *to);

// For freeing an object: deletes the newest first, and stops at a callback that fails.
int vb_attributes_clear(struct vb_object *object);

// For an object whose making failed: deletes them all, and keeps vb_failure() as it is.
void vb_attributes_abandon(struct vb_object *object);

// For MPI_Finalize: clears every predefined object that ever had an attribute.
int vb_attributes_clear_predefined(void);
