#!/bin/bash
# --bind-to, --map-by, lists of cores and rankfiles, on a described machine and on this one.
#
# run: on=host
. "$TEST_ROOT/test/support/check.sh"

check_bound() {
    check_ok env HWLOC_SYNTHETIC='package:2 numa:1 l3:2 core:2 pu:2' mpirun --report-bindings "${@:2}" true
    check_equal "$(sort -nk3 <<<"$output" | awk '{print $NF}' | paste -sd ' ')" "$1"
}
check_bound 'bound' -n 1
check_bound '0-7 8-15' -n 2
check_bound '0-3 4-7 8-11 12-15' -n 4
check_bound '0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15'
check_bound 'bound bound' -n 2 --bind-to none
check_bound '0-1 2-3 4-5' -n 3 --bind-to core
check_bound '0 1 2' -n 3 --bind-to hwthread
check_bound '0-7 8-15 0-7' -n 3 --bind-to socket
check_bound '0-7 8-15' -n 2 --map-by numa
check_bound '0-1 8-9 2-3' -n 3 --map-by socket --bind-to core
check_bound '0-7 0-7 0-7 0-7 8-15' -n 5 --map-by core --bind-to socket
check_bound '0-3 4-7' -n 2 --map-by slot:PE=2
check_bound '0-3 4-7' -n 2 --map-by core:PE=2
check_bound '0-5 6-11' -n 2 -bind-to core:3
check_bound '0-3 4-7 8-11 12-15' --map-by ppr:2:socket:PE=2
check_bound '0-1 4-5 8-9 12-13' --map-by ppr:1:l3cache --bind-to core
check_bound '0-1 2-3 8-9 10-11' -n 4 --map-by socket --bind-to core --rank-by core
check_bound '0-1 8-9 2-3 10-11' --map-by ppr:2:socket --bind-to core --rank-by socket
check_bound '0-7 0-7 8-15' -n 3 --map-by slot:PE=2 --bind-to socket
check_bound '0-2 3-5' -n 2 --use-hwthread-cpus --map-by slot:PE=3
check_bound '0-2 3-5' -n 2 --map-by slot:HWTCPUS:PE=3
check_bound '0-7 8-15 0-7' -n 3 --map-by slot:PE=4 --bind-to core:overload-allowed
check_bound '0-1 2-3' -n 2 -binding core
check_bound '0-1 8-9' -n 2 --mca rmaps_base_mapping_policy socket --mca hwloc_base_binding_policy core
OMPI_MCA_hwloc_base_binding_policy=none check_bound 'bound bound' -n 2
PRTE_MCA_rmaps_default_mapping_policy=numa check_bound '0-1 2-3' -n 2 --map-by core
OMPI_MCA_rmaps_base_mapping_policy=socket:PE=2 check_bound '0-3 8-11' -N 2 --map-by :OVERSUBSCRIBE
check_bound '0-3 8-11' --npersocket 1 --map-by slot:PE=2
check_bound '0-7 8-15 0-7' -n 3 --map-by slot:PE=4:overload-allowed --bind-to core
check_bound 'bound bound' -n 2 --bind-to l2cache:if-supported --mca mpi_paffinity_alone 0
printf '# site\r\nrmaps_base_mapping_policy = socket\r\n-x A=b --mca hwloc_base_binding_policy core\r\n' >tuning
check_bound '0-1 8-9' -n 2 --tune tuning

# Lists of cores: Open MPI's count cores, and Hydra's are the kernel's numbers.
check_bound '2-3' -n 1 --cpu-set 1
check_bound '2-3,6-7' -n 1 --cpu-list 1,3 --bind-to none
check_bound '2-3 6-7' --cpu-list 3,1 --bind-to core
check_bound '2-5 8-11' -n 2 --cpu-list 1-2,1:0-1
check_bound '6-7 2-3' --cpu-list 3,1 --bind-to cpu-list:ordered
check_bound '6-7 2-3' --map-by pe-list=3,1:ordered
check_bound '3 1' --map-by pe-list=3,1:ordered:hwtcpus
check_bound '5 0,2 8-11 5' -n 4 -bind-to user:5,0+2,8-11
echo 'localhost:2 binding=user:3,1' >hostfile
check_bound '3 1' -f hostfile
printf '\xef\xbb\xbf# by hand\r\n\r\nRank 1 = LOCALHOST  Slot = 1:0-1 # two\r\n\trank 0=+n0 slot=1, 3\r\nrank 2=localhost slot=0:*' >ranks
check_bound '2-3,6-7 8-11 0-7' --rankfile ranks
check_bound '2-3,6-7 8-11' -n 2 --map-by rankfile:file=ranks
check_bound '1,3 8-9 0-7' -rf ranks --use-hwthread-cpus

# Each program keeps its own, and one that has none shares out what is left.
check_bound '0-3 4-5 6-7' -n 1 --map-by slot:PE=2 true : -n 2 --map-by core
check_bound '0-3 4-7 8-11' -n 1 --map-by slot:PE=2 true : -n 2
check_bound '8-11 12-15 0-7' -n 2 true : -n 1 --bind-to socket
check_bound '0 2 3' -n 1 -bind-to user:0 true : -n 2 -bind-to user:2,3

refused() {
    check_status 2 env HWLOC_SYNTHETIC='package:2 core:2 pu:2' mpirun "${@:2}" touch started
    check_output "^mpirun: .*$1"
    check test ! -e started
}
refused 'has no l2cache' -n 2 --bind-to l2cache
refused 'no host has room for rank 2.* 2 cores.* may use 4' -n 3 --map-by slot:PE=2
refused 'no host has room for rank 2' -n 3 --oversubscribe -bind-to core:2
refused '3 cores within one socket' -n 1 --map-by socket:PE=3
refused 'cannot place rank 1 ' --map-by ppr:2:socket:PE=2
refused 'gives it only 2' -n 3 --map-by ppr:1:socket
refused '4 slots are taken' -n 5 --map-by :NOOVERSUBSCRIBE
refused '--cpu-list: there is no core 4' --cpu-list 2-4
refused 'processor 8 is not among' -bind-to user:8
refused 'each of the 2 cores' -n 3 --map-by pe-list=0,1:ordered
refused 'not a list of cores' --cpu-list 3-1
refused 'not a list of processors' -bind-to user:
refused 'needs "--map-by socket"' -n 2 --rank-by socket
refused '--rank-by needs slot' --rank-by board
refused '-binding needs none' -binding 'pin=1;cell=core'
refused '--mca rmaps is not supported' --mca rmaps mindist
refused '--mca rmaps_rank_file_physical is not supported' --mca rmaps_rank_file_physical 1
refused 'either a rankfile or' --rankfile ranks --map-by socket
refused 'both by socket and by numa' --npersocket 1 --map-by numa
refused 'either ranks per host or' -ppn 4 --npersocket 1
refused 'rank 3.*ranks has no line for it' -n 4 --rankfile ranks
refused_rankfile() {
    printf '%s\n' 'rank 0=localhost slot=0' '' "$2" >bad
    refused "bad, line 3: $1" --rankfile bad
}
refused_rankfile 'rank 0 is placed already, at bad, line 1' 'rank 0=localhost slot=1'
refused_rankfile 'write one rank a line' 'rank 1=localhost'
refused_rankfile 'write one rank a line' 'rnak 1=localhost slot=1'
refused_rankfile '"one" is not a list' 'rank 1=localhost slot=one'
refused_rankfile 'there is no socket 2' 'rank 1=localhost slot=2:0'
refused_rankfile 'there is no core 2.* of that socket' 'rank 1=localhost slot=1:2'
refused_rankfile 'there is no host [+]n1' 'rank 1=+n1 slot=0'
refused_rankfile '.* is not a host name' 'rank 1=-oProxyCommand slot=0'

check_ok env I_MPI_PIN_DOMAIN=omp mpirun -n 1 -genv I_MPI_PIN off true
check_output 'I_MPI_PIN_DOMAIN has no effect' 'I_MPI_PIN has no effect'

# A hybrid processor: 6 cores of two threads, and 8 of one.
need_command lstopo-no-graphics
lstopo-no-graphics --input 'package:1 core:14 pu:2' --restrict 0x5555fff --of xml >hybrid.xml
check_ok env HWLOC_XMLFILE=hybrid.xml mpirun --report-bindings true
check_equal "$(sort -nk3 <<<"$output" | awk '{print $NF}' | paste -sd ' ')" \
    '0-1 2-3 4-5 6-7 8-9 10-11 12 14 16 18 20 22 24 26'

allowed() {
    "$@" sed -n 's/Cpus_allowed_list:\t//p' /proc/self/status | sort -n | paste -sd ' '
}
[ "$(allowed taskset -c 0,1)" = 0-1 ] || skip "processors 0 and 1 are not both available"
check_equal "$(allowed taskset -c 0,1 mpirun -n 2)" '0 1'
check_equal "$(allowed taskset -c 0,1 mpirun -n 3)" '0-1 0-1 0-1'
check_equal "$(allowed taskset -c 1 mpirun -n 2 --bind-to hwthread)" '1 1'
check_equal "$(allowed taskset -c 0,1 mpirun -n 1 -bind-to user:1)" 1
check_equal "$(allowed taskset -c 0,1 mpirun -n 1 --use-hwthread-cpus --cpu-list 1)" 1
echo 'rank 0=localhost slot=1' >ranks
check_equal "$(allowed taskset -c 0,1 mpirun --use-hwthread-cpus --rankfile ranks)" 1
