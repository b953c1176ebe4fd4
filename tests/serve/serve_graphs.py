"""Writes small SavedModels in the text format, and warm-up requests, without TensorFlow."""

import json
import struct
from collections.abc import Iterable
from pathlib import Path


def node(name: str, op: str, *inputs: str, **attrs: str) -> str:
    """Each attribute is the text of an AttrValue."""
    fields = [f'input: "{source}"' for source in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}'


def strings(name: str, value: str | list[str]) -> str:
    """A constant: a scalar or a vector."""
    shape = "" if isinstance(value, str) else f"dim {{ size: {len(value)} }}"
    values = f"dtype: DT_STRING tensor_shape {{ {shape} }} string_val: {json.dumps(value)}"
    return node(name, "Const", dtype="type: DT_STRING", value=f"tensor {{ {values} }}")


def integer(name: str, value: int, dtype: str = "DT_INT64") -> str:
    field = "int64_val" if dtype == "DT_INT64" else "int_val"
    value_text = f"tensor {{ dtype: {dtype} tensor_shape {{}} {field}: {value} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=value_text)


def meta_graph(
    nodes: Iterable[str], outputs: dict[str, str], tags: Iterable[str] = ("serve",), init: str = ""
) -> str:
    """Each output, a node's name with its type, has a signature that takes the string x."""
    x = 'inputs { key: "x" value { name: "x:0" dtype: DT_STRING tensor_shape {} } }'
    signatures = [
        f'signature_def {{ key: "{name}" value {{ {x} outputs {{ key: "y" value {{ '
        f'name: "{name}:0" dtype: {dtype} tensor_shape {{ unknown_rank: true }} }} }} }} }}'
        for name, dtype in outputs.items()
    ]
    main_op = f'key: "saved_model_main_op" value {{ node_list {{ value: "{init}" }} }}'
    collection = f"collection_def {{ {main_op} }}" if init else ""
    graph = [node("x", "Placeholder", dtype="type: DT_STRING"), *nodes]
    return (
        f"meta_graphs {{ meta_info_def {{ tags: {json.dumps(list(tags))} }} "
        f"graph_def {{ {' '.join(graph)} }} {' '.join(signatures)} {collection} }}"
    )


def save(folder: Path, *meta_graphs: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "saved_model.pbtxt").write_text("\n".join(meta_graphs))
    return folder


def masked_crc(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecord(data: bytes) -> bytes:
    size = struct.pack("<Q", len(data))
    return size + masked_crc(size) + data + masked_crc(data)


def write_warm_up(folder: Path, records: bytes) -> None:
    (folder / "assets.extra").mkdir(exist_ok=True)
    (folder / "assets.extra/tf_serving_warmup_requests").write_bytes(records)
