# SPDX-License-Identifier: MIT
"""Downloads from the system's Debian mirror, without installing anything."""

import getpass
import shutil
from pathlib import Path

from .cache import Unavailable, run

NO_MIRROR = ("it is made from Debian's packages, and apt knows no Debian mirror. "
             "Use a Debian 12 container; on Debian, run apt-get update")


def sources(kind: str, suite: str | None) -> list[str]:
    """Lines for a sources.list: the system's own suites, or another from the same mirror."""
    lines: list[str] = []
    if shutil.which("apt-get"):
        # The label leaves out the security archive, which has no other suites.
        lines = run(["apt-get", "indextargets", "--format",
                     f"{kind} $(REPO_URI) {suite or '$(RELEASE)'} main", "Origin: Debian",
                     "Identifier: Packages", *(["Label: Debian"] if suite else [])]).splitlines()
    lines = sorted({line for line in lines if line.startswith(kind)})
    if not lines:
        raise Unavailable(NO_MIRROR)
    return lines


class Apt:
    """apt-get with private lists, a private cache and nothing installed."""

    def __init__(self, directory: Path, kind: str, arch: str, suite: str | None = None) -> None:
        self.archives = directory / "cache/archives"
        lines = sources(kind, suite)
        for name in ("lists/partial", "cache/archives/partial", "empty"):
            (directory / name).mkdir(parents=True, exist_ok=True)
        (directory / "status").touch()
        (directory / "sources.list").write_text("\n".join(lines) + "\n")
        settings = {
            "Dir::Etc::SourceList": directory / "sources.list",
            "Dir::Etc::SourceParts": directory / "empty",
            "Dir::State::Lists": directory / "lists",
            "Dir::State::status": directory / "status",
            "Dir::Cache": directory / "cache",
            "APT::Architecture": arch,
            "APT::Architectures": arch,
            "APT::Sandbox::User": getpass.getuser(),
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
        }
        self._options = [f"-o{key}={value}" for key, value in settings.items()]
        self.get("update")

    def get(self, *arguments: str, cwd: Path | None = None) -> None:
        run(["apt-get", "-qq", *self._options, *arguments], cwd=cwd)

    def names(self, prefix: str) -> str:
        """The packages whose names start so, one a line."""
        return run(["apt-cache", *self._options, "pkgnames", prefix])
