libcore_a_SOURCES += \
	src/checker/allocations.c src/checker/allocations.h
