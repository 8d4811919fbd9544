# The MPICH ABI. See docs/mpich-abi.md.

mpichexecdir = $(libdir)/verbatim/mpich
if MPICH_ABI
BUILT_SOURCES += src/generated/bindings.stamp
mpichexec_PROGRAMS = \
	lib/verbatim/mpich/libmpi.so.12 \
	lib/verbatim/mpich/libmpich.so.12 \
	lib/verbatim/mpich/libmpichfort.so.12 \
	lib/verbatim/mpich/libmpifort.so.12
noinst_LIBRARIES += libstandard.a
endif
EXTRA_DIST += src/api/mpich/exports.map

# The standard ABI's entry points once more, hidden.
libstandard_a_SOURCES = $(CHAPTER_SOURCES)
libstandard_a_CPPFLAGS = $(AM_CPPFLAGS) -include generated/mpich_renames.h

lib_verbatim_mpich_libmpi_so_12_SOURCES = \
	$(API_SOURCES) \
	src/api/mpich/callbacks.c \
	src/api/mpich/convert.c src/api/mpich/convert.h \
	src/api/mpich/removed.c \
	src/api/mpich/special.c src/api/mpich/special.h \
	src/generated/mpich_calls.c
lib_verbatim_mpich_libmpi_so_12_DEPENDENCIES = src/api/mpich/exports.map libstandard.a libcore.a
lib_verbatim_mpich_libmpi_so_12_LDFLAGS = $(AS_SHARED) $(WHOLE_CORE)
lib_verbatim_mpich_libmpi_so_12_LDADD = libstandard.a $(CORE_LIBS)

lib_verbatim_mpich_libmpifort_so_12_SOURCES = $(FORTRAN_SHARED) src/api/mpich/fortran.c
lib_verbatim_mpich_libmpifort_so_12_CPPFLAGS = \
	-Isrc/generated/mpich -I$(srcdir)/src/generated/mpich $(AM_CPPFLAGS)
lib_verbatim_mpich_libmpifort_so_12_LDFLAGS = $(AS_SHARED) $(BESIDE_OTHERS)
lib_verbatim_mpich_libmpifort_so_12_LDADD = lib/verbatim/mpich/libmpi.so.12

# Debian's names are empty libraries that load the two above. A link would not do: a preloaded
# library stands in for the name that it has inside.
lib_verbatim_mpich_libmpich_so_12_SOURCES =
lib_verbatim_mpich_libmpich_so_12_LDFLAGS = $(AS_SHARED) $(BESIDE_OTHERS)
lib_verbatim_mpich_libmpich_so_12_LDADD = lib/verbatim/mpich/libmpi.so.12
lib_verbatim_mpich_libmpichfort_so_12_SOURCES =
lib_verbatim_mpich_libmpichfort_so_12_LDFLAGS = $(AS_SHARED) $(BESIDE_OTHERS)
lib_verbatim_mpich_libmpichfort_so_12_LDADD = lib/verbatim/mpich/libmpifort.so.12
