# SPDX-License-Identifier: MIT
"""The checkout and its Meson build directories."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

from vm.launcher.cache import CHECKOUT, Failure

BUILD = CHECKOUT / "build"


def configure(directory: Path, options: Mapping[str, str | bool],
              native_file: Path | None = None) -> None:
    """Sets up a build directory, or changes those of its options that differ."""
    command = ["meson", "setup", str(directory), str(CHECKOUT)]
    if (directory / "build.ninja").exists():
        # Meson refuses an option that was added since it last read the build files.
        _quietly(["ninja", "-C", str(directory), "build.ninja"])
        listed = json.loads((directory / "meson-info/intro-buildoptions.json").read_text())
        current = {option["name"]: option["value"] for option in listed}
        if all(current.get(name) == value for name, value in options.items()):
            return
        command.append("--reconfigure")
    elif native_file:
        command.append(f"--native-file={native_file}")
    for name, value in options.items():
        command.append(f"-D{name}={str(value).lower() if isinstance(value, bool) else value}")
    _quietly(command)


def _quietly(command: list[str]) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          check=False)
    if done.returncode:
        raise Failure(f"{done.stdout}\nMeson could not configure the build")
