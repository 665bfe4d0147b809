"""All that the docs show and the tests do not run as it is written."""

# A whole command, as a regular expression, and what runs in its place.
COMMANDS = {
    # It would never end.
    r"(.* cat .*) --follow (.*)": r"\1 --follow --limit 100 \2",
    # They would train for seconds. tests/cli/test_forecast.py has a run of full length, and the
    # check that a forecast of no steps fails.
    r"(build/examples/forecast) *(#.*)?": r"\1 --steps 0 --horizon 2 || test -s forecast.svg",
    r"(.*build/examples/forecast) ([a-z].*)": r"\1 --steps 2 --horizon 2 \2",
    # The steps that it stops after some seconds get a count of batches.
    r"\./dev demo( .*)?": r"""(
        root=$PWD called_from=$PWD
        source "$SOURCE/tools/demo.sh"
        die() { echo "$*" >&2 && exit 1; }
        need_packages() { :; }
        build_in() { :; }
        timeout() { "${@:5}" --steps 10 && return 124; }
        dev_demo book.txt
    )""",
    # Under a folder that stands for the root, where the other commands then find it.
    r"\./dev build && sudo make -C build install && sudo ldconfig": "type -P unspool >/dev/null",
    r"sudo make -C build uninstall": """
        cp -a "$STAGE" copy
        make -s -C build/ uninstall DESTDIR="$PWD/copy"
        test -z "$(find copy ! -type d)"
    """,
    # ./dev has installed them.
    r"sudo apt-get install ([^#]*)": r"dpkg-query -W \1",
}

# Commands that CI runs as steps or in other tests: the file that does, and the words in it.
ELSEWHERE = {
    r"\./dev (build|test|lint|sanitize|interop|distcheck)\b.*": (".ci/run", r"\1"),
    # ./dev test runs the same cases at a small size.
    r"\./dev (torture|fuzz)\b.*": ("dev", r"\1"),
    r"make -C build distcheck": ("dev", "distcheck"),
    r"make -C build python-package": ("tools/test.sh", "python-package"),
    r"pip (install|wheel) \..*": ("tests/python/test_packaging.py", r'"\1"'),
    r"CFLAGS=.* \./dev build": (".ci/run", "CFLAGS="),
    r"pytest tests/cli -m (\w+)": ("tools/test.sh", r"marks=\1"),
}

# Measurements, which no test makes, since they take minutes and no test is timed. The rows that
# they name must exist.
MEASUREMENTS = r"\./dev bench\b.*"

# Blocks that are notation and not code or output: the page, and how each starts.
NOTATION = [
    ("architecture.md", "file → reader threads"),
    ("monitors.md", "begin → "),
    ("stream.md", "tokens   E  t1"),
    # tests/pipeline/reference_order.c is written from these, and the pipeline is tested against it.
    ("shards.md", "turn(n) ="),
    ("shuffle.md", "draw(key, n):"),
    ("shuffle.md", "u = below("),
    ("shuffle.md", "for i = 1"),
]
