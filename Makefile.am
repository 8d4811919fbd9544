# The build tree has the shape of an installation (bin, include, lib), so it runs in place.
# Each folder adds its own files in its Makefile.inc.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -Isrc -Iinclude
AM_CFLAGS = -std=gnu11 -Wall -Wextra $(WERROR) $(TUNING) -pthread -fPIC -fvisibility=hidden \
	-fno-plt
ARFLAGS = cr

BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .ci .clang-format .clang-tidy .shellcheckrc CHANGELOG.md CONTRIBUTING.md LICENSE \
	README.md autogen.sh bench debian docs examples mypy.ini packaging ruff.toml scripts
bin_PROGRAMS =

# Everything below the MPI entry points. The library and the unit tests link it whole, because
# settings and counters register themselves through linker sections.
noinst_LIBRARIES = libcore.a
libcore_a_SOURCES =
CORE_LIBS = $(RDMACM_LIBS) $(VERBS_LIBS) $(HWLOC_LIBS) $(PMI2_LIBS) -ldl -lm

include src/util/Makefile.inc
include src/boot/Makefile.inc
include src/transport/Makefile.inc
include src/core/Makefile.inc
include src/dt/Makefile.inc
include src/ib/Makefile.inc
include src/shm/Makefile.inc
include src/tcp/Makefile.inc
include src/p2p/Makefile.inc
include src/coll/Makefile.inc
include src/comm/Makefile.inc
include src/io/Makefile.inc
include src/osc/Makefile.inc
include src/mpit/Makefile.inc
include src/checker/Makefile.inc
include src/api/Makefile.inc
include src/loader/Makefile.inc
include src/tools/Makefile.inc
include packaging/Makefile.inc

# EXTRA_DIST would also take the build tree's folder `test`, with its objects and programs.
dist-hook:
	cp -R $(srcdir)/test $(distdir) && chmod -R u+w $(distdir)/test
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +
