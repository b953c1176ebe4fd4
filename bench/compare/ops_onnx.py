"""Write a serving model as ONNX. Tensors are names; ONNX Runtime cancels the layout transposes."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import peer
from onnx import helper, numpy_helper
from workloads import NORM_EPSILON, WORKLOADS, Array, Tensor, Weights, Workload


class Ops:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def name(self, value: Tensor) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def op(self, kind: str, *inputs: Tensor, **attributes: Any) -> str:
        self.nodes.append(
            helper.make_node(kind, [*map(self.name, inputs)], [f"t{len(self.nodes)}"], **attributes)
        )
        return str(self.nodes[-1].output[0])

    def spatial(self, kind: str, x: str, *inputs: Tensor, **attributes: Any) -> str:
        return self.transpose(
            self.op(kind, self.transpose(x, (0, 3, 1, 2)), *inputs, **attributes), (0, 2, 3, 1)
        )

    def conv(self, x: str, w: Tensor, b: Tensor, stride: int) -> str:
        return self.spatial("Conv", x, w.transpose(3, 2, 0, 1), b, **window(w.shape[0], stride))

    def max_pool(self, x: str, size: int) -> str:
        return self.spatial("MaxPool", x, **window(size, 2))

    def mean_pool(self, x: str) -> str:
        return self.op("Flatten", self.op("GlobalAveragePool", self.transpose(x, (0, 3, 1, 2))))

    def matmul(self, a: str, b: Tensor, transpose_b: bool = False) -> str:
        return self.op("MatMul", a, self.transpose(b, (0, 1, 3, 2)) if transpose_b else b)

    def dense(self, x: str, w: Tensor, b: Tensor) -> str:
        return self.add(self.matmul(x, w), b)

    def layer_norm(self, x: str, gain: Tensor, b: Tensor) -> str:
        return self.op("LayerNormalization", x, gain, b, epsilon=NORM_EPSILON)

    def transpose(self, x: str, order: tuple[int, ...]) -> str:
        return self.op("Transpose", x, perm=order)

    def reshape(self, x: str, shape: tuple[int, ...]) -> str:
        return self.op("Reshape", x, np.array(shape, np.int64))

    def scale(self, x: str, factor: float) -> str:
        return self.op("Mul", x, np.float32(factor))

    def add(self, a: str, b: Tensor) -> str:
        return self.op("Add", a, b)

    def gather(self, table: Tensor, ids: str) -> str:
        return self.op("Gather", table, ids)

    def relu(self, x: str) -> str:
        return self.op("Relu", x)

    def gelu(self, x: str) -> str:
        return self.op("Gelu", x)

    def softmax(self, x: str) -> str:
        return self.op("Softmax", x)


def window(size: int, stride: int) -> dict[str, list[int]]:
    """TensorFlow's SAME padding, for an image whose sides the stride divides."""
    pad = max(size - stride, 0)
    return {
        "kernel_shape": [size] * 2,
        "strides": [stride] * 2,
        "pads": [pad // 2] * 2 + [pad - pad // 2] * 2,
    }


def write(work: Workload, weights: Weights, x: Array) -> None:
    o = Ops()
    result = helper.make_tensor_value_info(
        work.model(o, weights, "x"), onnx.TensorProto.FLOAT, None
    )
    request = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    graph = helper.make_graph(o.nodes, "model", [request], [result], o.constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9),
        "draft.onnx",
    )
    Path("draft.onnx").rename("model.onnx")


if __name__ == "__main__":
    write(WORKLOADS[sys.argv[1]], peer.load("weights"), peer.load("batch")["x"])
