"""Print src/check/kernels.inc: the ops that XLA compiles for a TPU, and on what terms.

python scripts/tpu_kernels.py TENSORFLOW_SOURCE > src/check/kernels.inc

Types come from the installed TensorFlow's registry of XLA kernels for the CPU, which shares its
registrations with the TPU. The source gives what that registry does not show: the TPU's own types
and kernels, and the inputs that must be constant.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import types_pb2
from tensorflow.python.framework import kernels, op_def_registry

FOLDERS = ["tensorflow/compiler/tf2xla/kernels", "tensorflow/core/tpu/kernels"]
REGISTRATION = r'REGISTER_XLA_(?:CONV_)?OP\(Name\("(\w+)"\)(.*?)\);'
NOT_NUMBERS = {types_pb2.DT_RESOURCE, types_pb2.DT_VARIANT}


@dataclass
class Kernel:
    types: dict[str, set[int]] = field(default_factory=dict)  # By attribute.
    constants: set[str] = field(default_factory=set)


def types_in(text: str) -> set[int]:
    known = dict(types_pb2.DataType.items())
    return {known[name] for name in re.findall(r"DT_\w+", text) if name in known}


def listed_types(header: Path, name: str) -> set[int]:
    return types_in(header.read_text("utf-8").split(name, 1)[1].split(";", 1)[0])


def registrations(source: Path) -> Iterator[tuple[str, str]]:
    """Each op's name, with the text of a registration that holds for the TPU."""
    for path in sorted(p for folder in FOLDERS for p in (source / folder).rglob("*.cc")):
        text = re.sub(r"\s|//.*", "", path.read_text("utf-8"))
        for name, terms in re.findall(REGISTRATION, text):
            if ".Device(" not in terms or "DEVICE_TPU" in terms:
                yield name, terms


def registered_kernels() -> dict[str, Kernel]:
    tf.function(tf.abs, jit_compile=True)(1.0)  # The kernels register on first use.
    found: dict[str, Kernel] = {}
    for definition in kernels.get_all_registered_kernels().kernel:
        if definition.device_type == "XLA_CPU_JIT":
            types = found.setdefault(definition.op, Kernel()).types
            for constraint in definition.constraint:
                types.setdefault(constraint.name, set()).update(constraint.allowed_values.list.type)
    return found


def tpu_kernels(source: Path) -> dict[str, Kernel]:
    found = registered_kernels()
    shared = set(found)
    for name, terms in registrations(source):
        if op_def_registry.get(name) is None:
            continue
        kernel = found.setdefault(name, Kernel())
        kernel.constants.update(re.findall(r'CompileTimeConstantInput\("(\w+)"\)', terms))
        for attr, types in re.findall(r'TypeConstraint\("(\w+)",(\{.*?\}|DT_\w+)', terms):
            if name not in shared:
                kernel.types.setdefault(attr, set()).update(types_in(types))
    return found


def mask(types: set[int]) -> str:
    return hex(sum(1 << dtype for dtype in types))


def row(name: str, kernel: Kernel, everything: set[int]) -> str:
    limits = [
        f'{{"{attr}", {mask(types & everything)}}}'
        for attr, types in sorted(kernel.types.items())
        if everything - types
    ]
    constants = " ".join(sorted(kernel.constants))
    return f'{{"{name}", "{constants}"' + (f", {{{', '.join(limits)}}}}}," if limits else "},")


def main(source: Path) -> None:
    found = tpu_kernels(source)
    on_tpu = listed_types(source / "tensorflow/core/tpu/tpu_defs.h", "kTpuAllTypes")
    on_both = on_tpu & found["Identity"].types["T"] - NOT_NUMBERS
    print(f"// Written by scripts/tpu_kernels.py from TensorFlow {tf.__version__} and its source.")
    print(f"#define TPU_TYPES UINT64_C({mask(on_both)})")
    print(*(row(name, found[name], on_both) for name in sorted(found, key=str.encode)), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
