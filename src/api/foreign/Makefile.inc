# What the libraries of the foreign ABIs share. See docs/binaries.md.

if FOREIGN_ABI
BUILT_SOURCES += src/generated/bindings.stamp
noinst_LIBRARIES += libstandard.a
endif
EXTRA_DIST += src/api/foreign/exports.map src/api/foreign/fortran.h

# The standard ABI's entry points once more, hidden.
libstandard_a_SOURCES = $(CHAPTER_SOURCES)
libstandard_a_CPPFLAGS = $(AM_CPPFLAGS) -include generated/foreign_renames.h

# Compiled for each ABI.
FOREIGN_SOURCES = \
	src/api/foreign/base.h \
	src/api/foreign/callbacks.c \
	src/api/foreign/convert.c src/api/foreign/convert.h \
	src/api/foreign/removed.c \
	src/api/foreign/special.c src/api/foreign/special.h
FOREIGN_OBJECTS = $(filter %.o,$(API_SOURCES:.c=.o)) libstandard.a
FOREIGN_INPUTS = src/api/foreign/exports.map $(FOREIGN_OBJECTS) libcore.a

# A library's other names are empty libraries that load it. A link would not do: a preloaded
# library stands in for the name that it has inside.
LINK_ALIAS = $(AM_V_CCLD)$(CC) $(CFLAGS) $(LDFLAGS) $(AS_SHARED) $(BESIDE_OTHERS) -o $@ $<
