# shellcheck shell=bash
# ./dev lint. Every check runs, so one pass shows all that is wrong.

ruff_version=0.8.6
strict_flags="-O2 -Werror"
strict_folder=build/lint
lint_paths=(.)
lint_failures=()

# The files that match a find(1) expression, each ended by NUL. A tarball has no git to ask.
sources() {
    find "${lint_paths[@]}" \( -path ./build -o -name build-aux -o -name .git \) -prune \
        -o -type f \( "$@" \) -print0 | sort -z
}

# check NAME COMMAND...
check() {
    say "$1"
    "${@:2}" || lint_failures+=("$1")
}

lint_warnings() {
    (build_in "$strict_folder" "test-programs python-package" "$strict_flags")
}

# tidy STEPS FIND_EXPRESSION...: the analyser leaves a function after that many steps.
tidy() {
    local flags up
    # The analyser mostly waits for memory, and huge pages save it a tenth of its time.
    local -x GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=33554432
    read -ra flags < <(make -s -C "$strict_folder" list-flags)
    flags+=(-Xclang -analyzer-config -Xclang "max-nodes=$1")
    up=$(realpath --relative-to="$strict_folder" .)
    # The flags hold paths from the build folder. The filter drops a count of hidden warnings.
    sources -name '*.c' "${@:2}" | (cd "$strict_folder" &&
        xargs -0r -P"${jobs:?}" -I{} clang-tidy --quiet "$up/{}" -- "${flags[@]}" 2>&1) |
        sed -E '/^[0-9]+ .* generated\.$/d; s,^(/.*/build/(lint/)?)?(\.\./)+(\./)*,,'
}

# Clang's default of 225000 makes this the longest step of CI. A test gets least, since the
# sanitizers see its real paths.
lint_tidy() {
    local status=0
    tidy 40000 ! -path './tests/*' || status=1
    tidy 10000 -path './tests/*' || status=1
    return "$status"
}

lint_ruff() {
    local ruff=build/venv/bin/ruff status=0
    if [[ $("$ruff" --version 2>/dev/null) != "ruff $ruff_version" ]]; then
        say "Installing ruff $ruff_version into build/venv/"
        quietly "${python[@]:?}" -m venv --clear build/venv
        quietly build/venv/bin/python -m pip install "ruff==$ruff_version"
    fi
    sources -name '*.py' -o -name '*.pyi' | xargs -0r "$ruff" check -q || status=1
    sources -name '*.py' -o -name '*.pyi' | xargs -0r "$ruff" format -q --diff || status=1
    return "$status"
}

dev_lint() {
    local path
    for path in "$@"; do
        [[ -e ./$path ]] || die "$path: no such file under the root of the checkout"
    done
    (($# == 0)) || lint_paths=("${@/#/./}")
    need_packages clang-format clang-tidy shellcheck mypy python3 python3-venv \
        "${extension_packages[@]:?}"
    # .ci/run gives build/ these flags, which saves a build.
    if grep -qsxF "CFLAGS = $strict_flags" build/Makefile; then
        strict_folder=build
    fi

    check clang-format xargs -0r clang-format --dry-run --Werror < <(sources -name '*.[ch]')
    check "include direction" "${python[@]}" tools/check_includes.py .
    check shellcheck xargs -0r shellcheck -x < <(sources -name '*.sh' -o -path ./dev -o -path ./.ci/run)
    check ruff lint_ruff
    check mypy xargs -0r "${python[@]}" -m mypy --no-error-summary \
        < <(sources -name '*.py' ! -path './tests/*')
    check "-Wall -Wextra -Werror" lint_warnings
    check clang-tidy lint_tidy
    ((${#lint_failures[@]} == 0)) || die "lint failed:$(printf ' [%s]' "${lint_failures[@]}")"
    say "Lint is clean"
}
