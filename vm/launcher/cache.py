# SPDX-License-Identifier: MIT
"""The cache of built pieces, which several checkouts may use at once.

A piece is built in a directory under work/, so that a small change rebuilds
little, and is then published under a hash of its inputs and never changed.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

VM_DIR = Path(__file__).resolve().parent.parent
CHECKOUT = VM_DIR.parent
JOBS = len(os.sched_getaffinity(0))


class Failure(Exception):
    """Something went wrong; the message says what, and what to do."""


class Unavailable(Failure):
    """This machine cannot build the VM."""


def say(message: str) -> None:
    print(f"vm: {message}", file=sys.stderr, flush=True)


def cache_dir() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("ANE_CACHE") or Path(base) / "ane").resolve()


def work_dir(name: str) -> Path:
    path = cache_dir() / "work" / name
    path.mkdir(parents=True, exist_ok=True)
    return path


def digest(*inputs: str | Path) -> str:
    """Hashes strings, and the contents of files."""
    total = hashlib.sha256()
    for item in inputs:
        data = item.read_bytes() if isinstance(item, Path) else item.encode()
        total.update(hashlib.sha256(data).digest())
    return total.hexdigest()[:12]


@contextlib.contextmanager
def locked(path: Path, what: str = "") -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if what:
                say(f"waiting for another run to finish {what}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def piece(name: str, key: str, build: Callable[[Path], None], what: str = "") -> Path:
    """Returns a published piece, first calling build(empty directory) if it is missing."""
    final = cache_dir() / f"{name}-{key}"
    if final.exists():
        return final
    with locked(cache_dir() / "locks" / name, what and f"building {what}"):
        if not final.exists():
            if what:
                say(f"building {what} in {cache_dir()}")
            start = time.monotonic()
            staging = cache_dir() / f"{name}.partial"
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            build(staging)
            staging.rename(final)
            if what:
                say(f"built {what} in {time.monotonic() - start:.0f} s")
    return final


def run(command: Sequence[str | Path], cwd: Path | None = None,
        env: Mapping[str, str] | None = None) -> str:
    """Runs a tool and returns its output, which is shown only if it fails."""
    try:
        done = subprocess.run(command, cwd=cwd, env={**os.environ, **(env or {})},
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, errors="replace", check=False)
    except FileNotFoundError as error:
        raise Unavailable(f"{command[0]} is not installed; ./dev vm installs it") from error
    if done.returncode:
        tail = "\n".join(done.stdout.splitlines()[-60:])
        raise Failure(f"{Path(command[0]).name} failed:\n{tail}")
    return done.stdout


def update(path: Path, text: str) -> bool:
    """Writes a file unless that would change only its timestamp."""
    if path.exists() and path.read_text() == text:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return True
