# shellcheck shell=bash
# ./dev test and ./dev sanitize. Each run of the tests leaves its logs in build/results/RUN/, and
# tools/tally.py gives the verdict from those.

test_packages=(python3 python3-pytest python3-pytest-timeout gzip lz4 zstd)
launcher=()

# programs_of RUN FOLDER: a program that links nothing that can start a thread has no race to find.
programs_of() {
    local program needs starters=' (pthread_create|thrd_|posix_spawn|v?fork|exec|system|popen|usp_)'
    for program in $(make -s -C "$2" list-tests); do
        [[ $1 == thread ]] && needs=$(nm -u "$2/$program") && [[ ! $needs =~ $starters ]] ||
            echo "$program"
    done
}

# run_tests RUN FOLDER PYTEST_PATH...
run_tests() {
    local run=$1 folder=$2 results=${root:?}/build/results/$1
    shift 2
    say "Testing: $run"
    rm -rf "$results"
    mkdir -p "$results"
    programs_of "$run" "$folder" >"$results/programs"
    (cd "$folder" && find tests \( -name '*.log' -o -name '*.trs' \) -delete)

    # Side by side, since pytest mostly waits. Unlike &, a pipeline leaves both open to Ctrl-C.
    # shellcheck disable=SC2259,SC2260
    "${launcher[@]}" make -s -C "$folder" -j"${jobs:?}" check \
        TESTS="$(xargs <"$results/programs")" >"$results/make.out" 2>&1 </dev/null |
        UNSPOOL=$root/$folder/unspool UNSPOOL_BUILD=$root/$folder "${launcher[@]}" \
            "${python[@]:?}" -m pytest -q --no-header --junitxml="$results/pytest.xml" \
            "$@" </dev/null || true
    (cd "$folder" && find tests \( -name '*.log' -o -name '*.trs' \) \
        -exec cp --parents -t "$results" {} +)
}

dev_test() {
    need_packages "${test_packages[@]}" "${extension_packages[@]:?}" g++ binutils python3-pip \
        python3-setuptools python3-venv python3-wheel
    build_in build "test-programs python-package"
    unset UNSPOOL_CPU
    run_tests native build tests
    UNSPOOL_CPU=portable run_tests portable build tests/cli
    "${python[@]}" tools/tally.py build/results/{native,portable}
}

dev_sanitize() {
    local kinds=("$@") kind flags options
    (($#)) || kinds=(address thread)
    need_packages "${test_packages[@]}" binutils
    # gcc 12's sanitizers cannot start where the kernel spreads mappings widely.
    if setarch -R true 2>/dev/null; then
        launcher=(setarch -R)
    fi

    for kind in "${kinds[@]}"; do
        case $kind in
        address) flags=-fsanitize=address,undefined ;;
        # Without its unused functions, a program shows programs_of what it can call.
        thread) flags="-fsanitize=thread -ffunction-sections -Wl,--gc-sections" ;;
        *) die "sanitize takes address or thread, not $kind" ;;
        esac
        build_in "build/$kind" test-programs \
            "-O1 -g1 -fno-omit-frame-pointer $flags -fno-sanitize-recover=all"
        # Reports go to files, so they count even where a test expects the command to fail.
        options="exitcode=99:allocator_may_return_null=1:log_path='$root/build/results/$kind/report'"
        ASAN_OPTIONS=$options:detect_stack_use_after_return=1 \
            UBSAN_OPTIONS=$options:print_stacktrace=1 TSAN_OPTIONS=$options:halt_on_error=1 \
            run_tests "$kind" "build/$kind" tests/cli
    done
    "${python[@]}" tools/tally.py "${kinds[@]/#/build/results/}"
}
