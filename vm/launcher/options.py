# SPDX-License-Identifier: MIT
"""The command line."""

import argparse
import re
from pathlib import Path

from .tree import OVERLAYS


def _assignment(text: str) -> str:
    if not re.match(r"[A-Za-z_][\w-]*=", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return text


def _directory(text: str) -> str:
    if not text or not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a directory")
    return text


def _module(text: str) -> Path:
    try:
        with open(text, "rb") as file:
            header = file.read(20)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error.strerror}") from error
    if header[:4] != b"\x7fELF" or header[16:] != b"\x01\x00\xb7\x00":
        raise argparse.ArgumentTypeError(f"{text!r} is not an arm64 kernel module; "
                                         "build it against the tree that --kernel-dir prints")
    return Path(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d*)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev vm", usage="%(prog)s [OPTION]... [-- COMMAND...]", allow_abbrev=False,
        description="Boots the virtual Mac, loads the driver, and runs COMMAND or a shell as root.",
        epilog="See docs/virtual-mac.md.")
    add = parser.add_argument
    add("--soc", choices=list(OVERLAYS), default="t8103")
    add("--kernel", choices=["base", "debug"], default="base")
    add("--tree", choices=["three-node", "one-node", "clock"], default="three-node")
    add("--share", metavar="DIR", type=_directory, action="append", default=[],
        help="show DIR in the guest, at the same path")
    driver = parser.add_mutually_exclusive_group()
    driver.add_argument("--module", metavar="FILE.ko", type=_module, help="load this driver")
    driver.add_argument("--no-module", action="store_true", help="build and load no driver")
    add("--no-load", action="store_true", help="leave loading $ANE_MODULE to COMMAND")
    add("--no-firmware", action="store_true", help="install no firmware image on the M2 family")
    add("--param", metavar="NAME=VALUE", type=_assignment, action="append", default=[],
        help="a module parameter")
    add("--target", metavar="NAME", action="append", default=[],
        help="also build this target in build/arm64")
    add("--no-tools", action="store_true", help="do not build the arm64 ane")
    add("--no-leak-check", action="store_true", help="skip the debug kernel's final scan")
    add("--model", metavar="COMMAND", action="append", default=[],
        help="a command for the model, such as 'duration 100'")
    add("--env", metavar="NAME=VALUE", type=_assignment, action="append", default=[],
        help="a variable for COMMAND")
    add("--timeout", metavar="SECONDS", type=_seconds, help="end the guest after this long")
    add("--trace", metavar="FILE", help="record every register access")
    add("--console", metavar="FILE", help="record the kernel's log")
    add("--gdb", action="store_true", help="wait for gdb before running COMMAND")
    add("--cpus", type=int, choices=range(1, 5), default=2)
    add("--append", metavar="TEXT", action="append", default=[],
        help="more for the kernel's command line")
    add("--icount", action="store_true", help="one CPU, with 1 ns of virtual time an instruction")
    add("--kernel-dir", action="store_true", help="print the tree to build a module against")
    add("--build-only", action="store_true", help="build, and do not boot")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = _parser()
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    options.command += arguments[split if options.command else split + 1:]
    if options.tree not in OVERLAYS[options.soc]:
        socs = [soc for soc, shapes in OVERLAYS.items() if options.tree in shapes]
        parser.error(f"--tree {options.tree} needs --soc {' or '.join(socs)}")
    if options.param and (options.no_load or options.no_module):
        parser.error("--param has no effect unless the driver is loaded")
    return options
