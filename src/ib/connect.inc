libcore_a_SOURCES += \
	src/ib/connect.c \
	src/ib/connect.h \
	src/ib/connect_cm.c \
	src/ib/connect_datagram.c
