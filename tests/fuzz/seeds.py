# SPDX-License-Identifier: MIT
"""Writes a directory of valid inputs for each fuzz target."""

import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(CHECKOUT / name) for name in ("", "tests/cli", "tests/fw")]
import vectors  # noqa: E402
from image_test import BIA, IMAGES, der, im4p  # noqa: E402
from info_test import coredump  # noqa: E402

out, tool, program_seeds, samples, onnx_prefix = map(Path, sys.argv[1:])


def write(target, seeds):
    (out / target).mkdir(parents=True)
    for number, seed in enumerate(seeds):
        (out / target / str(number)).write_bytes(seed)


def ane(*arguments):
    return subprocess.run([tool.absolute(), *arguments], check=True, capture_output=True).stdout


def as_anec(program):
    ane("convert", program, "-o", out / "converted.anec")
    return (out / "converted.anec").read_bytes()


def saved(array, version):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def archive(member, compression):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as zipped:
        zipped.writestr(f"Firmware/ane/{BIA}.im4p", member)
    return file.getvalue()


def hex_rows(data):
    return "".join(f"{at:08x}: {data[at:at + 16].hex(' ')}\n"
                   for at in range(0, len(data), 16)).encode()


shutil.rmtree(out, ignore_errors=True)
write("hwx", [path.read_bytes() for path in sorted(samples.glob("*.hwx"))
              if path.stat().st_size < 100_000])
write("descriptors", [])
subprocess.run([program_seeds.absolute(), out], check=True)
programs = sorted(out.glob("hwx/encoded*"))
write("anec", map(as_anec, programs))
write("assembler", [ane("disasm", path) for path in programs])
write("npy", [saved(np.arange(12).reshape(2, 3, 2).astype(dtype, order=order), (major, 0))
              for dtype, order, major in [("<f2", "C", 1), (">f8", "F", 2), ("<i4", "F", 3),
                                          ("u1", "C", 1), ("?", "C", 1), ("<f4", "C", 1)]])
start = IMAGES[BIA][:1024]
write("image", [start, im4p(start), der(0x30, der(0x16, b"IMG4") + im4p(start)),
                *(archive(im4p(start), way) for way in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))])
dumps = [(0, vectors.rings()), (1, bytes(range(128))), (2, vectors.load_program()),
         (2, vectors.call()), (2, vectors.event(1)), (3, vectors.TEXT),
         *((kind, section) for kind in range(4, 12)
           for section in (vectors.GENERIC, vectors.OPERATION, vectors.PROCEDURE))]
write("rings", [bytes([2 * kind]) + form(dump) for kind, dump in dumps
                for form in (bytes, hex_rows) if len(form(dump)) < 100_000])
write("traces", [vectors.trace(*vectors.ONE_RUN), vectors.trace(*vectors.ONE_RUN[:6]), coredump(),
                 (CHECKOUT / "firmware-notes/rounding.fw").read_bytes()])
write("onnx", [path.read_bytes() for path in sorted(onnx_prefix.glob(
    "lib/python3.11/site-packages/onnx/backend/test/data/node/*/model.onnx"))
    if path.stat().st_size < 2000])
