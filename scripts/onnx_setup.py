# SPDX-License-Identifier: MIT
"""Turns on the ONNX compiler in build/, and the execution provider if ONNX Runtime can be had."""

import re
import sys
from pathlib import Path

from vm.launcher.cache import Failure, Unavailable

from . import conda
from .project import BUILD, configure

# As in backends/meson.build.
SYSTEM_PREFIXES = (Path("/usr/local"), Path("/usr"))
HEADER_FOLDERS = ("include/onnxruntime/core/session", "include/onnxruntime", "include")
FIRST_API_VERSION = 24


def _has_headers(prefix: Path) -> bool:
    headers = [prefix / folder / "onnxruntime_c_api.h" for folder in HEADER_FOLDERS]
    return any(int(version) >= FIRST_API_VERSION for header in headers if header.is_file()
               for version in re.findall(r"#define ORT_API_VERSION (\d+)", header.read_text()))


def options() -> tuple[dict[str, str | bool], str]:
    """Meson's options, and what is left out for want of ONNX Runtime, if anything is."""
    try:
        prefix = next(filter(_has_headers, SYSTEM_PREFIXES), None) or conda.environment(
            "onnxruntime")
    except Unavailable as error:
        return ({"onnx": "enabled", "onnxruntime": "auto"},
                "the execution provider and the tests of ONNX models, as the system has no "
                f"ONNX Runtime 1.{FIRST_API_VERSION} or later; {str(error).splitlines()[0]}")
    return {"onnx": "enabled", "onnxruntime": "enabled", "onnxruntime_dir": str(prefix)}, ""


def main() -> int:
    chosen, left_out = options()
    if left_out:
        print(f"dev: skipping {left_out}", file=sys.stderr)
    try:
        configure(BUILD, chosen)
    except Failure as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
