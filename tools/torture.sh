# shellcheck shell=bash
# ./dev torture: tests/reliability and tests/races at full size. docs/reliability.md has the rest.

torture_races() {
    local program programs=(tests/races/test_{queues,saver,session,pipeline})
    build_sanitized thread "${programs[*]}"
    for program in "${programs[@]}"; do
        say "Racing: $program"
        # shellcheck disable=SC2154 # test.sh sets the launcher
        UNSPOOL_RACE_SECONDS=${UNSPOOL_RACE_SECONDS-10} TSAN_OPTIONS=halt_on_error=1 \
            env -C build/thread "${launcher[@]}" "$program" </dev/null
    done
}

dev_torture() {
    local part races=0 files=() targets=(all libfaults.la)
    (($#)) || set -- faults kills races large
    for part; do
        case $part in
        faults | kills) files+=("test_$part.py") ;;
        races) races=1 ;;
        large)
            files+=(test_large.py test_caps.py)
            targets+=(tests/graph/test_{op_limits,control,editor,parsing} tests/learn/test_linear)
            ;;
        *) die "torture takes faults, kills, races or large, not $part" ;;
        esac
    done
    need_packages "${test_packages[@]:?}"
    ((!races)) || torture_races
    ((${#files[@]})) || return 0
    build_in build "${targets[*]}"
    UNSPOOL_TORTURE=1 UNSPOOL=${root:?}/build/unspool UNSPOOL_BUILD=$root/build "${python[@]:?}" \
        -m pytest -q --no-header --timeout=0 --basetemp="$root/build/torture" \
        "${files[@]/#/tests/reliability/}" </dev/null
}
