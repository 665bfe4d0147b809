"""Makes a C program of a page's fragments and its file in contexts/.

In a context, a line `@ WORDS` stands for the page's C from the line that starts with those words,
up to the end of its block or to the start of another such piece. `@= WORDS` says that the program
prints the page's block that starts so. In a fragment, `...` is the context's macro ELIDED.
"""

import re
from pathlib import Path

from doc_pages import block_that_starts, blocks

CONTEXTS = Path(__file__).with_name("contexts")


def is_program(block):
    return re.search(r"^int main\(", block.text, re.MULTILINE)


def context_of(page):
    path = CONTEXTS / page.replace(".md", ".c.in")
    return path.read_text() if path.exists() else ""


def output_of(page):
    starts = re.findall(r"^ *@= (.*)", context_of(page), re.MULTILINE)
    return [block_that_starts(page, start) for start in starts]


def program_of(page):
    """It holds every line of every fragment, or this fails."""
    fragments = [block for block in blocks("c", page=page) if not is_program(block)]
    lines = {
        block.line + index: line
        for block in fragments
        for index, line in enumerate(block.text.splitlines())
    }
    context, first_lines = context_of(page), {}
    for start in re.findall(r"^ *@ (.*)", context, re.MULTILINE):
        found = [number for number, line in lines.items() if line.startswith(start)]
        assert len(found) == 1, f"{len(found)} lines of C in {page} start with {start!r}"
        first_lines[start] = found[0]
    for block in fragments:
        assert block.line in first_lines.values(), f"{block} has no place in {CONTEXTS}"

    def piece(marker):
        first = last = first_lines[marker[1]]
        while last + 1 in lines and last + 1 not in first_lines.values():
            last += 1
        text = "\n".join(lines[number] for number in range(first, last + 1))
        text = re.sub(r"(?<=\s)\.\.\.$", "ELIDED;", text, flags=re.MULTILINE)
        resume = context.count("\n", 0, marker.end()) + 2
        return f'#line {first} "{page}"\n{text}\n#line {resume} "context of {page}"'

    program = re.sub(r"^ *@ (.*)", piece, context, flags=re.MULTILINE)
    program = re.sub(r"^ *@= .*", "", program, flags=re.MULTILINE)
    return (CONTEXTS / "prelude.h.in").read_text() + f'#line 1 "context of {page}"\n{program}'
