# SPDX-License-Identifier: MIT
"""Changes to files that a kill or a full disk leaves either whole or undone."""

import hashlib
import os
from pathlib import Path

from . import Refusal


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _draft(path: Path) -> Path:
    return path.with_name(path.name + ".ane-new")


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write(path: Path, data: bytes) -> None:
    path = path.resolve()
    if read(path) == data:
        return
    draft = _draft(path)
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            # So that the check below reads the disk.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if draft.read_bytes() != data:
            raise Refusal(f"{draft} does not read back as it was written; check that disk")
        # The EFI partition has one mode for all, and refuses any other.
        mode = path.stat().st_mode if path.exists() else None
        if mode is not None and mode != draft.stat().st_mode:
            draft.chmod(mode)
        draft.replace(path)
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from error
    finally:
        discard_draft(path)
    _sync(path.parent)


def discard_draft(path: Path) -> None:
    _draft(path.resolve()).unlink(missing_ok=True)


def remove(path: Path) -> None:
    discard_draft(path)
    if path.exists():
        path.unlink()
        _sync(path.parent)
