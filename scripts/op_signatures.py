"""Print src/graph/signatures.inc from the op registry of the installed TensorFlow.

python scripts/op_signatures.py > src/graph/signatures.inc
"""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops  # noqa: F401 (registers the Xla ops)
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session


def registered_ops() -> list[Any]:
    serialized = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    return sorted(op_def_pb2.OpList.FromString(serialized).op, key=lambda op: op.name.encode())


def argument(arg: Any) -> str:
    element = arg.type_attr or arg.type_list_attr or tf.as_dtype(arg.type).name
    count = f"{arg.number_attr}*" if arg.number_attr else ""
    return f"{arg.name}:{'&' if arg.is_ref else ''}{count}{element}"


def literal(kind: str, value: Any) -> str:
    if kind == "string":
        text = value.decode().replace("\\", "\\\\").replace("\n", "\\n").replace("\t", "\\t")
        return f"'{text}'"
    if kind == "shape":
        return "?" if value.unknown_rank else f"({','.join(str(d.size) for d in value.dim)})"
    if kind == "float":
        return str(np.float32(value))
    return "none" if kind in ("func", "tensor") else str(int(value))


def attribute(attr: Any) -> str:
    kind = attr.type.removeprefix("list(").removesuffix(")")
    field = {"int": "i", "float": "f", "bool": "b", "string": "s"}.get(kind, kind)
    text = f"{attr.name}:{kind}"
    if kind != attr.type:
        text += "[]"
    elif attr.allowed_values.list.s:
        text += "{" + "|".join(choice.decode() for choice in attr.allowed_values.list.s) + "}"
    if attr.HasField("default_value"):
        default = attr.default_value
        values = [getattr(default, field)] if kind == attr.type else getattr(default.list, field)
        text += "=" + ",".join(literal(kind, value) for value in values)
    return text


def row(op: Any) -> str:
    fields = [
        op.name,
        " ".join(map(argument, op.input_arg)),
        " ".join(map(argument, op.output_arg)),
        " ".join(map(attribute, op.attr)),
    ]
    quoted = ", ".join('"' + field.replace('"', '\\"') + '"' for field in fields)
    return f"{{{quoted}, {str(op.is_stateful).lower()}}},"


if __name__ == "__main__":
    print(f"// Written by scripts/op_signatures.py from TensorFlow {tf.__version__}'s op registry.")
    print(*map(row, registered_ops()), sep="\n")
