libcore_a_SOURCES += \
	src/tcp/address.c src/tcp/address.h \
	src/tcp/budget.c src/tcp/budget.h \
	src/tcp/buffer.c src/tcp/buffer.h \
	src/tcp/connection.c src/tcp/connection.h \
	src/tcp/dial.c src/tcp/dial.h \
	src/tcp/handshake.c src/tcp/handshake.h \
	src/tcp/interfaces.c src/tcp/interfaces.h \
	src/tcp/link.c src/tcp/link.h \
	src/tcp/listener.c src/tcp/listener.h \
	src/tcp/liveness.c src/tcp/liveness.h \
	src/tcp/receive.c src/tcp/receive.h \
	src/tcp/send.c src/tcp/send.h \
	src/tcp/socket.c src/tcp/socket.h \
	src/tcp/tcp.c \
	src/tcp/watchdog.c src/tcp/watchdog.h
