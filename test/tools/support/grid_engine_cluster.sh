# shellcheck shell=bash
# Starts a Grid Engine in the current folder, on the hosts of scripts/netns, whose end is its end.
# The queue a.q has one slot on each host, and b.q one on node2. The parallel environment "tight"
# lets the scheduler start tasks, "launcher" also gives the script a slot of its own, and "loose" does neither.

[ "$TEST_PLACE" = tcp ] || fail 'this needs the namespaces of scripts/netns'
unpacked=${XDG_CACHE_HOME:-$HOME/.cache}/verbatim/gridengine
programs=/usr/lib/gridengine shared=/usr/share/gridengine
[ -d "$unpacked" ] || skip 'Grid Engine is missing. "scripts/setup full" unpacks it'
[ "$(</proc/self/setgroups)" = allow ] || skip "Grid Engine's daemons need the real root"
# Debian's build has these paths in it. Only the test's own namespace sees the mount.
mount -n -t overlay overlay -o "lowerdir=$unpacked/usr:/usr" /usr || skip 'no overlay can be mounted'
! ldd $programs/sge_qmaster | grep 'not found' || skip 'Grid Engine lacks that library'

export SGE_ROOT=$PWD/sge SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445
mkdir -p sge/{bin,lib,utilbin,default/common,qmaster,execd,tmp}
ln -s "$shared/util" sge
architecture=$("$shared/util/arch")
for folder in bin lib utilbin; do
    ln -s "$programs" "sge/$folder/$architecture"
done

# configure OPTION TEMPLATE NAME=VALUE...: gives qconf the template with these changes.
configure() {
    local change
    cp "$2" object
    for change in "${@:3}"; do
        sed -i "s|^${change%%=*}[[:space:]].*|${change%%=*} ${change#*=}|" object
    done
    [ "$1" = - ] || check_ok qconf "$1" object
}

echo node1 >sge/default/common/act_qmaster
configure - "$shared/default-bootstrap" admin_user=none spooling_method=classic spooling_lib=libspoolc \
    "spooling_params=$SGE_ROOT/default/common;$SGE_ROOT/qmaster" "binary_path=$SGE_ROOT/bin" \
    "qmaster_spool_dir=$SGE_ROOT/qmaster"
mv object sge/default/common/bootstrap
configure - "$shared/default-configuration" "execd_spool_dir=$SGE_ROOT/execd" mailer=/bin/true min_uid=0 \
    min_gid=0 login_shells=none load_report_time=1
check_ok $programs/spoolinit classic libspoolc "$SGE_ROOT/default/common;$SGE_ROOT/qmaster" init
check_ok $programs/spooldefaults configuration "$PWD/object"
check_ok $programs/spooldefaults complexes "$shared/util/resources/centry"
check_ok $programs/spooldefaults usersets "$shared/util/resources/usersets"
check_ok $programs/spooldefaults managers root

# The daemons' environment would become the jobs'.
start_daemon() {
    on-host "$1" env -i "PATH=/usr/bin:/bin" "SGE_ROOT=$SGE_ROOT" SGE_ND=1 \
        SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445 "$programs/$2" >>daemons.log 2>&1 &
}

does_master_answer() {
    qconf -sh &>/dev/null
}

are_hosts_up() {
    [ "$(qselect -qs u 2>/dev/null)" = '' ]
}

start_daemon node1 sge_qmaster
wait_until 30 does_master_answer
check_ok qconf -ah "$(sed 1d /run/nodes | paste -sd,)"
check_ok qconf -as node1
folders=$SGE_ROOT/tmp
while read -r host; do
    mkdir "sge/tmp/$host"
    folders+=",[$host=$SGE_ROOT/tmp/$host]"
    start_daemon "$host" sge_execd
done </run/nodes

qconf -ssconf >template
configure -Msconf template schedule_interval=0:0:1 job_load_adjustments=NONE queue_sort_method=seqno
configure -Ap "$shared/util/resources/pe/mpi" pe_name=tight
configure -Ap "$shared/util/resources/pe/mpi" pe_name=launcher job_is_first_task=FALSE
configure -Ap "$shared/util/resources/pe/mpi" pe_name=loose control_slaves=FALSE
qconf -sq >template
queue=(slots=1 'pe_list=tight launcher loose' load_thresholds=NONE "tmpdir=$folders" shell=/bin/sh)
configure -Aq template qname=a.q "hostlist=$(xargs </run/nodes)" 'seq_no=1,[node1=0]' "${queue[@]}"
configure -Aq template qname=b.q hostlist=node2 seq_no=2 "${queue[@]}"
wait_until 60 are_hosts_up
