# shellcheck shell=bash
# ./dev fuzz. The corpora, the logs and any findings stay in build/fuzz/.

fuzz_targets=(checkpoint codec jsonl tokenizer tfrecord npy safetensors options)

# fuzz_one SECONDS TARGET
fuzz_one() {
    local folder=${root:?}/build/fuzz target=$2 status=0 scratch
    local log=$folder/$target.log corpus=$folder/corpus/$target
    mkdir -p "$corpus" "$folder/findings"
    scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
    # No input is over 72 KiB, so a larger allocation than this is refused, which is a finding.
    local asan=max_allocation_size_mb=64:allocator_may_return_null=1:quarantine_size_mb=32
    # Without setarch, clang 14's sanitizers cannot start where the kernel spreads mappings widely.
    FUZZ_TARGET=$target FUZZ_SECONDS=$1 FUZZ_SEEDS=$corpus TMPDIR=$scratch OPENBLAS_NUM_THREADS=1 \
        ASAN_OPTIONS=$asan:malloc_context_size=8 UBSAN_OPTIONS=print_stacktrace=1 \
        "${launcher[@]}" "$folder/tests/fuzz/fuzzer" -max_len=73728 -len_control=100 -timeout=120 \
        -rss_limit_mb=1024 -print_final_stats=1 -print_funcs=0 -report_slow_units=120 \
        -artifact_prefix="$folder/findings/$target-" "$corpus" >"$log" 2>&1 </dev/null || status=$?
    rm -rf "$scratch"
    awk -v target="$target" '
        $3 == "cov:" { edges = $4; split($8, corpus, "/") }
        /^stat::number_of_executed_units/ { runs = $2 }
        END { printf "%-12s %10d executions %6d edges %6d inputs\n", target, runs, edges, corpus[1] }
    ' "$log"
    ((status)) || return 0
    grep -vE '^(#[0-9]|INFO:|stat::|Base64:)|failed to allocate' "$log" | cut -c-200 | tail -n 60 >&2
    say "$target failed on $(sed -n 's/.*Test unit written to //p' "$log" | grep . || echo no input)"
    return 1
}

dev_fuzz() {
    local seconds=600 target failed=()
    if [[ ${1-} =~ ^[0-9]+$ ]]; then
        seconds=$1
        shift
    fi
    (($#)) || set -- "${fuzz_targets[@]}"
    for target; do
        [[ " ${fuzz_targets[*]} " == *" $target "* ]] ||
            die "fuzz takes seconds and any of ${fuzz_targets[*]}; not $target"
    done
    need_packages clang libclang-rt-dev llvm
    if setarch -R true 2>/dev/null; then
        launcher=(setarch -R)
    fi
    CC=clang build_in build/fuzz tests/fuzz/fuzzer \
        "-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"
    for target; do
        fuzz_one "$seconds" "$target" || failed+=("$target")
    done
    ((${#failed[@]} == 0)) || die "findings in: ${failed[*]}; the logs are in build/fuzz/"
}
