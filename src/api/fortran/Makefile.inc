# The Fortran interfaces. See docs/fortran.md.

# These are compiled for each foreign ABI too.
FORTRAN_SHARED = \
	src/api/fortran/arrays.c src/api/fortran/arrays.h \
	src/api/fortran/attributes.c \
	src/api/fortran/callbacks.c \
	src/api/fortran/convert.c src/api/fortran/convert.h \
	src/api/fortran/extras.c \
	src/api/fortran/sections.c src/api/fortran/sections.h \
	src/api/fortran/special.h

real8includedir = $(includedir)/verbatim-real8
if FORTRAN
BUILT_SOURCES += src/generated/bindings.stamp
sharedexec_PROGRAMS += lib/libverbatim_fortran.so.1
LIBRARY_LINKS += lib/libverbatim_fortran.so
nodist_include_HEADERS += include/mpif.h include/mpif-kinds.h include/mpi.mod include/mpi_f08.mod
nodist_real8include_HEADERS = include/verbatim-real8/mpi.mod include/verbatim-real8/mpi_f08.mod
endif

lib_libverbatim_fortran_so_1_SOURCES = $(FORTRAN_SHARED) src/api/fortran/sentinels.c \
	src/generated/fortran_calls.c
lib_libverbatim_fortran_so_1_LDADD = include/modules.o lib/libmpi_abi.so.1
lib_libverbatim_fortran_so_1_LDFLAGS = $(AS_SHARED) $(BESIDE_OTHERS)

include/mpif.h: src/generated/mpif.h
	$(AM_V_at)$(MKDIR_P) $(@D) && cp $< $@
include/mpif-kinds.h: src/api/fortran/mpif-kinds.h.in
	$(AM_V_at)$(MKDIR_P) $(@D) && cp -f $< $@
include/modules.o: src/generated/modules.f90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(FC) $(FCFLAGS) -fPIC -J$(@D) -c $< -o $@
include/mpi.mod include/mpi_f08.mod: | include/modules.o

# The modules once more, where MPI_REAL has 8 bytes. gfortran leaves an unchanged module's date.
include/verbatim-real8/stamp: src/generated/modules.f90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(FC) $(FCFLAGS) -fdefault-real-8 -fdefault-double-8 -fsyntax-only -J$(@D) $< && touch $@
include/verbatim-real8/mpi.mod include/verbatim-real8/mpi_f08.mod: | include/verbatim-real8/stamp

EXTRA_DIST += src/api/fortran/mpif-kinds.h.in
CLEANFILES += include/mpif*.h include/modules.o include/*.mod include/verbatim-real8/*
