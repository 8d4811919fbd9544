# The function table, what is generated from it, and the library. See docs/internals/function-table.md.

CHAPTER_SOURCES = \
	src/generated/abi.c \
	src/generated/attributes.c \
	src/generated/bindings.c \
	src/generated/collectives.c \
	src/generated/communicators.c \
	src/generated/datatypes.c \
	src/generated/environment.c \
	src/generated/errors.c \
	src/generated/faults.c \
	src/generated/files.c \
	src/generated/gpus.c \
	src/generated/groups.c \
	src/generated/info.c \
	src/generated/operations.c \
	src/generated/p2p.c \
	src/generated/processes.c \
	src/generated/requests.c \
	src/generated/tools.c \
	src/generated/topologies.c \
	src/generated/windows.c
CHAPTER_TABLES = $(CHAPTER_SOURCES:src/generated/%.c=src/api/table/%.txt)
GENERATOR = \
	src/api/generator/__main__.py \
	src/api/generator/abis.py \
	src/api/generator/binding.py \
	src/api/generator/checks.py \
	src/api/generator/constants.py \
	src/api/generator/ctext.py \
	src/api/generator/entries.py \
	src/api/generator/foreign.py \
	src/api/generator/foreign_headers.py \
	src/api/generator/fortran.py \
	src/api/generator/fortran_calls.py \
	src/api/generator/fortran_modules.py \
	src/api/generator/fortran_sections.py \
	src/api/generator/headers.py \
	src/api/generator/kinds.py \
	src/api/generator/lists.py src/api/generator/locks.py \
	src/api/generator/observers.py \
	src/api/generator/table.py
TEMPLATES = \
	src/api/fortran/modules.f90.in \
	src/api/fortran/mpif.h.in \
	src/api/mpi.h.in \
	src/api/mpich/unserved.txt \
	src/api/mpich/values.txt \
	src/api/openmpi/cxx.txt \
	src/api/openmpi/unserved.txt \
	src/api/openmpi/values.txt
GENERATOR_INPUTS = $(GENERATOR) $(CHAPTER_TABLES) $(TEMPLATES)
GENERATED_LIBRARY = \
	$(CHAPTER_SOURCES) $(CHAPTER_SOURCES:.c=.h) \
	src/generated/calls.h \
	src/generated/exports.map \
	src/generated/mpi.h
GENERATED_FOREIGN = calls.c fortran_calls.c modules.h mpi.h values.h
GENERATED_BINDINGS = \
	$(GENERATED_FOREIGN:%=src/generated/mpich/%) \
	$(GENERATED_FOREIGN:%=src/generated/openmpi/%) \
	src/generated/foreign_renames.h \
	src/generated/fortran_calls.c \
	src/generated/modules.f90 \
	src/generated/mpif.h \
	src/generated/openmpi/cxx.h

# The generator rewrites only what changes, so a stamp stands for each part's outputs. Tarballs
# carry them all, and there $(PYTHON) may be ":".
GENERATE = $(MKDIR_P) $(@D) && $(PYTHON) -B $(srcdir)/src/api/generator $(basename $(@F)) $(@D)
src/generated/library.stamp: $(GENERATOR_INPUTS) Makefile.in $(libcore_a_SOURCES) $(API_SOURCES)
	$(AM_V_GEN)$(GENERATE) && touch $@
src/generated/bindings.stamp: $(GENERATOR_INPUTS) src/api/fortran/special.h \
		src/api/foreign/special.h src/api/openmpi/extensions.h
	$(AM_V_GEN)$(GENERATE) && touch $@
$(GENERATED_LIBRARY): | src/generated/library.stamp
$(GENERATED_BINDINGS): | src/generated/bindings.stamp

include/mpi.h: src/generated/mpi.h src/generated/library.stamp
	$(AM_V_at)$(MKDIR_P) $(@D) && { cmp -s $< $@ || cp $< $@; }
include/mpi-ext.h: src/api/mpi-ext.h
	$(AM_V_at)$(MKDIR_P) $(@D) && cp -f $< $@

nodist_include_HEADERS = include/mpi.h include/mpi-ext.h
BUILT_SOURCES += include/mpi.h include/mpi-ext.h
CLEANFILES += include/mpi.h include/mpi-ext.h $(LIBRARY_LINKS)
EXTRA_DIST += $(GENERATOR_INPUTS) $(GENERATED_LIBRARY) $(GENERATED_BINDINGS) src/api/mpi-ext.h \
	src/generated/bindings.stamp src/generated/library.stamp

# The hand-written halves of the entry points.
API_SOURCES = \
	src/api/abi.c src/api/abi.h \
	src/api/arena.h \
	src/api/attribute.c src/api/attribute.h \
	src/api/bindings.c src/api/bindings.h \
	src/api/call.c src/api/call.h \
	src/api/check.c src/api/check.h \
	src/api/check_handles.c \
	src/api/comm.c \
	src/api/copy_in_out.c \
	src/api/errhandlers.c src/api/errhandlers.h \
	src/api/error.c src/api/error.h \
	src/api/error_classes.c src/api/error_classes.h \
	src/api/fault.c \
	src/api/file.c \
	src/api/group.c \
	src/api/info.c \
	src/api/init.c \
	src/api/lengths.h src/api/locks.h \
	src/api/op.c \
	src/api/origin.c src/api/origin.h \
	src/api/pack.c src/api/pack.h \
	src/api/process.c \
	src/api/requests.c \
	src/api/rma.c \
	src/api/section_type.c \
	src/api/session.c \
	src/api/text.h \
	src/api/topology.c \
	src/api/type_create.c \
	src/api/type_query.c \
	src/api/unaudited.c \
	src/api/window.c

# Without libtool, a shared library is a program that is linked with -shared.
sharedexecdir = $(libdir)
sharedexec_PROGRAMS = lib/libmpi_abi.so.1
# It stays loaded after dlclose, since threads and callbacks of ours outlive MPI_Finalize.
AS_SHARED = -shared -static-libgcc -Wl,-z,nodelete -Wl,-soname,$(@F) \
	$(addprefix -Wl$(comma)--version-script=,$(filter %.map,$^))
BESIDE_OTHERS = -Wl,--no-as-needed -Wl,-rpath,'$$ORIGIN'
comma = ,
WHOLE_CORE = -Wl,--whole-archive libcore.a -Wl,--no-whole-archive

lib_libmpi_abi_so_1_SOURCES = $(CHAPTER_SOURCES) $(API_SOURCES) src/api/standard_abi.c
lib_libmpi_abi_so_1_DEPENDENCIES = src/generated/exports.map libcore.a
lib_libmpi_abi_so_1_LDFLAGS = $(AS_SHARED) $(WHOLE_CORE)
lib_libmpi_abi_so_1_LDADD = $(CORE_LIBS)

# The names that the linker looks for, each a link to NAME.1.
LIBRARY_LINKS = lib/libmpi_abi.so
noinst_DATA = $(LIBRARY_LINKS)
lib/%.so: | lib/%.so.1
	$(AM_V_at)ln -sf $(@F).1 $@

INSTALL_STEPS = install-library-links
UNINSTALL_STEPS = uninstall-library-links
install-library-links:
	$(MKDIR_P) "$(DESTDIR)$(libdir)"
	for link in $(notdir $(LIBRARY_LINKS)); do ln -sf $$link.1 "$(DESTDIR)$(libdir)/$$link"; done
uninstall-library-links:
	rm -f $(LIBRARY_LINKS:lib/%="$(DESTDIR)$(libdir)/%")

include src/api/fortran/Makefile.inc
include src/api/foreign/Makefile.inc
include src/api/mpich/Makefile.inc
include src/api/openmpi/Makefile.inc
include src/wrappers/Makefile.inc

install-exec-hook: $(INSTALL_STEPS)
uninstall-hook: $(UNINSTALL_STEPS)
