#!/bin/bash
# A folder of src includes only folders on lower rows, and only src/ib includes the verbs headers.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

declare -A row=([util]=1 [boot]=2 [transport]=3 [core]=4 [dt]=5 [ib]=5 [shm]=5 [p2p]=6 [coll]=7
    [comm]=8 [io]=9 [osc]=9 [mpit]=9 [api]=10 [tools]=11)

# may_include FOLDER HEADER
may_include() {
    local other=${2%%/*}
    case $2 in
    infiniband/* | rdma/*) [ "$1" = ib ] ;;
    mpi.h) [[ ! $1 =~ ^(util|boot|transport|ib|shm)$ ]] ;;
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
                echo "$file is in no known folder"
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
