#!/bin/bash
# Which host each rank gets, among real hosts: limits, programs that differ, files, and names.
#
# uses: scenario.c
# run: on=tcp hosts=3
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"
unset PBS_NODEFILE

cat >where <<'END'
#!/bin/sh
echo "$PMI_RANK $(hostname | tr -d a-z)$1"
END
chmod +x where
placed() {
    check_ok mpirun "${@:2}"
    check_equal "$(sort -n <<<"$output" | cut -d' ' -f2- | paste -sd ' ')" "$1"
}
refused() {
    check_status 2 mpirun "${@:2}"
    check_one_line "^mpirun: .*$1"
}

# A line for each core, as PBS writes it.
cores=$(mpirun true : -n 1 sh -c 'echo $((PMI_SIZE - 1))')
for host in node2 node3; do yes $host | head -"$cores" || true; done >nodes
placed '2 3' --hostfile nodes -n 2 --map-by "slot:PE=$cores" ./where
placed '2 3' --hostfile nodes --map-by "slot:PE=$cores" ./where
refused 'no host has room for rank 2' --hostfile nodes -n 3 --map-by "node:PE=$cores" ./where
check_status 1 mpirun --host node2,absent --bind-to core ./where
check_output 'cannot place ranks on absent: no agent came up'
check_no_output '^0 '
placed 2 --host node2:1,absent -n 1 --bind-to core ./where
VERBATIM_LAUNCH_FANOUT=1 placed '2 3' --host node2,node3 --map-by "ppr:1:node:PE=$cores" ./where

printf '%s\n' 'node1 slots=2 max_slots=2' 'node2 slots=2 max_slots=5' >limits
placed '1 1 2 2 2 2' --hostfile limits --oversubscribe -n 6 ./where
refused 'its max_slots is 5' --hostfile limits --oversubscribe -n 8 ./where
refused 'rank 2 on node1: its max_slots is 2' --hostfile limits -ppn 3 ./where
refused 'its max_slots is 2' --hostfile limits -n 2 ./where : --host node1 ./where
placed 3 --mca orte_default_hostfile limits --host node3 ./where
placed '1 1 2 2' --default-hostfile limits ./where
check_ok mpirun --hostfile limits -n 4 scenario spawn 3
check_fails mpirun --hostfile limits -n 4 scenario spawn 4
check_output 'MPI_Comm_spawn.*max_slots'

three=(--host 'node1:2,node2:2,node3:2')
placed '1a 2a 1b 1b 2b 2b' --host node1,node2 -ppn 1 -n 2 ./where a : -ppn 2 -n 4 ./where b
placed '1a 1b 2b 2b' "${three[@]}" -ppn 2 -n 1 ./where a : -n 3 ./where b
placed '1a 1a 2b 3b' "${three[@]}" -N 2 -n 2 ./where a : -N 1 -n 2 ./where b
placed '1a 2a 1b 2b 3b' "${three[@]}" --map-by node -n 2 ./where a : --map-by slot -n 3 ./where b
placed '1 2 3 1 2 3' "${three[@]}" --rank-by node ./where
placed '1 1 2 3' "${three[@]}" -n 4 --map-by node --rank-by slot ./where
placed '2 2 3' "${three[@]}" -n 3 --nolocal ./where
placed '1 2 3 1' "${three[@]}" -ppn 1 -n 4 ./where
refused 'gives it only 1' "${three[@]}" --npernode 1 -n 4 ./where

printf 'node2\r\n\r\nNODE1 # first\r\nnode2\r\nnode3' >sequence
placed '2 1 2 3' --hostfile sequence --map-by seq ./where
placed '2a 1b 2b' --map-by seq:file=sequence -n 1 ./where a : -n 2 ./where b
placed '2 1' --hostfile sequence --mca rmaps seq -n 2 ./where
refused 'either --map-by seq:file= or other hosts' --map-by seq:file=sequence --hostfile limits ./where
refused 'rank 4.* has only 4' --hostfile sequence --map-by seq -n 5 ./where
printf '%s\n' 'rank 1=node1 slot=0' 'rank 0=node3 slot=0' 'rank 2=node3 slot=0' >ranks
placed '3a 1b 3b' --rankfile ranks -n 1 ./where a : ./where b
refused 'rank 0 on node3: ranks, line 2: it is not among' --host node1,node2 --rankfile ranks ./where
PBS_NODEFILE=sequence refused '-rmk asks to ignore the allocation' -rmk user ./where

# Nothing in a file of programs is expanded.
printf '%s\r\n' $'\xef\xbb\xbf# coupled' '' '-H node3 -np 1 -x A=1 ./where " $A *" # one' \
    $'\t-np 2 \\' "  sh -c './where \"#\$A\"'" >programs
placed '3 $A * 1# 1#' "${three[@]}" --app programs
placed '3 $A * 1# 1#' --app programs
printf '%s\n' '-hosts node2,node3 -ppn 1 -n 1 ./where a :' '-n 2 ./where b' >programs
placed '2a 3b 2b' -configfile programs
printf '%s\n' '-genv A x -hosts node2' '-n 1 sh -c "./where $A"' >programs
placed 2x -configfile programs
refused 'name none here' --app programs ./where
for mistake in '-n two ./where:needs a whole number' '-n 1 "./where:quote is not closed' \
    '-n 1:no program' '--frob ./where:not an option' '--app programs:must be given once'; do
    printf '%s\n' '-n 1 ./where' '#' "${mistake%:*}" >programs
    refused "programs, line 3: .*${mistake#*:}" --app programs
done
echo '# none' >programs
refused 'programs names no program' --app programs

# Names that differ in any part are different hosts, unless they lead to this one.
use_fake_ssh
printf '%s\n' '192.0.2.1 node1.here.example' '192.0.2.2 node1.rack2.example' >names
under_name() {
    check_ok unshare -um sh -c 'mount --bind names /etc/hosts && hostname "$0" && exec "$@"' "$1" \
        mpirun --host "$2" sh -c 'echo $PMI_RANK ${FAKE_HOST-.}'
    check_equal "$(sort -n <<<"$output" | cut -d' ' -f2 | paste -sd ' ')" "$3"
}
under_name node1 node1.here.example,node1.rack2.example,node1.rack3,node10 \
    '. node1.rack2.example node1.rack3 node10'
under_name node1.a.example NODE1,node1.b.example,node1.a '. node1.b.example node1.a'
