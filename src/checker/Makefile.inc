libcore_a_SOURCES += \
	src/checker/access_set.c src/checker/access_set.h \
	src/checker/allocations.c src/checker/allocations.h \
	src/checker/assertions.c src/checker/assertions.h \
	src/checker/budget.c src/checker/budget.h \
	src/checker/buffers.c src/checker/buffers.h \
	src/checker/call.c src/checker/call.h \
	src/checker/catalogue.c src/checker/catalogue.h \
	src/checker/channel.c src/checker/channel.h \
	src/checker/checker.c src/checker/checker.h \
	src/checker/checksum.c src/checker/checksum.h \
	src/checker/collective_buffers.c src/checker/collective_buffers.h \
	src/checker/collectives.c src/checker/collectives.h \
	src/checker/cycle.c src/checker/cycle.h \
	src/checker/deadlock.c src/checker/deadlock.h \
	src/checker/details.h \
	src/checker/findings.c src/checker/findings.h \
	src/checker/footprint.c src/checker/footprint.h \
	src/checker/forced_wait.c src/checker/forced_wait.h \
	src/checker/heap_blocks.c src/checker/heap_blocks.h \
	src/checker/idle_threads.c src/checker/idle_threads.h \
	src/checker/memory_watch.c src/checker/memory_watch.h \
	src/checker/messages.c src/checker/messages.h \
	src/checker/objects.c src/checker/objects.h \
	src/checker/operation.h \
	src/checker/partitions.c src/checker/partitions.h \
	src/checker/requests.c src/checker/requests.h \
	src/checker/sampling.c src/checker/sampling.h \
	src/checker/sites.c src/checker/sites.h \
	src/checker/static_variables.c src/checker/static_variables.h \
	src/checker/summary.c src/checker/summary.h \
	src/checker/wait_state.c src/checker/wait_state.h \
	src/checker/window_log.c src/checker/window_log.h \
	src/checker/window_memory.c src/checker/window_memory.h \
	src/checker/window_origin.c src/checker/window_origin.h \
	src/checker/window_state.c src/checker/window_state.h \
	src/checker/window_target.c src/checker/window_target.h \
	src/checker/windows.c src/checker/windows.h
