# SPDX-License-Identifier: MIT
"""ONNX's own operator tests, through the provider. With --table, prints the table for the docs."""

import collections
import functools
import sys
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reference import cpu_nodes, on_cpu, open_session, rms

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
DOCS = Path(__file__).resolve().parents[2] / "docs/onnx.md"
# An element may be off by this share of its own magnitude plus its tensor's RMS.
TOLERANCE = 0.005

ON_THE_ENGINE = """Abs Add And Attention AveragePool BatchNormalization Cast CastLike Celu Clip
    Concat Conv ConvTranspose DepthToSpace DequantizeLinear Div Dropout Einsum Elu Erf Exp Expand
    Flatten Gather Gelu Gemm GlobalAveragePool GlobalMaxPool GroupNormalization HardSigmoid
    HardSwish Identity InstanceNormalization LRN LayerNormalization LeakyRelu Log LogSoftmax
    LpNormalization MatMul Max MaxPool Mean MeanVarianceNormalization Min Mish Mul Neg Not Or PRelu
    Pad Pow RMSNormalization Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMin ReduceSum ReduceSumSquare Relu Reshape Resize Selu Sigmoid Slice Softmax
    Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Swish Tanh Tile Transpose Trilu
    Unsqueeze Upsample Where""".split()
# These are computed while compiling, so their result is fed to a node that runs on the engine.
FOLDED = """Ceil Constant ConstantOfShape Cos CumSum Equal Floor Greater GreaterOrEqual Less
    LessOrEqual Mod NonZero Range ReduceProd Round ScatterND Shape Sign Sin Size Xor""".split()
# The inputs that stay inputs. For the other operators it is the first, and the rest are weights.
DATA = {op: slice(None) for op in
        "Add And Concat Div Einsum MatMul Max Mean Min Mul Or Pow Sub Sum".split()}
DATA |= {"Attention": slice(3), "Where": slice(1, None)} | {op: slice(0) for op in FOLDED}
# Their inputs run from 10000 to 10003, which are one number in fp16. So they are compared with the
# CPU provider on the inputs that the engine gets.
BEYOND_FP16 = ("test_logsoftmax_large_number", "test_softmax_large_number")
COLUMNS = ("Engine", "Fell back", "Not opened", "Failed")


def read_tensors(folder, prefix, count):
    return [onnx.load_tensor(folder / f"test_data_set_0/{prefix}_{i}.pb") for i in range(count)]


def make_constant(graph, tensors, op):
    """Returns the feeds for the inputs that remain."""
    data = [value.name for value in graph.input][DATA.get(op, slice(1))]
    feeds = {}
    for value, tensor in zip(list(graph.input), tensors):
        if value.name in data:
            feeds[value.name] = numpy_helper.to_array(tensor)
        else:
            tensor.name = value.name
            graph.initializer.append(tensor)
            graph.input.remove(value)
    return feeds


def add_to_zero(graph):
    graph.input.append(helper.make_tensor_value_info("zero", onnx.TensorProto.FLOAT, []))
    graph.node.extend([
        helper.make_node("Cast", [graph.output[0].name], ["real"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Add", ["real", "zero"], ["total"])])
    graph.output[0].CopyFrom(helper.make_tensor_value_info("total", onnx.TensorProto.FLOAT, None))


def agrees(actual, expected):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    # The engine has no NaN, and what fp16 cannot hold is infinite.
    wanted = np.where(abs(expected) >= 65520, expected * np.inf, expected).astype(np.float64)
    close = np.isclose(actual, wanted, TOLERANCE, TOLERANCE * rms(wanted[np.isfinite(wanted)]))
    return bool(np.all(close | np.isnan(wanted)))


def outcome(folder, model, op):
    graph = model.graph
    if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
        return "Not opened"
    expected = list(map(numpy_helper.to_array, read_tensors(folder, "output", len(graph.output))))
    feeds = make_constant(graph, read_tensors(folder, "input", len(graph.input)), op)
    # The package stamps its cases with versions that are newer than ONNX Runtime.
    model.ir_version = min(model.ir_version, 13)
    model.opset_import[0].version = min(model.opset_import[0].version, 25)
    if op in FOLDED:
        add_to_zero(graph)
        feeds["zero"] = np.zeros((), np.float32)
        expected = [expected[0].astype(np.float32)]
    source = model.SerializeToString()
    try:
        session = open_session(source, optimise=False, min_work=0)
        actual = session.run(None, feeds)
    except Exception as error:
        try:
            on_cpu(source, feeds)
        except Exception:
            return "Not opened"
        print(folder.name, error, file=sys.stderr)
        return "Failed"
    if cpu_nodes(session) or not session.placement:
        return "Fell back"
    if folder.name in BEYOND_FP16:
        expected = on_cpu(source, {name: np.float32(np.float16(x)) for name, x in feeds.items()})
    return "Engine" if all(map(agrees, actual, expected)) else "Failed"


@functools.cache
def results():
    """For each operator, the names of its cases under each outcome."""
    found = collections.defaultdict(lambda: collections.defaultdict(list))
    for folder in sorted(CASES.iterdir()):
        if "_expanded" in folder.name:
            continue
        model = onnx.load(folder / "model.onnx")
        op = model.graph.node[-1].op_type
        if op in ON_THE_ENGINE + FOLDED:
            with np.errstate(all="ignore"):
                found[op][outcome(folder, model, op)].append(folder.name)
    return found


def table():
    counts = {op: [len(cases[column]) for column in COLUMNS] for op, cases in results().items()}
    rows = [[op + " \\*" * (op in FOLDED), *counts[op]] for op in sorted(counts)]
    rows.append(["**All**", *map(sum, zip(*counts.values()))])
    half = (len(rows) + 1) // 2
    rows += [[""] * 5] * (len(rows) % 2)
    lines = [["Operator", *COLUMNS] * 2, ["---", *["--:"] * 4] * 2]
    lines += [left + right for left, right in zip(rows[:half], rows[half:])]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


class Conformance(unittest.TestCase):
    maxDiff = None

    def test_none_fails(self):
        self.assertEqual([name for cases in results().values() for name in cases["Failed"]], [])

    def test_each_operator_runs_on_the_engine(self):
        self.assertEqual([op for op in ON_THE_ENGINE + FOLDED if not results()[op]["Engine"]], [])

    @unittest.skipUnless(onnx.__version__ == "1.22.0", "the docs count the cases of ONNX 1.22.0")
    def test_the_docs_have_these_counts(self):
        self.assertEqual(set(table().splitlines()) - set(DOCS.read_text().splitlines()), set(),
                         "replace the table in docs/onnx.md with the output of --table")


if __name__ == "__main__":
    if sys.argv[1:] == ["--table"]:
        print(table(), end="")
    else:
        unittest.main()
