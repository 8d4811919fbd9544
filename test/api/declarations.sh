#!/bin/bash
# The generator finds the functions that a header declares, and nothing else, in any layout.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

cat >header.h <<'END'
// int vb_comment(void);
#define VB_MACRO(x) \
    vb_continued(x);
typedef void vb_callback_type(int);
_Static_assert(sizeof(vb_asserted()) == 1, "int vb_quoted(void); {");
struct vb_object { int (*member)(int); } *vb_first(void);
VB_EXTERN int vb_second(struct vb_object *object, void (*vb_parameter)(void)) VB_PRINTF(1, 2);
static inline int vb_third(void) { if (vb_called('}')) { vb_nested(); } return vb_returned(); }
int vb_fourth(void); int vb_fifth(void);
END

declared() {
    PYTHONPATH=$TEST_ROOT/src/api/generator python3 -B -c \
        'import headers, sys; print(*headers.declared(sys.stdin.read()))'
}

expected='vb_first vb_second vb_third vb_fourth vb_fifth'
check_equal "$(declared <header.h)" "$expected"
check_equal "$(sed 's/^/    /' header.h | declared)" "$expected"
check_equal "$(sed '6,$s/[ (]/\n&/g' header.h | declared)" "$expected"
