AC_INIT([Verbatim], [0.1.0], [], [verbatim])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([src/util/setting.h])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_LN_S
AC_PROG_RANLIB
AM_PROG_AR
AM_PATH_PYTHON([3.9], [], [:])

dnl VB_NEED(header, library, function, Debian package, RPM package, variable for the -l flag)
AC_DEFUN([VB_NEED], [
    vb_found=no
    AC_CHECK_HEADER([$1], [AC_CHECK_LIB([$2], [$3], [vb_found=yes])])
    AS_IF([test $vb_found = no], [AC_MSG_ERROR(
        [lib$2 is missing. Install the package $4 (Debian, Ubuntu) or $5 (RHEL, SUSE).])])
    AC_SUBST([$6], [-l$2])])

VB_NEED([infiniband/verbs.h], [ibverbs], [ibv_get_device_list],
        [libibverbs-dev], [rdma-core-devel], [VERBS_LIBS])
VB_NEED([rdma/rdma_cma.h], [rdmacm], [rdma_create_id],
        [librdmacm-dev], [rdma-core-devel], [RDMACM_LIBS])

dnl VB_NEED_OF_RDMA_CORE(name, the release that brought it, an expression that uses it)
AC_DEFUN([VB_NEED_OF_RDMA_CORE], [
    AC_MSG_CHECKING([for $1])
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <infiniband/verbs.h>
                                      #include <rdma/rdma_cma.h>]],
                                    [[volatile long used = (long)($3); return !used;]])],
        [AC_MSG_RESULT([yes])],
        [AC_MSG_RESULT([no])
         vb_lacking="${vb_lacking:+$vb_lacking, }$1 (new in $2)"])])

vb_lacking=
vb_saved_libs=$LIBS
LIBS="$RDMACM_LIBS $VERBS_LIBS $LIBS"
VB_NEED_OF_RDMA_CORE([ibv_alloc_td], [17], [&ibv_alloc_td])
VB_NEED_OF_RDMA_CORE([ibv_alloc_parent_domain], [17], [&ibv_alloc_parent_domain])
VB_NEED_OF_RDMA_CORE([rdma_establish], [23], [&rdma_establish])
VB_NEED_OF_RDMA_CORE([rdma_init_qp_attr], [23], [&rdma_init_qp_attr])
VB_NEED_OF_RDMA_CORE([ibv_create_qp_ex with send_ops_flags], [24],
    [ibv_qp_to_qp_ex(ibv_create_qp_ex(0, &(struct ibv_qp_init_attr_ex){.send_ops_flags = 0}))])
VB_NEED_OF_RDMA_CORE([IBV_ACCESS_RELAXED_ORDERING], [28], [IBV_ACCESS_RELAXED_ORDERING])
VB_NEED_OF_RDMA_CORE([ibv_query_gid_table], [32], [&ibv_query_gid_table])
VB_NEED_OF_RDMA_CORE([ibv_is_fork_initialized], [35], [&ibv_is_fork_initialized])
LIBS=$vb_saved_libs
AS_IF([test -n "$vb_lacking"], [AC_MSG_ERROR(
    [rdma-core 35 or later is needed, and this one lacks $vb_lacking. Install a newer one, or point CPPFLAGS and LDFLAGS at it.])])

VB_NEED([hwloc.h], [hwloc], [hwloc_topology_set_components],
        [libhwloc-dev], [hwloc-devel], [HWLOC_LIBS])
VB_NEED([elfutils/libdwfl.h], [dw], [dwfl_attach_state], [libdw-dev], [elfutils-devel], [DW_LIBS])
AC_CHECK_LIB([stdc++], [__cxa_demangle], [:], [AC_MSG_ERROR(
    [libstdc++ is missing. Install the package g++ (Debian, Ubuntu) or gcc-c++ (RHEL, SUSE).])])
VB_NEED([slurm/pmi2.h], [pmi2], [PMI2_Init], [libpmi2-0-dev], [slurm-devel], [PMI2_LIBS])
m4_include([src/boot/configure.m4])

AC_ARG_ENABLE([mpich-abi],
    [AS_HELP_STRING([--disable-mpich-abi], [leave out the libraries for programs built with MPICH])])
AM_CONDITIONAL([MPICH_ABI], [test "$enable_mpich_abi" != no])
AC_ARG_ENABLE([openmpi-abi],
    [AS_HELP_STRING([--disable-openmpi-abi], [leave out those for programs built with Open MPI])])
AM_CONDITIONAL([OPENMPI_ABI], [test "$enable_openmpi_abi" != no])
AM_CONDITIONAL([FOREIGN_ABI], [test "$enable_mpich_abi,$enable_openmpi_abi" != no,no])

dnl The modules use gfortran's directives, and their procedures read its array descriptors.
# On x86, gcc would clear each small struct by `rep stos`, which takes tens of cycles to start.
vb_saved_cflags=$CFLAGS
CFLAGS="$CFLAGS -Werror -mstringop-strategy=libcall"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([extern int unused;])], [TUNING=-mstringop-strategy=libcall])
CFLAGS=$vb_saved_cflags
AC_SUBST([TUNING])

AC_ARG_ENABLE([fortran],
    [AS_HELP_STRING([--disable-fortran], [leave out mpifort, which is built if gfortran is found])])
AC_ARG_VAR([FC], [GNU Fortran compiler command])
AC_ARG_VAR([FCFLAGS], [GNU Fortran compiler flags])
vb_fortran=no
AS_IF([test "$enable_fortran" != no], [
    AC_CHECK_TOOL([FC], [gfortran])
    AC_MSG_CHECKING([for gfortran 10 or later])
    echo end > conftest.f90
    AS_IF([test -n "$FC" && $FC -fallow-argument-mismatch -c conftest.f90 >&AS_MESSAGE_LOG_FD 2>&1],
          [vb_fortran=yes])
    AC_MSG_RESULT([$vb_fortran])])
AS_IF([test "$enable_fortran,$vb_fortran" = yes,no],
      [AC_MSG_ERROR([gfortran 10 or later is missing. Install the package gfortran (Debian, Ubuntu), gcc-gfortran (RHEL) or gcc-fortran (SUSE).])])
AM_CONDITIONAL([FORTRAN], [test $vb_fortran = yes])

dnl Some man pages come from running the commands.
AM_CONDITIONAL([NATIVE], [test "$cross_compiling" != yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
