# SPDX-License-Identifier: MIT
"""Times `ane compile` beside ONNX Runtime, and on models of two sizes. Prints JSON."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time

import onnxruntime as ort

import models
from builder import Graph
from harness import TOOL

ROUNDS = 5
# A child's peak memory starts from its parent's, so a small parent measures it.
MEASURE = ("import resource, subprocess, sys;"
           "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
           "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)")


def compile_command(path):
    return [TOOL, "compile", path, "-o", "program.hwx"]


def compile_model(path):
    subprocess.run(compile_command(path), stdout=subprocess.DEVNULL, check=True)


def open_model(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1  # or its idle threads would spin, and count
    ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def cpu_seconds(step, path):
    """The least of some rounds. Unlike the clock's, it does not depend on the machine's load."""
    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def once():
        start = now()
        step(path)
        return now() - start

    return min(once() for _ in range(ROUNDS))


def peak_memory(_, path):
    command = [sys.executable, "-S", "-c", MEASURE, *compile_command(path)]
    return int(subprocess.check_output(command))


def tower(blocks):
    g = Graph()
    x = g.input("x", [1, 64, 14, 14])
    for _ in range(blocks):
        x = g.Add(x, g.Relu(models.conv(g, x, 64, 64, 3)))
    return g.output(x).save(f"tower{blocks}.onnx")


def main():
    resnet, small, large = models.resnet18().save(), tower(100), tower(800)
    ratio = cpu_seconds(compile_model, resnet) / cpu_seconds(open_model, resnet)
    results = [{"name": "compile ResNet-18 / open it in ONNX Runtime", "ratio": ratio,
                "at_most": 5}]
    for name, measure in (("time", cpu_seconds), ("memory", peak_memory)):
        ratio = measure(compile_model, large) / measure(compile_model, small) / 8
        results.append({"name": f"compile {name} per layer, 800 layers / 100 layers",
                        "ratio": ratio, "at_most": 1.5})
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        main()
