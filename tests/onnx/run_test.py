# SPDX-License-Identifier: MIT
"""Runs one of the modules here, or skips it: a system's ONNX Runtime may come without Python's."""

import importlib.util
import runpy
import sys

SKIPPED = 77

if missing := [name for name in ("onnx", "onnxruntime") if not importlib.util.find_spec(name)]:
    print(f"{sys.executable} lacks {' and '.join(missing)}")
    sys.exit(SKIPPED)
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
