# shellcheck shell=bash
# ./dev test and ./dev sanitize. Each run of the tests leaves its logs in build/results/RUN/, and
# tools/tally.py gives the verdict from those.

test_packages=(python3 python3-pytest python3-pytest-timeout gzip pigz isal lz4 zstd)
launcher=()

# suits RUN PROGRAM: whether that run can find something in the program that the others cannot.
suits() {
    local symbols starters=' (pthread_create|thrd_|posix_spawn|v?fork|exec|system|popen|usp_)'
    # It picks a kernel itself, or through a shared library or another program.
    local choosers=' (usp_cpu_(avx2|fma)|U (usp_|posix_spawn|exec|system|popen))'
    # These are about files, options and failures, above kernels that other programs test.
    local above='/pipeline/test_(checkpoint|export|files|options|out_of_memory|pipes|resume)$'
    # These are about values and files, and use threads only as other programs do.
    local calm='/(compat/.*|readers/test_inflate|pipeline/test_(checkpoint|files|options)'
    calm+='|graph/test_(control|example|gradients|op_limits|ops|optimise)'
    calm+='|probability/test_(distributions|draw_fit|kl|stochastic|values))$'
    # The fuzz targets read on one thread, and compare the kernels themselves.
    [[ $2 != */fuzz/* || $1 == native || $1 == address ]] || return 1
    case $1 in
    thread) ! symbols=$(nm -u "$2") || [[ ! $2 =~ $calm && $symbols =~ $starters ]] ;;
    portable) ! symbols=$(nm "$2") || [[ ! $2 =~ $above && $symbols =~ $choosers ]] ;;
    esac
}

programs_of() {
    local program
    for program in $(make -s -C "$2" list-tests); do
        ! suits "$1" "$2/$program" || echo "$program"
    done
}

# run_tests RUN FOLDER PYTEST_ARGUMENT...
run_tests() {
    local run=$1 folder=$2 results=${root:?}/build/results/$1
    shift 2
    # OpenBLAS keeps its threads, but they sleep when idle. By default they spin first.
    local -x OPENBLAS_THREAD_TIMEOUT=4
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
        python3-setuptools python3-venv python3-wheel man-db zsh fish
    build_in build "test-programs python-package"
    unset UNSPOOL_CPU
    run_tests native build tests
    UNSPOOL_CPU=portable run_tests portable build tests/cli -m kernels
    "${python[@]}" tools/tally.py build/results/{native,portable}
}

# build_sanitized KIND TARGETS
build_sanitized() {
    local flags
    case $1 in
    # Linked in, the two share one runtime, which starts sooner.
    address) flags="-Og -fsanitize=address,undefined -static-libasan -static-libubsan" ;;
    # Without its unused functions, a program shows suits what it can call.
    thread) flags="-O1 -fsanitize=thread -ffunction-sections -Wl,--gc-sections" ;;
    *) die "sanitize takes address or thread, not $1" ;;
    esac
    # gcc 12 misaligns AVX-512 vectors in the frames that catch a use after return.
    [[ $1:$HOSTTYPE != address:x86_64 ]] || flags+=" -Wa,-muse-unaligned-vector-move"
    build_in "build/$1" "$2" "$flags -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all"
    # gcc 12's sanitizers cannot start where the kernel spreads mappings widely.
    if setarch -R true 2>/dev/null; then
        launcher=(setarch -R)
    fi
}

dev_sanitize() {
    local kinds=("$@") kind marks options
    (($#)) || kinds=(address thread)
    need_packages "${test_packages[@]}" binutils
    for kind in "${kinds[@]}"; do
        build_sanitized "$kind" test-programs
        marks="not long"
        [[ $kind != thread ]] || marks=threads
        # Reports go to files, so they count even where a test expects the command to fail.
        options="exitcode=99:allocator_may_return_null=1:log_path='$root/build/results/$kind/report'"
        # Each thread maps a store for frames that have returned, by default 16 times this size.
        ASAN_OPTIONS=$options:detect_stack_use_after_return=1:max_uar_stack_size_log=16 \
            UBSAN_OPTIONS=$options:print_stacktrace=1 TSAN_OPTIONS=$options:halt_on_error=1 \
            run_tests "$kind" "build/$kind" tests/cli -m "$marks"
    done
    "${python[@]}" tools/tally.py "${kinds[@]/#/build/results/}"
}
