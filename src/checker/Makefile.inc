libcore_a_SOURCES += \
	src/checker/allocations.c src/checker/allocations.h \
	src/checker/heap_blocks.c src/checker/heap_blocks.h \
	src/checker/memory_watch.c src/checker/memory_watch.h \
	src/checker/static_variables.c src/checker/static_variables.h
