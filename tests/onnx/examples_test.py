# SPDX-License-Identifier: MIT
"""Each example checks its own result, and says so in its exit status."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

from harness import ToolTest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/onnx"


class Examples(ToolTest):
    def check(self, name, text):
        done = subprocess.run([sys.executable, "-B", EXAMPLES / name], capture_output=True,
                              text=True, env={**os.environ, "XDG_CACHE_HOME": os.getcwd()})
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertIn(text, done.stdout)

    def test_classifier(self):
        self.check("classify.py", "0 nodes stayed on the CPU")

    def test_decode_loop(self):
        self.check("decode.py", "the logits differ")

    def test_fourier_transform(self):
        self.check("dft.py", "[440, 1234]")

    def test_training(self):
        self.check("train.py", "the loss fell")


if __name__ == "__main__":
    unittest.main()
