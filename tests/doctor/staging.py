# SPDX-License-Identifier: MIT
"""Makes the files that ane doctor reads."""

import os
import struct
from pathlib import Path

FIRST_RUN = "etc/modprobe.d/ane-first-run.conf"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def put(path, contents=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(os.fsencode(contents))


def module_file(*info):
    """An ELF file with nothing but what modinfo shows."""
    names, text = b"\0.modinfo\0.shstrtab\0", "".join(line + "\0" for line in info).encode()
    sections = [(0, 0, 0, 0), (1, 1, 256, len(text)), (10, 3, 256 + len(text), len(names))]
    return b"".join([
        struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 1, 183, 1, 0, 0, 64, 0,
                    64, 0, 0, 64, 3, 2),
        *(struct.pack("<II16xQQ24x", *section) for section in sections), text, names])


def install_module(directory, contents):
    """What depmod would leave for this one module. The guest has no depmod that writes indexes."""
    put(f"{directory}/updates/ane.ko", contents)
    header = struct.pack(">II", 0xB007F457, 0x20001)
    put(f"{directory}/modules.dep.bin", header + struct.pack(">I4sII", 0xC000000C, b"ane", 1, 0)
        + b"updates/ane.ko:\0")


def fail_dkms_build(root, release):
    put(f"{root}/var/lib/dkms/ane/0.1.0/source/dkms.conf")
    put(f"{root}/lib/modules/{release}/build/Makefile")
    put(f"{root}/var/lib/dkms/ane/0.1.0/build/make.log",
        f"DKMS make.log for ane-0.1.0 for kernel {release} (aarch64)\n"
        "ane_sched.c:9:2: error: too few arguments\n")
