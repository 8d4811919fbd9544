libcore_a_SOURCES += \
	src/ib/cache.c \
	src/ib/intercept.c \
	src/ib/intercept.h \
	src/ib/intervals.c \
	src/ib/intervals.h \
	src/ib/mappings.c \
	src/ib/mappings.h \
	src/ib/pin.c \
	src/ib/pin.h \
	src/ib/region.h \
	src/ib/unmap.c \
	src/ib/unmap.h
