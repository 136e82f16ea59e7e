# SPDX-License-Identifier: MIT
"""Builds the guest's root file system, which is also the cross compiler's sysroot."""

import os
import sys
import tempfile
from pathlib import Path

from .cache import digest, piece, run
from .debian import Apt

# Raise this when _build() changes what it makes.
RECIPE = "1"
PACKAGES = [
    "bash", "busybox-static", "strace", "libstdc++6", "python3-numpy",
    "libdrm-dev", "libfdt-dev", "libfmt-dev", "libgmock-dev", "libgtest-dev", "libhwy-dev",
    "libjsoncpp-dev", "libkmod-dev", "libmd-dev", "libprotobuf-dev", "libzip-dev",
]


def _make_links_relative(root: Path) -> None:
    """An absolute link would lead the cross linker to the host's files."""
    for directory, subdirectories, files in os.walk(root):
        for path in (Path(directory, name) for name in subdirectories + files):
            if path.is_symlink() and (target := os.readlink(path)).startswith("/"):
                path.unlink()
                path.symlink_to(os.path.relpath(root / target.lstrip("/"), directory))


def _build(root: Path) -> None:
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        apt = Apt(Path(scratch), "deb", "arm64")
        apt.get("install", "-y", "--download-only", "--no-install-recommends", *PACKAGES)
        for deb in sorted(apt.archives.glob("*.deb")):
            run(["dpkg-deb", "-x", deb, root])
    for name in ("dev", "mnt", "proc", "root", "run", "sys", "tmp"):
        (root / name).mkdir(exist_ok=True)
    # What the packages' own scripts would have done.
    for library in ("blas/libblas.so.3", "lapack/liblapack.so.3"):
        (root / "usr/lib/aarch64-linux-gnu" / Path(library).name).symlink_to(library)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n"
                                     "nobody:x:65534:65534::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    _make_links_relative(root)
    run([sys.executable, "-m", "compileall", "-qq", "-j0", "-s", root, "-p", "/",
         "-x", "/tests?/", *root.glob("usr/lib/python3*")])
    root.chmod(0o755)


def ensure() -> Path:
    # The root comes from the host's release, so that it suits the host's cross compiler.
    key = digest(RECIPE, *PACKAGES, run(["aarch64-linux-gnu-gcc", "-dumpversion"]))
    return piece("root", key, _build, "the guest's root")
