# SPDX-License-Identifier: MIT
"""Runs the native tests, the sanitizer's and the virtual Mac's, and counts their cases."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from vm.launcher.cache import CHECKOUT, JOBS, Failure

from .project import BUILD, configure
from .results import Tally

STAGES = ("native", "sanitize", "vm")
SANITIZE_OPTIONS: dict[str, str | bool] = {
    "b_sanitize": "address,undefined", "b_lundef": False, "optimization": "1"}
GUEST_TESTS = ("tests/uapi/uapi_test", "tests/vm/driver_test")
VM_UNAVAILABLE = 77


def find_corpus() -> str:
    setting = os.environ.get("ANE_CORPUS")
    if setting is None:
        beside = CHECKOUT.parent / "shared/corpus"
        return str(beside) if beside.is_dir() else ""
    if setting and not Path(setting).is_dir():
        raise Failure(f"ANE_CORPUS: {setting} is not a directory. Leave it empty to go without")
    return setting and str(Path(setting).resolve())


def meson_test(tally: Tally, stage: str, directory: Path, *selection: str) -> None:
    log = directory / f"meson-logs/{stage}.json"
    log.unlink(missing_ok=True)
    failures = len(tally.failed)
    status = subprocess.call(["meson", "test", "-C", directory, "--print-errorlogs",
                              "--logbase", stage, *selection])
    if log.exists():
        tally.add_log(log, stage)
    if status and len(tally.failed) == failures:
        tally.failed.append(f"{stage}: the build")


def run_stage(tally: Tally, stage: str, options: dict[str, str | bool], strict: bool) -> None:
    if stage == "sanitize":
        configure(BUILD / "sanitize", {**options, **SANITIZE_OPTIONS})
        os.environ.setdefault("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1")
        meson_test(tally, stage, BUILD / "sanitize", "--suite", "sanitize")
        return
    configure(BUILD, options)
    if stage == "native":
        if subprocess.call(["ninja", "-C", BUILD, f"-j{JOBS}"]):
            raise Failure("the build failed")
        meson_test(tally, stage, BUILD, "--no-suite", "vm")
        return
    # Built first, so that no test's time limit has to allow for a kernel build.
    for kernel in ("base", "debug"):
        status = subprocess.call([CHECKOUT / "vm/run", "--build-only", "--kernel", kernel,
                                  *(f"--target={target}" for target in GUEST_TESTS)])
        if status == VM_UNAVAILABLE and not strict:
            tally.skipped.append("vm: all, as the virtual Mac cannot be built on this machine")
            return
        if status:
            raise Failure("the virtual Mac could not be built")
    meson_test(tally, stage, BUILD, "--suite", "vm")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test", description=__doc__)
    parser.add_argument("--only", action="append", choices=STAGES, help="run this stage alone")
    parser.add_argument("--strict", action="store_true",
                        help="fail on a compiler warning, and without the VM or the corpus")
    arguments = parser.parse_args()

    tally = Tally()
    try:
        corpus = os.environ["ANE_CORPUS"] = find_corpus()
    except Failure as error:
        parser.error(str(error))
    if arguments.strict and not corpus:
        tally.failed.append("there is no corpus: set ANE_CORPUS to its directory")
    options: dict[str, str | bool] = {
        "tests": "enabled", "corpus": corpus, "werror": arguments.strict}
    for stage in arguments.only or STAGES:
        start = time.monotonic()
        print(f"== {stage} tests", flush=True)
        try:
            run_stage(tally, stage, options, arguments.strict)
        except Failure as error:
            print(error, flush=True)
            tally.failed.append(f"{stage}: {str(error).splitlines()[-1]}")
        print(f"== {stage} tests took {time.monotonic() - start:.0f} s\n", flush=True)
    print(tally.report())
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
