# Open MPI's ABI. One Fortran library has the procedures of all three.

openmpiexecdir = $(libdir)/verbatim/openmpi
OPENMPI_FORTRAN_ALIASES = \
	lib/verbatim/openmpi/libmpi_usempi_ignore_tkr.so.40 \
	lib/verbatim/openmpi/libmpi_usempif08.so.40
if OPENMPI_ABI
openmpiexec_PROGRAMS = \
	lib/verbatim/openmpi/libmpi.so.40 \
	lib/verbatim/openmpi/libmpi_cxx.so.40 \
	lib/verbatim/openmpi/libmpi_mpifh.so.40
openmpiexec_DATA = $(OPENMPI_FORTRAN_ALIASES)
endif
CLEANFILES += $(openmpiexec_DATA)

lib_verbatim_openmpi_libmpi_so_40_SOURCES = \
	$(FOREIGN_SOURCES) \
	src/api/openmpi/extensions.c src/api/openmpi/extensions.h \
	src/api/openmpi/layout.c src/api/openmpi/layout.h \
	src/generated/openmpi/calls.c
lib_verbatim_openmpi_libmpi_so_40_CPPFLAGS = $(AM_CPPFLAGS) -DVB_FOR_OPENMPI
lib_verbatim_openmpi_libmpi_so_40_DEPENDENCIES = $(FOREIGN_INPUTS)
lib_verbatim_openmpi_libmpi_so_40_LDFLAGS = $(AS_SHARED) $(WHOLE_CORE)
lib_verbatim_openmpi_libmpi_so_40_LDADD = $(FOREIGN_OBJECTS) $(CORE_LIBS)

lib_verbatim_openmpi_libmpi_cxx_so_40_SOURCES = src/api/openmpi/cxx.c
lib_verbatim_openmpi_libmpi_cxx_so_40_LDFLAGS = $(AS_SHARED) $(BESIDE_OTHERS)
lib_verbatim_openmpi_libmpi_cxx_so_40_LDADD = lib/verbatim/openmpi/libmpi.so.40

lib_verbatim_openmpi_libmpi_mpifh_so_40_SOURCES = \
	$(FORTRAN_SHARED) src/api/openmpi/fortran.c src/generated/openmpi/fortran_calls.c
lib_verbatim_openmpi_libmpi_mpifh_so_40_CPPFLAGS = \
	-Isrc/generated/openmpi -I$(srcdir)/src/generated/openmpi $(AM_CPPFLAGS)
lib_verbatim_openmpi_libmpi_mpifh_so_40_LDFLAGS = $(AS_SHARED) $(BESIDE_OTHERS)
lib_verbatim_openmpi_libmpi_mpifh_so_40_LDADD = lib/verbatim/openmpi/libmpi.so.40

$(OPENMPI_FORTRAN_ALIASES): lib/verbatim/openmpi/libmpi_mpifh.so.40
	$(LINK_ALIAS)
