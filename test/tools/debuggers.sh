#!/bin/bash
# A parallel debugger launches and attaches through MPIR, and --gdb puts one rank on the terminal.
#
# uses: hung.c crashing.c
# run: on=shm,tcp sanitize=no limit=120
. "$TEST_ROOT/test/tools/support/jobs.sh"
need_command gdb
unset DEBUGINFOD_URLS
export HOME=$PWD

table=(-ex 'print MPIR_debug_state' -ex 'print MPIR_proctable_size' -ex 'print MPIR_proctable[0]'
    -ex 'print MPIR_proctable[1]')
last_host=$(hostname)
[ "$TEST_PLACE" != tcp ] || last_host=node2

# check_table PROGRAM: each rank's script has left its program's process id in a file.
check_table() {
    check_output '^.1 = 1$' '^.2 = 2$' "^.3 = .*executable_name = .*/$1\", pid = $(<pid.0)}" \
        "^.4 = .host_name = .*\"$last_host\", .*pid = $(<pid.1)}"
}

cat >wrapper <<'END'
#!/bin/sh
"$@" &
echo $! >pid.$PMI_RANK
wait $!
END
chmod +x wrapper

# The ranks wait in MPI_Init, however long mpirun is stopped.
pause=0
! is_full || { pause=4 && export VERBATIM_LAUNCH_TIMEOUT=2s; }
check_job 0 gdb -batch -ex starti -ex 'set var MPIR_being_debugged = 1' -ex 'break MPIR_Breakpoint' \
    -ex continue "${table[@]}" -ex "shell sleep $pause; gdb -batch -ex backtrace -p \$(cat pid.1)" \
    -ex continue --args mpirun -n 2 ./wrapper crashing never
check_table crashing
check_output '^#[0-9]+ .*MPI_Init' 'exited normally'
unset VERBATIM_LAUNCH_TIMEOUT

start_job mpirun -n 2 ./wrapper hung ring
wait_until 30 has_printed ready 2
check_ok gdb -batch "${table[@]}" -p "$job"
check_table hung
kill "$job"
finish_job 143

# Commands from a pipe.
check_status 1 mpirun -n 2 --gdb 1 crashing store 'a b;' <<<$'run\nbacktrace\ninfo proc cmdline\nquit'
check_output 'received signal SIGSEGV' '#[0-9] .* fail_in ' 'store a b;' 'rank 1 .* without calling MPI_Finalize'

check_fails mpirun -n 2 --gdb 1 crashing error <<<$'run\nbacktrace\nquit'
check_output 'dest is 99' 'received signal SIGTRAP' '#[0-9]+ .* fail_in '

# On a terminal, Ctrl-C stops that rank's program and not the job, and the modes come back.
mkfifo keys
exec 9<>keys
start_job env TERM=dumb sh -c "exec script -qec 'stty -g >before; mpirun -n 2 --gdb 1 hung late; stty -g >after' /dev/null <keys"
wait_until 30 has_printed '\(gdb\) '
echo run >&9
wait_until 30 has_printed '^ready' 2
printf '\003' >&9
wait_until 30 has_printed 'received signal SIGINT'
printf 'print rankk\177 + 41\n' >&9
wait_until 30 has_printed '= 42'
printf 'kill\ny\nquit\n' >&9
finish_job 0
check_equal "$(<after)" "$(<before)"

[ "$TEST_PLACE" = shm ] || exit 0
check_status 2 mpirun -n 2 --gdb 2 hung ring
check_output '--gdb names rank 2, but the job has only 2'
check_status 2 mpirun -gdb -n 2 hung ring
check_output '-gdb .*a rank'
check_status 127 mpirun -n 2 --gdb 0 -x PATH=/nowhere "$(command -v hung)" ring
check_output 'cannot start rank 0 .*cannot run gdb'
