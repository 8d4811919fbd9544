# The compiler wrappers. The build tree's copies and the installed ones differ only in where they
# look for headers and libraries.

# Meson takes the newest of all three C++ names on PATH, so each must hide another MPI's.
WRAPPERS = mpicc mpicxx mpic++ mpiCC
mpicc_SETTINGS = -e 's|@NAMES[@]|CC|; s|@FLAGS_VARIABLE[@]|OMPI_CFLAGS|; s|@COMPILER[@]|$(CC)|' \
	-e 's|@LIBRARIES[@]|mpi_abi|'
mpicxx_SETTINGS = -e 's|@NAMES[@]|CXX|; s|@FLAGS_VARIABLE[@]|OMPI_CXXFLAGS|; s|@COMPILER[@]|$(CXX)|' \
	-e 's|@LIBRARIES[@]|mpi_abi|'
mpifort_SETTINGS = -e 's|@NAMES[@]|FC F90 F77|; s|@FLAGS_VARIABLE[@]|OMPI_FCFLAGS|; s|@COMPILER[@]|$(FC)|' \
	-e 's|@LIBRARIES[@]|verbatim_fortran mpi_abi|; s|@FLAGS[@]|-fallow-argument-mismatch|'
if FORTRAN
WRAPPERS += mpifort mpif90 mpif77
endif
mpif90_SETTINGS = $(mpifort_SETTINGS)
mpif77_SETTINGS = $(mpifort_SETTINGS)

# $(call write_wrapper,NAME,INCLUDE_DIR,LIBRARY_DIR,OUTPUT)
write_wrapper = sed $($(subst CC,cxx,$(subst ++,xx,$(1)))_SETTINGS) -e "s|@VERSION[@]|$(VERSION)|; s|@FLAGS[@]||" \
	-e "s|@INCLUDE_DIR[@]|$(2)|; s|@LIBRARY_DIR[@]|$(3)|" \
	$(srcdir)/src/wrappers/wrapper.in >"$(4)" && chmod 755 "$(4)"
from_bindir = $(call relative_path,$(bindir),$(1))

noinst_SCRIPTS = $(WRAPPERS:%=bin/%)
CLEANFILES += $(WRAPPERS:%=bin/%)
EXTRA_DIST += src/wrappers/wrapper.in

$(WRAPPERS:%=bin/%): src/wrappers/wrapper.in Makefile
	$(AM_V_GEN)$(MKDIR_P) bin && $(call write_wrapper,$(@F),../include,../lib,$@)

INSTALL_STEPS += $(WRAPPERS:%=install-%)
$(WRAPPERS:%=install-%): install-%:
	$(MKDIR_P) "$(DESTDIR)$(bindir)"
	$(call write_wrapper,$*,$(call from_bindir,$(includedir)),$(call from_bindir,$(libdir)),$(DESTDIR)$(bindir)/$*)
UNINSTALL_STEPS += uninstall-wrappers
uninstall-wrappers:
	rm -f $(WRAPPERS:%="$(DESTDIR)$(bindir)/%")

# The names by which makefiles link MPICH and Open MPI, as links to our libraries. They are in libdir
# for plain compilers, and alone in a folder that the wrappers search before any other.
C_LINK_NAMES = mpi mpi++ mpi_cxx mpich mpichcxx mpicxx open-pal open-rte
FORTRAN_LINK_NAMES = fmpich mpi_f77 mpi_f90 mpi_mpifh mpi_usempi mpi_usempi_ignore_tkr mpi_usempif08 \
	mpichf90 mpichfort mpifort
if FORTRAN
FORTRAN_LINK_TARGET = libverbatim_fortran.so.1
else
FORTRAN_LINK_TARGET = libmpi_abi.so.1
endif

# $(call link_names,add|remove,LIBRARY_DIR)
link_names = $(SHELL) $(srcdir)/src/wrappers/link-names $(1) "$(2)" libmpi_abi.so.1 mpi_abi $(C_LINK_NAMES) && \
	$(SHELL) $(srcdir)/src/wrappers/link-names $(1) "$(2)" $(FORTRAN_LINK_TARGET) $(FORTRAN_LINK_NAMES)
EXTRA_DIST += src/wrappers/link-names

noinst_DATA += lib/link-names.stamp
lib/link-names.stamp: src/wrappers/link-names Makefile | $(LIBRARY_LINKS)
	$(AM_V_at)$(call link_names,add,lib) && touch $@
CLEANFILES += lib/link-names.stamp lib/*.so lib/verbatim/link/*.so

INSTALL_STEPS += install-link-names
install-link-names: install-library-links
	$(call link_names,add,$(DESTDIR)$(libdir))
UNINSTALL_STEPS += uninstall-link-names
uninstall-link-names:
	$(call link_names,remove,$(DESTDIR)$(libdir))
