#!/bin/bash
# Agents start agents, and the tree carries all that a direct connection does. Each starts at most
# two: mpirun a and e; a starts b and d; b starts c; and e starts f and g.
#
# uses: scenario.c
# run: on=ib device=mlx5 args=traffic
# run: on=ib device=mlx5 args=losses
# run: on=tcp hosts=4 args=namespaces
# run: on=ib device=mlx5 args=silence only=full
# run: on=ib device=mlx5 args=large only=full sanitize=no limit=600
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"
export VERBATIM_LAUNCH_FANOUT=2
tree=(--host 'a,b,c,d,e,f,g')
if [ "$TEST_PLACE" != tcp ]; then
    use_fake_ssh
    unset VERBATIM_TRANSPORT
fi

# check_logins "FROM TO"...: since the last call.
check_logins() {
    check_equal "$(sort logins)" "$(printf '%s\n' "$@" | sort)"
    rm logins
}

count_stopped() {
    [ "$(job_processes | xargs -I{} cat /proc/{}/stat | grep -c '(bash) T')" = "$1" ]
}

shows_cycle() {
    kill -QUIT "$job"
    has_printed 'wait cycle: rank 0 .* waits for rank 6, which waits for rank 0'
}

have_all_started() {
    [ -e started ] && [ "$(wc -l <started)" = 7 ]
}

check_traffic() {
    check_job 0 mpirun "${tree[@]}" -ppn 2 scenario ring
    check_output '^rank '{0..13}' of 14, .* 2 on its host'
    check_logins '. a' '. e' 'a b' 'a d' 'b c' 'e f' 'e g'

    # Hosts that a spawn adds go beneath those that there are.
    check_job 0 mpirun --host a,b scenario spawn 3 b,c,d
    check_output '^child '{0..2}' of 3 has 2 parents'
    check_logins '. a' '. b' 'a c' 'a d'

    head -c 3000000 /dev/urandom >bytes
    mpirun "${tree[@]}" --stdin 2 cat <bytes >copy
    check cmp bytes copy
    check_job 3 mpirun --host a,b,c,d,e scenario exit 3
    check_one_line 'rank 4 on e exited with code 3'
    check_job 1 mpirun --host a,b -n 2 scenario ring : --host c -n 1 true
    check_one_line 'rank 2 on c exited without calling MPI_Init'

    start_idle_job mpirun "${tree[@]}" scenario deadlock
    wait_until 30 shows_cycle
    kill -KILL "$job"
    finish_job 137

    start_job mpirun "${tree[@]}" bash -c 'trap "echo got" USR1; echo ready; while :; do sleep 1 & wait; done'
    wait_until 20 has_printed ready 7
    kill -USR1 "$job"
    wait_until 20 has_printed got 7
    kill -TSTP "$job"
    wait_until 20 count_stopped 7
    kill -CONT "$job"
    wait_until 20 count_stopped 0
    kill "$job"
    finish_job 143

    # A stalled reader holds back the ranks of all hosts.
    mkfifo stalled
    exec 7<>stalled
    start_job sh -c "exec mpirun ${tree[*]} sh -c 'echo >>started; exec yes' >stalled"
    wait_until 20 have_all_started
    sleep 0.3
    for pid in "$job" "$(agent_on a)"; do
        check test "$(awk '/VmData/ {print $2}' "/proc/$pid/status")" -lt 16384 -o -n "${ASAN_OPTIONS-}${TSAN_OPTIONS-}"
    done
    kill -KILL "$job"
    finish_job 137
}

check_losses() {
    start_idle_job mpirun "${tree[@]}" scenario idle
    kill -KILL "$(agent_on b)"
    finish_job 1
    check_output 'rank 1 on b is lost: the connection'

    # An inner host takes those beneath it along, so --with-ft has none unless it is told to.
    start_idle_job mpirun --with-ft "${tree[@]}" scenario idle 0 recv survive
    kill -KILL "$(agent_on e)"
    finish_job 0
    check_output 'e is lost with 1 rank: the connection' 'rank '{0..3}' survives' \
        {f,g}' is lost with 1 rank: mpirun reached its host through e'
    rm logins
    check_job 0 env -u VERBATIM_LAUNCH_FANOUT mpirun --with-ft --host 'n[1-33]' true
    check_equal "$(grep -c '^[.] ' logins)" 33

    check_job 1 mpirun --host a,b,down,d,e,f,g sleep 60
    check_output 'rank 2 on down .*"ssh down .*--version"'
    check_job 1 mpirun --host down,b,c,d,e,f,g sleep 60
    check_one_line 'rank 0 on down .*"ssh down .*--version"'

    # Hosts that cannot log in to each other. No rank starts twice.
    touch inner-down
    check_job 0 mpirun "${tree[@]}" sh -c 'echo $PMI_RANK >>ranks; exec scenario ring'
    check_output '^rank '{0..6}' of 7' 'could not start an agent on .*VERBATIM_LAUNCH_FANOUT=0'
    check_no_output Denied
    check_equal "$(sort ranks | xargs)" '0 1 2 3 4 5 6'
}

check_silence() {
    export VERBATIM_LAUNCH_TIMEOUT=4s
    for host in a c; do
        start_idle_job mpirun "${tree[@]}" scenario idle
        agent=$(agent_on $host)
        kill -STOP "$agent"
        wait_until 30 has_printed "on $host is lost: its host has stopped answering"
        kill -CONT "$agent" 2>/dev/null || true
        finish_job 1
    done

    start_idle_job mpirun "${tree[@]}" scenario idle
    kill -TSTP "$job"
    sleep 7
    kill -CONT "$job"
    sleep 2
    check test -n "$(agent_on c)"
    kill "$job"
    finish_job 143

    # It is suspended before an agent has greeted it.
    printf '#!/bin/sh\n: >called; sleep 1; exec ssh "$@"\n' >slow-ssh
    chmod +x slow-ssh
    start_job mpirun --ssh ./slow-ssh --host a true
    wait_until 20 test -e called
    kill -TSTP "$job"
    sleep 8
    kill -CONT "$job"
    finish_job 0

    touch inner-mute
    check_job 0 mpirun "${tree[@]}" scenario ring
    check_output '^rank '{0..6}' of 7' 'could not start an agent'
}

# Sets `descriptors`, `reads` and `writes` to mpirun's, once a job on so many hosts has made a barrier.
measure() {
    start_job mpirun --host "n[1-$1]" scenario idle
    wait_until 500 has_printed ready
    descriptors=$(find "/proc/$job/fd" -mindepth 1 | wc -l)
    read -r reads writes < <(awk '/^sysc[rw]/ { printf "%s ", $2 } END { print "" }' "/proc/$job/io")
    echo "$1 hosts: $descriptors descriptors, $reads reads, $writes writes"
    kill "$job"
    finish_job 143
}

check_large() {
    export VERBATIM_LAUNCH_FANOUT=8 VERBATIM_LAUNCH_TIMEOUT=1000s
    measure 8
    few_descriptors=$descriptors
    measure 300
    check_equal "$descriptors" "$few_descriptors"
    check test "$writes" -lt 150
    rm logins
    check_job 0 env -u VERBATIM_LAUNCH_FANOUT mpirun --host 'n[1-300]' scenario ring
    check_equal "$(grep -c '^rank .* of 300' <<<"$output")" 300
    check_equal "$(wc -l <logins) $(grep -c '^[.] ' logins)" '300 32'
}

check_namespaces() {
    export VERBATIM_LAUNCH_FANOUT=1
    check_job 0 mpirun --host node2,node3,node4 -ppn 2 scenario ring
    check_output '^rank '{0..5}' of 6, .* 2 on its host'
    check_no_output 'could not start an agent'
    check_ok mpirun --host node2,node3,node4 --tag-output hostname
    check_output '^\[0\] node2$' '^\[1\] node3$' '^\[2\] node4$'
}

"check_$1"
