# SPDX-License-Identifier: MIT
"""Finds the shared libraries that belong to this copy of the package."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def find_library(name: str, built_in: str) -> str:
    """What to pass to dlopen() for a library that Meson installs in its `libdir`.

    `built_in` is its directory in a build tree, such as "libane/runtime".
    """
    checkout = _PACKAGE.parent.parent.parent
    if (checkout / "libane/python/meson.build").exists():
        path = Path(os.environ.get("ANE_BUILD") or checkout / "build", built_in, name)
        if not path.exists():
            raise ImportError(f"{path} is missing; run ./dev build, or set ANE_BUILD to the "
                              "build directory")
        return str(path)

    # A wheel cannot hold links, so there the name may go on with the rest of the version.
    for path in sorted((_PACKAGE.parent / ".ane.mesonpy.libs").glob(name + "*")):
        return str(path)
    record = _PACKAGE / "libdir.txt"
    if record.exists() and (path := Path(record.read_text("utf-8").rstrip("\n"), name)).exists():
        return str(path)
    return name
