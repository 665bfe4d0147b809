# shellcheck shell=bash
# ./dev torture: the tests of tests/reliability at their full size. docs/reliability.md has the rest.

dev_torture() {
    local part files=() targets=(all libfaults.la)
    (($#)) || set -- faults kills large
    for part; do
        case $part in
        faults | kills) files+=("test_$part.py") ;;
        large)
            files+=(test_large.py test_caps.py)
            targets+=(tests/graph/test_{op_limits,control,editor,parsing} tests/learn/test_linear)
            ;;
        *) die "torture takes faults, kills or large, not $part" ;;
        esac
    done
    need_packages "${test_packages[@]:?}"
    build_in build "${targets[*]}"
    UNSPOOL_TORTURE=1 UNSPOOL=${root:?}/build/unspool UNSPOOL_BUILD=$root/build "${python[@]:?}" \
        -m pytest -q --no-header --timeout=0 --basetemp="$root/build/torture" \
        "${files[@]/#/tests/reliability/}" </dev/null
}
