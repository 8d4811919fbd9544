#!/bin/bash
# mpirun's command line: programs, arguments, variables, other launchers' flags and mistakes.
#
# uses: scenario.c
# run: on=host
# shellcheck disable=SC2016
. "$TEST_ROOT/test/tools/support/jobs.sh"

check_sorted() {
    check_ok "${@:2}"
    check_equal "$(sort <<<"$output" | paste -sd ' ')" "$1"
}

check_sorted '0/2 1/2' mpiexec -np 2 sh -c 'echo $PMI_RANK/$PMI_SIZE'
check_sorted '0/2 1/2' mpirun --n=2 -- sh -c 'echo $MPI_LOCALRANKID/$MPI_LOCALNRANKS'
check_sorted '0/2,0/2,0 1/2,1/2,1' mpirun -n 2 sh -c 'echo $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE,\
$OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE,$OMPI_COMM_WORLD_NODE_RANK'
check_sorted 'a0 b1 b2' mpirun -n 1 sh -c 'echo a$PMI_RANK' : -n 2 sh -c 'echo b$PMI_RANK'
check_ok mpirun -n 1 printf '[%s]' '' -n 'a  b' '"$c'
check_equal "$output" '[][-n][a  b]["$c]'
check_ok env HWLOC_SYNTHETIC='core:3 pu:2' mpirun echo one
check_equal "$(wc -l <<<"$output")" 3

show='echo $PMI_RANK$A$B$C$D$E'
check_sorted '0abcd 1abce' env C=c mpirun -x A=a -genv B b -x C -env D d -n 1 sh -c "$show" : \
    -x E=e -n 1 sh -c "$show"
check_sorted 0a=1b mpirun -genv A=a=1 -env B=b -n 1 sh -c "$show"
check_sorted "1 $PWD/t.json" mpirun --stats --trace t.json -n 1 sh -c 'echo $VERBATIM_STATS $VERBATIM_TRACE'
check_sorted '' env PMIX_NAMESPACE=outer PMI_JOBID=1 mpirun -n 1 sh -c 'echo $PMIX_NAMESPACE$PMI_JOBID'

mkdir folder
printf '#!/bin/sh\necho "$PWD"\n' >folder/where
chmod +x folder/where
check_sorted "$PWD/folder" mpirun -n 1 --wdir folder where
check_sorted "$PWD/folder $PWD/folder" mpirun -gwdir folder -n 1 where : -n 1 where
check_sorted "$PWD" mpirun -n 1 --path "/absent:$PWD/folder" where

# A rank gets its parent's limits, signal mask and descriptors, and just two of ours.
check_sorted 64 sh -c 'ulimit -Sn 64; exec mpirun -n 40 sh -c "ulimit -n" | uniq'
check_sorted "$(grep SigBlk /proc/self/status)" mpirun -n 1 grep SigBlk /proc/self/status
check_sorted passed mpirun -n 1 sh -c 'cat <&3' 3<<<passed
check_ok mpirun -n 2 sh -c 'exec 3>&1 4>&1 9>&1; exec scenario ring'
check_ok mpirun -n 2 sh -c 'ls /proc/$$/fd'
check_equal "$(wc -l <<<"$output")" $((2 * (2 + $(sh -c 'ls /proc/$$/fd' | wc -l))))

check_sorted ok mpirun --allow-run-as-root --oversubscribe --mca btl '^openib' -mca pml ucx \
    --use-hwthread-cpus --map-by :OVERSUBSCRIBE --bind-to core:overload-allowed --prefix /usr \
    -genvall -iface ib0 -bootstrap ssh -perhost 1 --with-ft ulfm -q -np 1 echo ok

# translated TRANSPORT/INTERFACES/PORTS [VARIABLE=VALUE...] mpirun FLAG...
translated() {
    check_sorted "$1" env "${@:2}" -n 1 sh -c \
        'echo $VERBATIM_TRANSPORT/$VERBATIM_TCP_INTERFACES/$VERBATIM_TCP_PORTS'
}
translated /eth1/ mpirun -iface eth1
translated /eth1/ HYDRA_IFACE=eth1 mpirun
translated /eth1,10.1.0.0/16/ mpirun --mca btl_tcp_if_include eth1,10.1.0.0/16
translated /^lo,^docker0/ OMPI_MCA_btl_tcp_if_exclude=lo,docker0 mpirun
translated /^lo/ HYDRA_IFACE=eth1 mpirun -x OMPI_MCA_btl_tcp_if_exclude=lo
translated /eth2/ HYDRA_IFACE=eth1 VERBATIM_TCP_INTERFACES=eth2 mpirun
translated /eth1/ VERBATIM_TCP_INTERFACES=eth2 mpirun --iface=eth1
translated /eth2/ mpirun -x VERBATIM_TCP_INTERFACES=eth2 -iface eth1
translated //50000-50099 mpirun --mca btl_tcp_port_min_v4 50000 --mca btl_tcp_port_range_v4 100
translated //60000-65535 OMPI_MCA_btl_tcp_port_min_v4=60000 mpirun
translated //50000-50100 MPIEXEC_PORT_RANGE=50000:50100 mpirun
translated //50000-50100 mpirun -genv MPIR_CVAR_CH3_PORT_RANGE 50000:50100
translated // MPIR_CVAR_CH3_PORT_RANGE=0:0 mpirun
translated tcp// mpirun --mca btl tcp,self
translated shm,tcp// OMPI_MCA_btl=self,vader,tcp mpirun
translated shm,tcp// mpirun -mca pml ob1 -mca btl ^openib
translated tcp// mpirun -mca pml ^ucx -mca btl ^openib,vader
# None of these asks Open MPI for TCP.
for flags in 'btl ^openib' 'btl self,vader' 'btl openib,tcp,self' 'btl self,tcp --mca pml ucx' \
    'pml ob1' 'btl ^tcp,openib --mca pml ob1'; do
    # shellcheck disable=SC2086
    translated // mpirun --mca $flags
done

check_ok mpirun --version
check_output '^mpirun \(Verbatim\) [0-9]'
check_ok mpirun --help
check_output '^Usage' --hostfile

# The manual's table has the options of --help, from which the man page is made, and no others.
in_help=$(sed -n 's/^  \(-[^ ]*\).*/\1/p' <<<"$output" | sort)
in_manual=$(sed -n '/^## Options/,/^## Hosts/s/^| \([^|]*\)|.*/\1/p' "$TEST_ROOT/docs/mpirun.md" |
    grep -o '`-[^ `]*' | cut -c2- | sort -u)
check_equal "$in_manual" "$in_help"
# And mpirun knows each flag that the manual gives as another launcher's.
flags=$(sed -n '/^## Flags/,/^## TCP/p' "$TEST_ROOT/docs/migrating.md" | grep '^|' | grep -o '`-[^ `]*' | cut -c2-)
for flag in $flags; do
    run mpirun "$flag"
    check_no_output 'is not an option'
done

refused() {
    check_status "$1" mpirun "${@:3}"
    check_one_line "^mpirun: .*$2"
}
refused 2 'no program'
refused 2 'no program' -n 1 true :
refused 2 '--frob is not an option' --frob true
refused 2 'needs a value' -n
refused 2 'needs two values' -genv A
refused 2 'takes no such value' --stats=0 true
for count in 0 -1 2x 1.5 '' 99999999999999999999; do
    refused 2 'whole number' -n "$count" true
done
refused 2 'at most' -n 16777216 true : -n 1 true
refused 2 'number of seconds' --timeout soon true
refused 2 'none, hwthread' --bind-to chair true
refused 2 'slot, node' --map-by ppr:2 true
refused 2 'PE=N' --map-by core:sideways true
refused 2 'mpich, openmpi or standard' --abi lam true
refused 2 'port_min_v4 is "low", but must be a number' --mca btl_tcp_port_min_v4 low true
refused 2 'LOW:HIGH' -genv MPIEXEC_PORT_RANGE 50000 true
refused 2 'only 2' --stdin 2 -n 2 true
refused 2 'a list such as' --stdin 0,x true
refused 2 'at each percent sign' -outfile-pattern 'out.%x' true
refused 2 'dir=DIR' --output xml true
refused 2 'cannot read absent' --hostfile absent true
refused 2 'not a host name' --host -oProxyCommand=x true
refused 127 'no program "absent"' -n 3 absent
refused 126 'Permission denied' -n 3 ./folder
printf '#!/bin/sh\r\n' >crlf
refused 126 'Permission denied' -n 3 crlf
chmod +x crlf
refused 127 'ends in CRLF' -n 3 crlf
refused 2 'not both' --host a --hostfile crlf true
refused 1 'cannot enter' -n 3 --wdir absent true
check_status 1 sh -c 'ulimit -n 32; exec mpirun -n 20 sleep 60'
check_one_line 'ulimit -Hn'
check_status 2 env VERBATIM_LAUNCH_TIMEOUT=never mpirun true
