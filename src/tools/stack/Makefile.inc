# Beside the libraries, which run it.
stackexecdir = $(libdir)/verbatim
stackexec_PROGRAMS = lib/verbatim/stack
lib_verbatim_stack_SOURCES = \
	src/tools/stack/frames.c src/tools/stack/frames.h \
	src/tools/stack/main.c \
	src/tools/stack/modules.c src/tools/stack/modules.h \
	src/tools/stack/symbols.c src/tools/stack/symbols.h \
	src/tools/stack/threads.c src/tools/stack/threads.h \
	src/tools/stack/unwind.c src/tools/stack/unwind.h
lib_verbatim_stack_LDADD = libcore.a $(DW_LIBS) -lstdc++
