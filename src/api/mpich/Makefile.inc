# The MPICH ABI, with Debian's and MVAPICH's names for its libraries.

mpichexecdir = $(libdir)/verbatim/mpich
MPICH_C_ALIASES = lib/verbatim/mpich/libmpich.so.12 lib/verbatim/mpich/libmpi.so.0
MPICH_FORTRAN_ALIASES = lib/verbatim/mpich/libmpichfort.so.12 lib/verbatim/mpich/libmpifort.so.0
if MPICH_ABI
mpichexec_PROGRAMS = lib/verbatim/mpich/libmpi.so.12 lib/verbatim/mpich/libmpifort.so.12
mpichexec_DATA = $(MPICH_C_ALIASES) $(MPICH_FORTRAN_ALIASES)
endif
CLEANFILES += $(mpichexec_DATA)

lib_verbatim_mpich_libmpi_so_12_SOURCES = \
	$(FOREIGN_SOURCES) \
	src/api/mpich/extensions.c \
	src/api/mpich/layout.c src/api/mpich/layout.h \
	src/generated/mpich/calls.c
lib_verbatim_mpich_libmpi_so_12_DEPENDENCIES = $(FOREIGN_INPUTS)
lib_verbatim_mpich_libmpi_so_12_LDFLAGS = $(AS_SHARED) $(WHOLE_CORE)
lib_verbatim_mpich_libmpi_so_12_LDADD = $(FOREIGN_OBJECTS) $(CORE_LIBS)

lib_verbatim_mpich_libmpifort_so_12_SOURCES = \
	$(FORTRAN_SHARED) src/api/mpich/fortran.c src/generated/mpich/fortran_calls.c
lib_verbatim_mpich_libmpifort_so_12_CPPFLAGS = \
	-Isrc/generated/mpich -I$(srcdir)/src/generated/mpich $(AM_CPPFLAGS)
lib_verbatim_mpich_libmpifort_so_12_LDFLAGS = $(AS_SHARED) $(BESIDE_OTHERS)
lib_verbatim_mpich_libmpifort_so_12_LDADD = lib/verbatim/mpich/libmpi.so.12

$(MPICH_C_ALIASES): lib/verbatim/mpich/libmpi.so.12
	$(LINK_ALIAS)
$(MPICH_FORTRAN_ALIASES): lib/verbatim/mpich/libmpifort.so.12
	$(LINK_ALIAS)
