#!/bin/bash
# A missing dependency stops configure, which names the package. So does an old rdma-core, with the
# release needed.
#
# run: on=host sanitize=no limit=180
. "$TEST_ROOT/test/support/check.sh"

cases=(hwloc.h:libhwloc-dev)
if is_full; then
    cases+=(infiniband/verbs.h:libibverbs-dev rdma/rdma_cma.h:librdmacm-dev slurm/pmi2.h:libpmi2-0-dev)
fi
[ ! -e "$TEST_ROOT/config.status" ] || skip "the source tree is configured in place"

for case in "${cases[@]}"; do
    header=hidden/${case%:*}
    mkdir -p "$(dirname "$header")"
    echo '#error not installed' >"$header"
    check_fails "$TEST_ROOT/configure" CPPFLAGS="-I$PWD/hidden"
    check_output "error: .*Install the package ${case#*:} "
    rm "$header"
done

# lacking HEADER NAME...: the header as it would be without these names.
lacking() {
    mkdir -p "old/$(dirname "$1")"
    {
        echo "#include_next <$1>"
        printf '#define %s not_in_this_release\n' "${@:2}"
    } >"old/$1"
}

lacking infiniband/verbs.h ibv_alloc_td ibv_alloc_parent_domain send_ops_flags \
    IBV_ACCESS_RELAXED_ORDERING ibv_query_gid_table ibv_is_fork_initialized
lacking rdma/rdma_cma.h rdma_establish rdma_init_qp_attr
check_fails "$TEST_ROOT/configure" CPPFLAGS="-I$PWD/old"
for lack in ibv_alloc_td:17 ibv_alloc_parent_domain:17 rdma_establish:23 rdma_init_qp_attr:23 \
    send_ops_flags:24 IBV_ACCESS_RELAXED_ORDERING:28 ibv_query_gid_table:32 \
    ibv_is_fork_initialized:35; do
    check_output "error: rdma-core 35 or later is needed.* ${lack%:*} [(]new in ${lack#*:}[)]"
done
