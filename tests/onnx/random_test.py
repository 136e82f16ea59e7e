# SPDX-License-Identifier: MIT
"""Seeded random graphs with odd shapes run wholly on the engine, and agree with the CPU provider.

$ANE_SEEDS, as FIRST:END, chooses other graphs. A failure prints its graph.
"""

import math
import os
import unittest

import numpy as np
import onnx

from builder import Graph
from reference import ModelTest, cpu_nodes, on_cpu, open_session

SEEDS = range(*map(int, os.environ.get("ANE_SEEDS", "0:300").split(":")))
SIZES = [1, 2, 3, 5, 7, 8, 9, 13, 17, 19, 31, 33, 37, 65, 130]
MOST_ELEMENTS = 20000


class RandomGraph(Graph):
    """Each step takes a value and its shape, and gives the same, or None if it does not apply.

    Steps keep values near 1 and well conditioned, so that any large error is the compiler's.
    """

    def __init__(self, seed):
        super().__init__(seed, opset=(11, 13, 17, 18, 21, 23)[seed % 6])
        shape = self.odd_shape(self.pick([1, 2, 3, 3, 4, 4, 4, 4, 5]))
        self.values = [(self.input("x", shape), shape)]
        steps = [name for name in dir(self) if name.startswith("step_")]
        length = self.pick(range(2, 8))
        while len(self.values) < length:
            x, shape = self.values[-1] if self.pick(range(4)) else self.pick(self.values)
            self.values += filter(None, [getattr(self, self.pick(steps))(x, list(shape))])
        read = {name for node in self.nodes for name in node.input}
        for value, _ in self.values[1:]:
            if value not in read or not self.pick(range(6)):
                self.output(value)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def odd_shape(self, rank):
        while math.prod(shape := [self.pick(SIZES) for _ in range(rank)]) > MOST_ELEMENTS:
            pass
        return shape

    def operand(self, shape, scale=1.0):
        """A constant, or a new input."""
        if self.pick([0, 1]):
            return self.normal(*shape, scale=scale)
        value = self.input(f"x{len(self.inputs)}", shape)
        return value if scale == 1 else self.Mul(value, scale)

    def with_axes(self, op, x, axes, since, **attributes):
        make = getattr(self, op)
        if self.opset < since:
            return make(x, axes=axes, **attributes)
        return make(x, axes, **attributes)

    def window(self, shape):
        kernel, strides, dilations, pads, sizes = [], [], [], [], []
        for size in shape[2:]:
            kernel.append(self.pick([1, 2, 3, 3, 5]))
            strides.append(self.pick([1, 1, 2, 3]))
            dilations.append(self.pick([1, 1, 1, 2]))
            pads.append([self.pick(range(kernel[-1])) for _ in range(2)])
            room = size + sum(pads[-1]) - (kernel[-1] - 1) * dilations[-1] - 1
            sizes.append(room // strides[-1] + 1 if size >= kernel[-1] * dilations[-1] else 0)
        return kernel, {"strides": strides, "dilations": dilations,
                        "pads": [pad[side] for side in (0, 1) for pad in pads]}, sizes

    def step_activation(self, x, shape):
        names = ["Relu", "Sigmoid", "Tanh", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign",
                 "HardSigmoid", "Erf", "Abs", "Neg", "Identity"]
        names += ["HardSwish"] * (self.opset >= 14) + ["Mish", "Gelu"] * (self.opset >= 20)
        return getattr(self, self.pick(names))(x), shape

    def step_function(self, x, shape):
        name = self.pick(["Sqrt", "Reciprocal", "Log", "Exp", "Pow", "Clip"])
        if name in ("Exp", "Clip"):
            x = self.Clip(x, -1.25, 1.5)
            return self.Exp(x) if name == "Exp" else x, shape
        x = self.Add(self.Abs(x), 0.25)
        return getattr(self, name)(x, *[self.pick([0.5, 1.5, -1.0])] * (name == "Pow")), shape

    def step_arithmetic(self, x, shape):
        name = self.pick(["Add", "Sub", "Mul", "Div", "Max", "Min"])
        twins = [value for value, other in self.values if other == shape and value != x]
        if twins and name in ("Add", "Mul", "Max") and self.pick([0, 1]):
            other = self.pick(twins)
        else:
            other = self.operand([self.pick([size, size, 1])
                                  for size in shape[self.pick(range(len(shape) + 1)):]])
        if name == "Div":
            return self.Div(x, self.Add(self.Abs(other), 0.5)), shape
        return getattr(self, name)(*self.pick([(x, other), (other, x)])), shape

    def step_convolution(self, x, shape):
        kernel, attributes, sizes = self.window(shape)
        if len(shape) not in (3, 4) or 0 in sizes:
            return None
        groups = self.pick([1, 1] + [n for n in range(2, shape[1] + 1) if shape[1] % n == 0])
        filters = groups * self.pick([1, 1, 2, 3] if groups > 1 else SIZES[:12])
        fan = [shape[1] // groups, *kernel]
        operands = [self.normal(filters, *fan, scale=math.prod(fan) ** -0.5), self.normal(filters)]
        return (self.Conv(x, *operands[:self.pick([1, 2])], group=groups, **attributes),
                [shape[0], filters, *sizes])

    def step_transposed_convolution(self, x, shape):
        kernel, attributes, _ = self.window(shape)
        extra = [self.pick(range(stride)) for stride in attributes["strides"]]
        strides, dilations, pads = attributes.values()
        sizes = [(size - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1 + extra[i]
                 - sum(pads[i::len(kernel)]) for i, size in enumerate(shape[2:])]
        if len(shape) not in (3, 4) or min(sizes) < 1 or math.prod(shape) > MOST_ELEMENTS // 4:
            return None
        groups, each = self.pick([1, 1, shape[1]]), self.pick([1, 2, 3])
        weights = self.normal(shape[1], each, *kernel, scale=(shape[1] // groups) ** -0.5)
        return (self.ConvTranspose(x, weights, self.normal(groups * each), group=groups,
                                   output_padding=extra, **attributes),
                [shape[0], groups * each, *sizes])

    def step_pool(self, x, shape):
        kernel, attributes, sizes = self.window(shape)
        if len(shape) not in (3, 4) or 0 in sizes:
            return None
        if self.pick([0, 1]):
            return self.MaxPool(x, kernel_shape=kernel, **attributes), shape[:2] + sizes
        if set(attributes.pop("dilations")) != {1}:
            name = self.pick(["GlobalAveragePool", "GlobalMaxPool"])
            return getattr(self, name)(x), shape[:2] + [1] * len(sizes)
        return (self.AveragePool(x, kernel_shape=kernel, count_include_pad=self.pick([0, 1]),
                                 **attributes), shape[:2] + sizes)

    def step_product(self, x, shape):
        size = self.pick(SIZES[:12])
        if len(shape) == 2 and self.pick([0, 1]):
            weights = self.operand([size, shape[1]], shape[1] ** -0.5)
            return self.Gemm(x, weights, self.normal(size), transB=1, beta=0.5), [shape[0], size]
        batch = self.pick([[], shape[:-2], [self.pick([1, n]) for n in shape[:-2]]])
        if len(shape) > 1 and not self.pick(range(3)):
            other = self.operand([*batch, size, shape[-2]], shape[-2] ** -0.5)
            return self.MatMul(other, x), [*shape[:-2], size, shape[-1]]
        other = self.operand([*batch, shape[-1], size], shape[-1] ** -0.5)
        return self.MatMul(x, other), [*shape[:-1], size]

    def step_norm(self, x, shape):
        axis = self.pick(range(len(shape)))
        name = self.pick(["Softmax", "BatchNormalization", "InstanceNormalization"]
                         + ["LayerNormalization"] * (self.opset >= 17)
                         + ["RMSNormalization"] * (self.opset >= 23))
        if name == "Softmax":
            return self.Softmax(self.Tanh(x), axis=axis), shape
        if name == "BatchNormalization" and len(shape) > 1:
            return self.BatchNormalization(x, *(self.uniform(shape[1]) for _ in range(4))), shape
        if name == "InstanceNormalization" and len(shape) > 2:
            scale, shift = self.uniform(shape[1]), self.uniform(shape[1])
            return self.InstanceNormalization(x, scale, shift, epsilon=0.1), shape
        if name in ("LayerNormalization", "RMSNormalization"):
            weights = [self.uniform(*shape[axis:]) for _ in range(1 + (name[0] == "L"))]
            return getattr(self, name)(x, *weights, axis=axis, epsilon=0.1), shape
        return None

    def step_reduction(self, x, shape):
        axes = sorted({self.pick(range(len(shape))) for _ in range(self.pick([1, 1, 2, 3]))})
        name = self.pick(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"])
        keep = len(axes) == len(shape) or self.pick([False, True])
        x = self.with_axes(name, x, axes, 13 if name == "ReduceSum" else 18, keepdims=int(keep))
        if name in ("ReduceSum", "ReduceL2"):
            count = float(math.prod(shape[axis] for axis in axes))
            x = self.Div(x, count if name == "ReduceSum" else math.sqrt(count))
        return self.Add(x, 0.5), [1 if axis in axes else size for axis, size in enumerate(shape)
                                  if keep or axis not in axes]

    def step_concat(self, x, shape):
        axis = self.pick(range(len(shape)))
        other = [*shape[:axis], self.pick(SIZES[:8]), *shape[axis + 1:]]
        parts = (x, self.operand(other)) + (x,) * self.pick([0, 1])
        shape[axis] = other[axis] + shape[axis] * (len(parts) - 1)
        return self.Concat(*parts[::self.pick([1, -1])], axis=axis - len(shape)), shape

    def step_slice(self, x, shape):
        axis = self.pick(range(len(shape)))
        size = shape[axis]
        start, end = self.pick(range(size)), self.pick(range(-size, size + 3))
        if self.opset >= 13 and start > 0 and not self.pick(range(3)):
            shape[axis] -= start
            return self.Split(x, [start, size - start], axis=axis, outputs=2)[1], shape
        step = self.pick([1, 1, 1, 2, 3, -1, -2])
        shape[axis] = len(range(size)[start:end:step])
        return (self.Slice(x, [start], [end], [axis], [step]), shape) if shape[axis] else None

    def step_pad(self, x, shape):
        mode = self.pick(["constant", "constant", "edge", "reflect"])
        pads = [min(self.pick([0, 0, 1, 2]), size - 1) for size in shape * 2]
        return (self.Pad(x, pads, self.pick([0.0, -1.5]), mode=mode),
                [size + sum(pads[i::len(shape)]) for i, size in enumerate(shape)])

    def step_transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        return self.Transpose(x, perm=order), [shape[axis] for axis in order]

    def step_reshape(self, x, shape):
        left, sizes = math.prod(shape), []
        for _ in range(self.pick(range(5))):
            sizes.append(self.pick([n for n in range(1, 140) if left % n == 0]))
            left //= sizes[-1]
        return self.Reshape(x, [*sizes, -1]), [*sizes, left]

    def step_expand(self, x, shape):
        if len(shape) == 5:
            return None
        axis = self.pick(range(len(shape) + 1))
        shape.insert(axis, self.pick([1, 2, 3]))
        return self.Expand(self.with_axes("Unsqueeze", x, [axis], 13), shape), shape

    def step_gather(self, x, shape):
        axis = self.pick(range(len(shape)))
        indices = self.random.integers(-shape[axis], shape[axis], self.pick([1, 2, 5]))
        shape[axis] = len(indices)
        return self.Gather(x, indices, axis=axis), shape

    def step_resize(self, x, shape):
        if len(shape) != 4 or math.prod(shape) > MOST_ELEMENTS // 2:
            return None
        scales = [1.0, 1.0] + [self.pick([1.0, 1.5, 2.0, 2.0, 3.0] + [0.5] * (size > 1))
                               for size in shape[2:]]
        mode = self.pick(["asymmetric", "half_pixel", "align_corners"])
        rounding = self.pick(["floor", "round_prefer_floor", "round_prefer_ceil"])
        return (self.Resize(x, np.float32([]), scales, coordinate_transformation_mode=mode,
                            nearest_mode=rounding),
                [int(size * scale) for size, scale in zip(shape, scales)])


class RandomGraphs(ModelTest):
    def test_they_agree(self):
        for seed in SEEDS:
            graph = RandomGraph(seed)
            with self.subTest(seed=seed):
                try:
                    self.check(graph, seed)
                except Exception:
                    print(seed, [shape for _, shape in graph.values],
                          onnx.helper.printable_graph(graph.graph()))
                    raise

    def check(self, graph, seed):
        session = open_session(graph.bytes(), optimise=False)
        self.assertEqual(cpu_nodes(session), {})
        feeds = {name: array.astype(np.float16).astype(np.float32)
                 for name, array in graph.feeds().items()}
        expected = on_cpu(graph.bytes(), feeds)
        self.assert_agree(session.run(None, feeds), expected)
        if seed % 5 == 0:
            target = f"--target={('m1', 'm2')[seed % 2]}"
            self.assert_agree(self.with_tool(graph.save(), feeds, len(expected), target), expected)


if __name__ == "__main__":
    unittest.main()
