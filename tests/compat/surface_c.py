"""What the installed headers fix in a program that is compiled with them, one fact to a line."""

import re
from itertools import pairwise

# Only the library makes these, and it hands them out one at a time, so they may gain fields.
LIBRARY_MADE = {
    "usp_check_report",
    "usp_checkpoint_file",
    "usp_checkpoint_output",
    "usp_checkpoint_row",
    "usp_ingest_totals",
    "usp_option_info",
    "usp_problem",
    "usp_progress",
    "usp_training",
    "usp_validation_result",
}
NOT_CONSTANT = {"USP_API", "USP_VERSION_NUMBER"}
PARAMETER_NAME = re.compile(r"(?<=[ *])(?<!\(\*)\w+(?=[,)\[])")


def without_names(declaration):
    return re.sub(r" (?=[,)\[])", "", PARAMETER_NAME.sub("", " ".join(declaration.split())))


def fields_in(body):
    """The name and declaration of each field, with `int a, *b` taken apart."""
    for declaration in filter(str.strip, body.split(";")):
        if pointer := re.search(r"\(\*(\w+)\)", declaration):
            yield pointer[1], without_names(declaration)
            continue
        kind, names = re.match(r"((?:\w+ )+)(.*)", " ".join(declaration.split())).groups()
        for each in names.split(","):
            yield re.search(r"(\w+)(\[.*)?$", each)[1], kind + each.strip()


def questions(code):
    """Pairs of a label and a C expression, for what only the compiler knows."""
    for name, body in re.findall(r"struct (usp_\w+) \{(.*?)\}", code, re.DOTALL):
        fields = dict(fields_in(body))
        grows = name in LIBRARY_MADE or next(iter(fields.values())) == "size_t size"
        if not grows:
            yield f"struct {name}: bytes", f"sizeof({name})"
        starts = [*(f"offsetof({name}, {field})" for field in fields), f"sizeof({name})"]
        for (field, declaration), (start, end) in zip(
            fields.items(), pairwise(starts), strict=True
        ):
            yield f"struct {name}: {declaration}, at", start
            if name not in LIBRARY_MADE:  # old programs leave padding unset, so no field may use it
                size = f"sizeof((({name} *)0)->{field})"
                yield f"struct {name}: after {field}, padding", f"{end} - {start} - {size}"
    for body in re.findall(r"\benum (?:\w+ )?\{(.*?)\}", code, re.DOTALL):
        for name in re.findall(r"(?:^|,)\s*(\w+)", body):
            yield f"enum {name} =", name
    for name in re.findall(r"^#define (USP_\w+) (?!USP_LITERAL|\(\()", code, re.MULTILINE):
        if name not in NOT_CONSTANT:
            yield f"#define {name}", name


def describe(installed, folder):
    headers = sorted(installed.include.iterdir())
    code = "".join(header.read_text() for header in headers)
    code = re.sub(r"/\*.*?\*/", "", code, flags=re.DOTALL)
    includes = [f"#include <unspool/{header.name}>" for header in headers]
    prints = [
        f'printf("{label} %.20Lg\\n", (long double)({value}));' for label, value in questions(code)
    ]
    program = ["#include <stdio.h>", *includes, "int main(void) {", *prints, "}", ""]
    (folder / "facts.c").write_text("\n".join(program))
    installed.compile("c", folder / "facts.c", "unspool", "-o", folder / "facts")

    facts = installed.run(folder / "facts").splitlines()
    lines = {*includes, *(fact for fact in facts if not fact.endswith(", padding 0"))}
    lines |= set(re.findall(r"^#define USP_\w+(?=\(| USP_LITERAL| \(\()", code, re.MULTILINE))
    lines |= set(re.findall(r"^typedef struct \w+ \w+(?=;)", code, re.MULTILINE))
    calls = re.findall(r"^(?:USP_API |(?=typedef [^;{]*\())([^;]*);", code, re.MULTILINE)
    return lines | set(map(without_names, calls))
