# SPDX-License-Identifier: MIT
"""clang-tidy, remembering which inputs were clean so that a fresh clone need not repeat them."""

import functools
import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vm.launcher.cache import CHECKOUT, JOBS, Failure, cache_dir, digest, run

from .project import BUILD, configure

# Options that name the compiler's outputs, and how many arguments each takes.
OUTPUT_OPTIONS = {"-MD": 0, "-MQ": 1, "-MF": 1, "-o": 1, "-c": 0, "-Werror": 0}


@functools.cache
def _file_digest(path: Path) -> str:
    return digest(path)


def _flags(entry: dict[str, str]) -> list[str]:
    """The compiler and its options, without the source and the outputs."""
    words = iter(shlex.split(entry["command"]))
    kept = []
    for word in words:
        if word in OUTPUT_OPTIONS:
            for _ in range(OUTPUT_OPTIONS[word]):
                next(words)
        elif word != entry["file"] and Path(word).name != "ccache":
            kept.append(word)
    return kept


def _check(source: Path, flags: list[str], files: set[Path], tool: str) -> str:
    """Returns the findings in a source, if it or one of its headers is among the files."""
    try:
        rule = run([*flags, "-M", "-MT", "", source], cwd=BUILD)
        inputs = [(BUILD / name).resolve() for name in shlex.split(rule.replace("\\\n", " "))[1:]]
        if files.isdisjoint(inputs):
            return ""
        settings = [path for folder in source.parents if (path := folder / ".clang-tidy").exists()]
        key = digest(tool, shlex.join([str(source), *flags]).replace(str(CHECKOUT), ""),
                     *map(_file_digest, settings + inputs))
        stamp = cache_dir() / "tidy" / key
        if not stamp.exists():
            run(["clang-tidy", "--quiet", source, "--", *flags[1:], "-w"], cwd=BUILD)
            stamp.parent.mkdir(parents=True, exist_ok=True)
            stamp.touch()
    except Failure as error:
        return f"{error}\n"
    return ""


def check(files: list[Path]) -> str:
    """Checks these sources, and each header through the sources that include it."""
    configure(BUILD, {"tests": "enabled"})
    wanted = set(files)
    has_headers = any(file.suffix != ".cpp" for file in files)
    sources: dict[Path, list[str]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = (BUILD / entry["file"]).resolve()
        if source.suffix == ".cpp" and BUILD not in source.parents and (
                has_headers or source in wanted):
            sources.setdefault(source, _flags(entry))
    # The rest of that output names the host's CPU.
    tool = re.findall(r"version \S+", run(["clang-tidy", "--version"]))[0]
    with ThreadPoolExecutor(JOBS) as pool:
        return "".join(pool.map(lambda item: _check(item[0], item[1], wanted, tool),
                                sources.items()))
