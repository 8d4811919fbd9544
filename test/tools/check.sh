#!/bin/bash
# verbatim-info --check verifies each protocol, in rounds of parallel pairs, and reports in JSON.
#
# run: on=host
# run: on=rails device=strict limit=120 datagrams=no
# run: on=rails device=real only=full limit=120 datagrams=no
# run: on=mixed hosts=4 device=meagre limit=120 datagrams=no
# run: on=ib device=mlx5 deny=userfaultfd memlock=8M limit=120 datagrams=no
. "$TEST_ROOT/test/tools/support/fabric.sh"

case $TEST_PLACE in
host)
    check_status 2 verbatim-info --check
    check_output 'no link to test' 'mpirun --host A,B'
    check_ok env VERBATIM_PRETEND_HOSTS=2 VERBATIM_TRANSPORT=shm,tcp mpirun -n 2 verbatim-info --check
    check_output 'Verbatim, over TCP +[0-9]' 'put +tcp on 1 link' ': PASS$'
    ;;
rails)
    # On one host, two ranks stand in for hosts, whatever the transport would have been.
    odd=$'a "quoted" \\ caf\xc3\xa9 \xff\ttab'
    VERBATIM_TRANSPORT=auto VERBATIM_NAME_DIRECTORY=$odd check_fabric -n 3
    check_sound "r['one_host'] and len(r['links']) == 1 and len(link['rails']) >= 2" \
        "all(rail['latency_us'] and rail['bandwidth_MBps'] for rail in link['rails'])" \
        "link['protocols']['striping'] == 'verified'" \
        "host['build']['version'] and host['kernel'] and host['ports'][1]['firmware']" \
        "{'name': 'VERBATIM_NAME_DIRECTORY', 'origin': 'environment',
          'value': 'a \"quoted\" \\\\ caf\\xe9 \\ufffd\\ttab'} in host['settings']"
    ;;
mixed)
    # The last host has no device, so its links are TCP's.
    STRICT_DEVICES=1,0@2 SYSFS_PATH=/nowhere check_fabric -n 3
    check_report "[l['tcp'] for l in r['links']] == [False, True, True]" \
        "all(l['bandwidth_MBps'] and not l['rails'] and set(l['protocols'].values()) == {'tcp'}
            for l in r['links'][1:])" "rules - {'behind_others', 'suspect_host'} == {'fewer_rails'}"
    VERBATIM_IB_MAX_CONNECTIONS=0 check_fabric -n 2
    check_report "link['protocols']['atomics'] == 'absent'" "link['protocols']['put'] == 'verified'"
    check_fabric -n 6
    # No more rounds than hosts, and no host has two links in one.
    check_sound "len(r['hosts']) == 4 and len({tuple(l['hosts']) for l in r['links']}) == 6" \
        "all(0 <= l['round'] < 4 for l in r['links'])" \
        "len({(l['round'], h) for l in r['links'] for h in l['hosts']}) == 12"
    ;;
ib)
    # As in a container: the links work, with a warning.
    check_status 3 mpirun -n 2 verbatim-info --check
    check_output '^WARN .*locked-memory limit is 8 MiB' 'ulimit -l unlimited' ': WARN$' \
        'rendezvous +verified' 'registration-cache +absent on 1 link: a host cannot watch'
    ;;
esac
