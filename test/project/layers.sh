#!/bin/bash
# A room of src includes only rooms on lower rows, and only src/ib includes the verbs headers.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

declare -A row=([util]=1 [boot]=2 [core]=3 [dt]=3 [ib]=4 [shm]=4 [p2p]=5 [coll]=6 [comm]=7
    [io]=8 [osc]=8 [mpit]=8 [api]=9 [tools]=10)

# may_include ROOM HEADER
may_include() {
    local other=${2%%/*}
    case $2 in
    infiniband/* | rdma/*) [ "$1" = ib ] ;;
    mpi.h) [[ ! $1 =~ ^(util|boot|ib|shm)$ ]] ;;
    ../*) false ;;
    *) [ "$other" = "$1" ] || [ "${row[$other]:-0}" -lt "${row[$1]}" ] ;;
    esac
}

# Prints each include that breaks the rules in a source folder.
violations() (
    cd "$1"
    grep -rE --include='*.[ch]' '^# *include' . |
        sed -E 's/^\.\/([^:]*):[^<"]*[<"]([^>"]*).*/\1 \2/' |
        while read -r file header; do
            if [ -z "${row[${file%%/*}]-}" ]; then
                echo "$file is in no known room"
            elif ! may_include "${file%%/*}" "$header"; then
                echo "$file includes $header"
            fi
        done
)

mkdir -p wrong/{shm,attic}
printf '#include %s\n' '"ib/ib.h"' '"p2p/p2p.h"' '<mpi.h>' '<rdma/rdma_cma.h>' '"util/list.h"' \
    '"shm/ring.h"' '<sys/mman.h>' >wrong/shm/a.c
echo '#include <stdio.h>' >wrong/attic/b.c
check_equal "$(violations wrong | wc -l)" 5

check_equal "$(violations "$TEST_ROOT/src")" ""
