# SPDX-License-Identifier: MIT
"""Compiles an ONNX model with the `ane` tool, which keeps protobuf out of this process."""

import contextlib
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ._locate import find_tool
from ._native import Status, error


def is_onnx(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".onnx"


@contextlib.contextmanager
def compiled(model: str | os.PathLike[str], generation: int,
             shapes: Mapping[str, Sequence[int]]) -> Iterator[Path]:
    """The program, as a file that lasts until the end of the block."""
    if not Path(model).exists():
        raise error(Status.NOT_FOUND, f"cannot read {os.fspath(model)!r}: there is no such file")
    with tempfile.TemporaryDirectory(prefix="ane-") as directory:
        program = Path(directory, "program.hwx")
        options = [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]
        done = subprocess.run(
            [find_tool(), "compile", f"--target=h{generation}", f"--output={program}", *options,
             "--", model],
            stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False)
        said = done.stderr.strip().removeprefix("ane: ")
        if done.returncode != 0:
            raise error(Status.BAD_PROGRAM, said or f"ane compile ended with {done.returncode}")
        if said:
            warnings.warn(said, RuntimeWarning, stacklevel=4)
        yield program
