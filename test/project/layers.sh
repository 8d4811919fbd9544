#!/bin/bash
# A folder of src includes only folders on lower rows, no files call each other in a circle, and
# code outside a transport does not name it.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

declare -A row=([util]=1 [boot]=2 [loader]=3 [transport]=3 [core]=4 [dt]=5 [p2p]=6 [coll]=7 [comm]=8 [io]=9
    [osc]=9 [mpit]=9 [checker]=10 [api]=11 [tools]=12)
transports=$(sed -En 's/^ +ROW\((\w+),.*/\1/p' "$TEST_ROOT/src/boot/transport_table.h")
for transport in $transports; do
    row[$transport]=4
done

# may_include FOLDER HEADER
may_include() {
    local other=${2%%/*}
    case $2 in
    infiniband/* | rdma/*) [ "$1" = ib ] ;;
    mpi.h) [ "$1" = core ] || [ "${row[$1]}" -gt 4 ] ;;
    ../*) false ;;
    # A rank has one TCP port, at which the peers of any transport can ask whether it runs.
    tcp/liveness.h) [ "${row[$1]}" = 4 ] ;;
    *)
        # Only shared memory offers more than the interface: segments, and the inlined eager send.
        if grep -qx "$other" <<<"$transports" && [ "$other" != shm ]; then
            [[ $1 == "$other" || $1 == tools ]]
        else
            [ "$other" = "$1" ] || [ "${row[$other]:-0}" -lt "${row[$1]}" ]
        fi
        ;;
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

circles() {
    python3 "$TEST_ROOT/test/project/support/circles.py" "$1"
}

# Prints the tags that are defined more than once.
doubled_tags() {
    grep -rhoE --include='*.[ch]' --exclude-dir=generated '\b(struct|enum|union) \w+ \{' "$1" |
        cut -d' ' -f2 | sort | uniq -d
}

doubled_macros() {
    grep -roE --include='*.[ch]' --exclude-dir=generated '^#define VB_\w+' "$1" | sort -u |
        cut -d' ' -f2 | sort | uniq -d
}

mkdir -p wrong/{shm,attic,osc}
printf '#include %s\n' '"ib/ib.h"' '"p2p/p2p.h"' '<mpi.h>' '<rdma/rdma_cma.h>' '"util/list.h"' \
    '"shm/ring.h"' '<sys/mman.h>' >wrong/shm/a.c
echo '#include <stdio.h>' >wrong/attic/b.c
echo '#include "ib/ib.h"' >wrong/osc/c.c
echo 'struct vb_x { int a; }; static inline int vb_c(void) { return vb_d(); }' >wrong/osc/c.h
echo 'struct vb_x { int b; }; int vb_d(void) { return e(); }' >wrong/osc/d.c
echo 'int e(void) { return run(vb_c); }' >wrong/osc/e.c
printf '#define VB_X %s\n' 1 | tee wrong/osc/f.h >wrong/osc/g.h
check_equal "$(violations wrong | wc -l)" 6
check_equal "$(circles wrong | grep -c calls)" 3
check_equal "$(doubled_tags wrong) $(doubled_macros wrong)" "vb_x VB_X"

src=$TEST_ROOT/src
check_equal "$(violations "$src")" ""
check_equal "$(circles "$src")" ""
check_equal "$(doubled_tags "$src")$(doubled_macros "$src")" ""
check_equal "$(grep -rlE '\b(vb_ib|VB_IB)_' "$src" --exclude-dir={ib,tools})" ""
