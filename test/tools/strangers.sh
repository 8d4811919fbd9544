#!/bin/bash
# No other user's process becomes a rank, even one that knows all of the rank's variables.
#
# uses: scenario.c
# run: on=shm sanitize=no
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"

stranger=(setpriv --reuid 65534 --regid 65534 --clear-groups)
"${stranger[@]}" /usr/bin/python3 -c '' || skip "only root can run a process as another user"

# This makes the library's request, but has none of its scruples.
cat >ask.py <<'END'
import os, socket, struct, sys
name, job, rank = os.environ["PMI_VERBATIM_AGENT"].split()[:3]
agent = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
agent.connect((b"\0verbatim-agent-%016x" % int(name, 16)).ljust(108, b"\0"))
control, requests = socket.socketpair(), socket.socketpair()
try:
    message = struct.pack("<4q", 24, int(sys.argv[1]), int(job), int(rank))
    socket.send_fds(agent, [message], [control[1].fileno(), requests[1].fileno()])
except OSError:
    pass
requests[1].close()
print("answered" if requests[0].recv(1) else "ignored")
END
join=$(sed -n '/^enum vb_mpirun_kind/,/VB_MPIRUN_JOIN,  /p' "$TEST_ROOT/src/boot/mpirun.h" | grep -c '^    VB_')
check_ok mpirun -n 1 /usr/bin/python3 -c "$(<ask.py)" "$join"
check_equal "$output" answered
check_ok mpirun -n 1 sh -c '"$@" && scenario ring' sh "${stranger[@]}" /usr/bin/python3 -c "$(<ask.py)" "$join"
check_output '^ignored$' '^rank 0 of 1,'

# The program itself says why. This capability only lets it read the build tree.
check_fails mpirun -n 1 bash -c 'exec {MPIRUN_LINE_FD}>&- "$@"' sh "${stranger[@]}" \
    --inh-caps +dac_read_search --ambient-caps +dac_read_search scenario ring
check_output "mpirun is another user's"
