"""Checks that each folder includes only what lies beneath it.

Usage: check_includes.py ROOT

A public header counts as part of the folder whose local.mk installs it, so it is no way around
the rule.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

CORE = {"src/core"}
STREAM = CORE | {"readers", "queues", "pipeline"}
LIBUNSPOOL = STREAM | {"ingest"}
GRAPH = STREAM | {"src/graph", "ops"}
LIBRARIES = LIBUNSPOOL | GRAPH | {"learn"}

# What each folder may include besides itself.
MAY_INCLUDE: dict[str, set[str]] = {
    "src/core": set(),
    "readers": CORE,
    "queues": CORE,
    "pipeline": STREAM,
    "ingest": STREAM,
    "src/graph": CORE,
    "ops": GRAPH,
    "learn": GRAPH,
    "cli": LIBRARIES,
    "python": LIBUNSPOOL,
    "examples": LIBRARIES,
    "bench": LIBRARIES,
    "tests": LIBRARIES | {"cli"},
}
PUBLIC_ONLY = {"cli", "python", "examples", "bench"}
# These link the library's objects, so they may also include a folder's front_end.h.
FRONT_ENDS = {"cli", "python"}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def folder_of(path: str) -> str | None:
    return next((folder for folder in MAY_INCLUDE if path.startswith(f"{folder}/")), None)


def header_owners(root: Path) -> dict[str, str]:
    owners = {"include/unspool/unspool.h": "ingest"}  # all of the stream library
    for folder in MAY_INCLUDE:
        for fragment in (root / folder).rglob("local.mk"):
            text = fragment.read_text().replace("\\\n", " ")
            for headers in re.findall(r"^pkginclude_HEADERS *\+=(.*)", text, re.MULTILINE):
                owners.update(dict.fromkeys(headers.split(), folder))
    return owners


def objection(path: str, folder: str, target: str, owners: dict[str, str]) -> str | None:
    """Why the file `path` of `folder` may not include the file `target`."""
    target_folder = owners.get(target) or folder_of(target)
    if target_folder is None:
        return "it belongs to no folder"
    if target not in owners and path in owners:
        return "a public header includes only public headers"
    if target_folder == folder:
        return None
    offered = target in owners or (folder in FRONT_ENDS and target.endswith("/front_end.h"))
    if not offered and folder in PUBLIC_ONLY:
        return f"{folder}/ includes only public headers"
    if target_folder not in MAY_INCLUDE[folder]:
        return f"{folder}/ may not depend on {target_folder}/"
    return None


def problems(root: Path) -> Iterator[str]:
    owners = header_owners(root)
    tops = [top for top in root.iterdir() if top.name != "build" and not top.name.startswith(".")]
    for file in sorted(file for top in tops for file in top.rglob("*.[ch]")):
        path = file.relative_to(root).as_posix()
        folder = owners.get(path) or folder_of(path)
        if folder is None:
            yield f"{path}: no local.mk installs it, and its folder has no rule"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            quote, name = match.groups()
            target = f"include/{name}" if name.startswith("unspool/") else name
            if ".." not in Path(name).parts and (root / target).is_file():
                why = objection(path, folder, target, owners)
            elif quote == '"' or target != name or ".." in Path(name).parts:
                why = "it is not a file's path from the root"
            else:
                why = None  # a system header
            if why:
                yield f"{path}:{number}: includes {name}, but {why}"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or 0)
