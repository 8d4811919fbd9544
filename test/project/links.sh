#!/bin/bash
# Every link in the manual leads to a file that exists, and to a heading that is there.
#
# run: on=host sanitize=no
. "$TEST_ROOT/test/support/check.sh"

# Prints a page without its blocks of code, where brackets and # mean something else.
prose() {
    awk '/^```/ { in_code = !in_code } !in_code && !/^    /' "$1"
}

# Prints the anchors that GitHub gives a page's headings.
anchors() {
    prose "$1" | sed -nE '/^#+ /{s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p}'
}

# Prints each link of these pages that leads nowhere.
broken_links() {
    local page link file
    for page; do
        while read -r link; do
            file=$(dirname "$page")/${link%%#*}
            [[ $link != '#'* ]] || file=$page
            if [ ! -e "$file" ] ||
                { [[ $link = *'#'* ]] && ! grep -qxF -- "${link#*#}" <(anchors "$file"); }; then
                echo "$page: $link"
            fi
        done < <(prose "$page" | grep -oP '\]\(\K(?!https?:)[^)]+' || true)
    done
}

mkdir inner
cat >good.md <<'END'
# A site's `own` MPI_T
```bash
# comment
```
[a](#a-sites-own-mpi_t) [b](inner/bad.md) [c](https://example.org/none.md)
END
echo '[a](../good.md#a-sites-own-mpi_t) [b](good.md) [c](../good.md#comment) [d](#none)' >inner/bad.md
check_equal "$(broken_links good.md inner/bad.md | xargs)" \
    "inner/bad.md: good.md inner/bad.md: ../good.md#comment inner/bad.md: #none"

cd "$TEST_ROOT"
check_equal "$(broken_links ./*.md docs/*.md docs/internals/*.md)" ""
