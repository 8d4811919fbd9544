#!/bin/bash
# Seeded command lines on hosts of different synthetic machines, against a simple model.
#
# run: on=host
. "$TEST_ROOT/test/support/check.sh"
need_command lstopo-no-graphics

# The host's name says which machine it is.
cat >ssh <<'END'
#!/bin/sh
HWLOC_XMLFILE=$PWD/${1#*-}.xml exec sh -c "$2"
END
chmod +x ssh
python3 "$TEST_ROOT/test/tools/support/placement_model.py" "$TEST_SEED" "$(quick_or_full 120 3000)"
