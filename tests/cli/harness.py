# SPDX-License-Identifier: MIT
"""Runs the tool that $ANE_TOOL names (default: ane), on $ANE_DEVICE, in a fresh directory."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

TOOL = os.environ.get("ANE_TOOL", "ane")
SHAPE = (1, 4, 3, 5)
A = np.arange(60, dtype=np.float16).reshape(SHAPE)
B = np.full(SHAPE, 3, dtype=np.float16)
# The first port of hostile.hwx, and what no terminal may be sent.
HOSTILE = b'a="<b>\\\x1b[2J\n\x7f\xc2\x9b\xe2"{}%s'
CONTROLS = r"[\x00-\x09\x0b-\x1f\x7f-\x9f]"


def sample(name):
    """A program from tests/runtime/make_samples.cpp."""
    return Path(os.environ["ANE_SAMPLES"], name)


def run_tool(*arguments, **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([TOOL, *arguments], stderr=subprocess.PIPE, timeout=120, **options)


class ToolTest(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(directory.name)
        np.save("a.npy", A)
        np.save("b.npy", B)

    def succeeds(self, *arguments, **options):
        done = run_tool(*arguments, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done

    def report(self, *arguments):
        return json.loads(self.succeeds(*arguments, "--json").stdout)

    def fails(self, texts, *arguments, status=1, **options):
        """The command fails, says all of `texts`, and leaves the directory as it was."""
        before = self.snapshot()
        done = run_tool(*arguments, **options)
        self.assertEqual(done.returncode, status, done.stderr)
        for text in [texts] if isinstance(texts, str) else texts:
            self.assertIn(text, done.stderr.decode())
        self.assertEqual(self.snapshot(), before)
        return done

    def listing(self, program, *options):
        return self.succeeds("disasm", program, *options).stdout.decode("ascii")

    def assemble(self, text, *options, output="edited.hwx"):
        self.succeeds("asm", "-", "-o", output, *options, input=text.encode())
        return output

    def edit(self, program, changes, task=0):
        """Gives fields of one task other values, and returns the new program."""
        parts = re.split(r"(?m)^(?=task |weights |end$)", self.listing(program))
        for name, value in changes.items():
            parts[task + 1] = re.sub(rf"(?m)^  {re.escape(name)} = .*\n", "", parts[task + 1])
            parts[task + 1] += f"{name} = {value}\n"
        return self.assemble("".join(parts))

    def network(self):
        """From image.npy: a strided convolution, a table, an addition and a mean."""
        np.save("image.npy", np.linspace(-1, 1, 192, dtype=np.float16).reshape(1, 3, 8, 8))
        self.succeeds("convert", sample("two-procedures.hwx"), "-p", "net", "-o", "net.hwx")
        return "net.hwx"

    def snapshot(self):
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def assert_holds(self, path, expected):
        tensor = np.load(path)
        self.assertEqual((tensor.dtype, tensor.shape), (np.float16, expected.shape))
        np.testing.assert_array_equal(tensor, expected)
