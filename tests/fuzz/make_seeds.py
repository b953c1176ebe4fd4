"""Writes the first inputs of the parsers' fuzz targets, mostly from the tests' other files.

Run it with NumPy: python tests/fuzz/make_seeds.py
A seed that is one of those files as it stands is a link to it.
"""

import ast
import gzip
import io
import os
import re
import shutil
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]
Seeds = Iterator[tuple[str, bytes | Path]]


def parts(*pieces: bytes | str) -> bytes:
    return b"\n--8<--\n".join(p.encode() if isinstance(p, str) else p for p in pieces)


def read(name: str) -> bytes:
    return (TESTS / name).read_bytes()


def links(*names: str) -> Seeds:
    return ((Path(name).name, TESTS / name) for name in names)


def varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, *values: int | bytes | str) -> bytes:
    """One number, or else the concatenation of the values."""
    if values and isinstance(values[0], int):
        return varint(number << 3) + varint(values[0])
    body = b"".join(v.encode() if isinstance(v, str) else bytes(v) for v in values)
    return varint(number << 3 | 2) + varint(len(body)) + body


def entries(number: int, **items: bytes) -> bytes:
    return b"".join(field(number, field(1, key), field(2, value)) for key, value in items.items())


def tensor(dtype: int, shape: list[int], values: bytes) -> bytes:
    return field(1, dtype) + field(2, *(field(2, field(1, size)) for size in shape)) + values


PAIR = struct.pack("<2f", 1.5, -2)
FLOATS, INTEGER, STRING = field(2, field(1, PAIR)), field(3, field(1, -3)), field(1, field(1, "ab"))
EXAMPLE = field(1, entries(1, x=field(2, field(1, PAIR[:4]))))


def protobuf() -> Seeds:
    yield from links("data/models/graph.pb", "data/models/model.meta")
    yield from links("data/serving/lookup/1/saved_model.pb")
    yield "floats", tensor(1, [3], field(5, PAIR))
    yield "strings", tensor(7, [2], field(4, b"\1\2abc"))
    yield "sharding", field(1, 3) + field(3, b"\2\1") + field(4, b"\0\1")


def protobuf_text() -> Seeds:
    yield "graph", read("data/models/graph.pbtxt").partition(b"\nnode {")[0]
    yield (
        "tensor",
        rb"""dtype: DT_STRING; tensor_shape < dim [{size: 0x2}, {size: -1}] > # Comment
        string_val: ["a\n\101\x41\u00e9\ud83d\ude00" 'b', ""] float_val: [1e-3f, -inf, nan]
        bool_val: [t, 0] int64_val: -017 uint64_val: 1 double_val: .5 other { a: [1] b: c }""",
    )
    yield (
        "saved_model",
        b"""meta_graphs { graph_def {
          node { attr { key: "f" value { func { attr { key: "a" } } } } } }
        collection_def { key: "a" value { any_list { value {
          [type.googleapis.com/tensorflow.AssetFileDef] { filename: "w" } } } } } }""",
    )


def mlir() -> Seeds:
    for path in sorted(TESTS.glob("conformance/cases/mlir/*/program.mlir")):
        if path.stat().st_size < 2500:
            yield path.parent.name, path
    yield from links("fuzz/example.mlir")
    for number, module in enumerate(read("fuzz/modules.mlir").split(b"// -----\n")):
        yield f"module{number}", module
    proto = b"tftensor$dtype: DT_INT32 int_val: 1".hex()
    constants = [
        ('dense<"0x0100"> : tensor<2xi8>', "i8"),
        ("dense<[[(1.0, 0x7FC00000)]]> : tensor<1x1xcomplex<f32>>", "complex<f32>"),
        ("dense<true> : tensor<9xi1>", "i1"),
        ("dense_resource<__elided__> : tensor<9xbf16>", "bf16"),
        (f'#tf_type<tensor_proto : "0x{proto}"> : tensor<i32>', "i32"),
        ('"tftensor$dtype: DT_HALF half_val: 1"', "f16"),
    ]
    modules = (
        f"#a = {value}\nfunc @main() {{\n"
        f'%0 = "tf.Const"() {{value = #a}} : () -> tensor<*x{dtype}>\nreturn }}'
        for value, dtype in constants
    )
    yield "constants", "\n// -----\n".join(modules).encode()


def table(block: bytes, compression: int) -> bytes:
    """A table of one block. The target supplies the checksums."""
    handle = varint(0) + varint(len(block))
    data, index = (
        block + bytes([compression]) + bytes(4),
        bytes([0, 1, len(handle)]) + b"~" + handle,
    )
    footer = (bytes(2) + varint(len(data)) + varint(len(index) + 4)).ljust(40, b"\0")
    return data + index + bytes(4 + 5) + footer + struct.pack("<Q", 0xDB4775248B80FB57)


def checkpoint() -> Seeds:
    def saved(name: str, *shards: str) -> list[bytes]:
        return [read(f"data/checkpoints/{name}.{end}") for end in ("index", *shards)]

    yield "whole", parts(*saved("whole", "data-00000-of-00001"))
    yield "sliced", parts(*saved("sliced", "data-00000-of-00002", "data-00001-of-00002"))
    state = 'model_checkpoint_path: "gs://a/b"\nall_model_checkpoint_paths: "m\\303"'
    yield "state", parts("", "", "", "", state)

    block = b"\0\0\2" + field(1, 1) + b"\0\1\4x" + field(1, 4) + field(5, 1) + bytes(4)
    yield "snappy", parts(table(varint(len(block)) + bytes([len(block) - 1 << 2]) + block, 1), "a")

    half = b"=dtype: 7 shape { dim { size: 1 } dim { size: 2 } } size: 9\n"
    lines = [
        b"=num_shards: 2 version { producer: 1 }\n",
        b"b=dtype: DT_BOOL shape { dim { size: 2 } } shard_id: 1 offset: 1 size: 2\n",
        b"s=dtype: 7 shape { dim { size: 2 } dim { size: 2 } } slices { extent { length: 1 } "
        b"extent {} } slices { extent { start: 1 length: 1 } extent {} }\n",
        b"\0s\0\1\1\2\x80\x81\x80\x7f" + half,
        b"\0s\0\1\1\2\x81\x81\x80\x7f" + half,
    ]
    yield "lines", parts(b"".join(lines), b"\1\2....abc", b"\0\1\2", "2 2 -:1,1")


def tfrecord() -> Seeds:
    yield from links(*(f"data/records/strings.tfrecord{end}" for end in ("", ".gz", ".zz")))
    member = gzip.compress(read("data/records/strings.tfrecord"), mtime=0)
    yield "members", member + member + bytes(3)
    yield "long_lines", zlib.compress(b"a\n" + bytes(140_000)).ljust(200, b"\0")


def example() -> Seeds:
    features = entries(1, f=FLOATS, i=INTEGER, s=field(1, field(1, "a"), field(1, "")))
    lists = entries(1, f=field(1, FLOATS) * 2, i=field(1, INTEGER), s=field(1, STRING))
    yield "example", field(1, features)
    yield (
        "batch",
        parts(field(1, features), EXAMPLE, field(1, entries(1, i=field(3, field(1, b"\1\2"))))),
    )
    yield "sequence", field(1, features) + field(2, lists)
    yield "sequences", parts(field(2, lists), field(2, entries(1, f=field(1, FLOATS))))


def npy() -> Seeds:
    arrays = {
        "columns": np.asfortranarray(np.arange(12, dtype=">i2").reshape(2, 3, 2)),
        "unicode": np.array(["a", "\u00e9\U0001f600"]),
        "bytes": np.array([b"a\0b", b""]),
        "complex": np.array(1 + 2j),
        "bools": np.array([[True, False]]),
        "empty": np.zeros([0, 3], "f2"),
    }
    for name, array in arrays.items():
        np.save(file := io.BytesIO(), array)
        yield name, file.getvalue()
    np.savez(file := io.BytesIO(), a=arrays["bools"], b=arrays["unicode"])
    yield "stored", file.getvalue()
    yield from links("conformance/cases/errors/feed_shape/feeds.npz")
    yield "numbers", b"[[1, -2e3], [true, nan],]"
    yield "words", rb"""['a\n', "b", c]"""


def ir() -> Seeds:
    """The programs that the C tests spell out, as far as each has a word that the others lack."""
    literal = r'"(?:[^"\\\n]|\\.)*"'
    yield (
        "rare",
        b"""func main(%x: f32[2,4,1], %key: u64[], %counter: u64[2]) {
      %0: u32[3,4] = philox %key, %counter  %1: u8[32] = bitcast %x
      %2: f32[4,2,1] = transpose %x map=[1,0,2]  %3 = reverse %x axes=[0,1]
      %4: i32[2,1] = argreduce max %x axis=1  %5 = lt %x, %3  %6 = select %5, %x, %3
      %7: f32[1,1,1] = conv_filter_grad %x, %x window=[1]
      %8 = shard %x parts=[2,1,1] holders=[[0],[1]] open=[1]
      %9: f32[1,4,1] = enter_manual %8 parts=[2,1,1] holders=[[0],[1]]
      %y: f32[2,4,1] = leave_manual %9 parts=[2,1,1] holders=[[0],[1]]  return %y }""",
    )
    known: set[str] = set()
    for path in sorted(TESTS.glob("*/*_test.c")):
        for found in re.finditer(rf'(?="func main)(?:{literal}\s*)+', path.read_text()):
            text = "".join(map(ast.literal_eval, re.findall(literal, found[0])))
            words = set(re.findall(r"(?<![%\w])[a-z_]{3,}\b", text)) - known
            if len(words) > 1 and text.rstrip().endswith("}") and "%%" not in text:
                known |= words
                yield min(words), text.encode()


BODIES = {
    "rows": '{"instances": [[1.5, -2e-3], [NaN, 1e38]]}',
    "number": '{"inputs": 0.30000000000000004, "signature_name": "float64"}',
    "named": '{"instances": [{"x": [1], "y": 2}, {"y": 3, "x": [4]}]}',
    "columns": '{"inputs": {"x": [[1], [2]], "y": [], "z": {"a": null}}}',
    "strings": r'{"inputs": ["\n\u00e9\ud83d\ude00", {"b64": "/w=="}], "signature_name": "string"}',
    "bools": '{"instances": [true, false], "signature_name": "bool"}',
    "examples": '{"context": {"c": [{"b64": ""}]}, "examples": [{"x": 1.0, "i": [1, true]}, {}]}',
}


def json_bodies() -> Seeds:
    choices = {"rows": 0, "number": 1, "named": 16 + 9, "columns": 48 + 2, "strings": 4, "bools": 5}
    for name, body in BODIES.items():
        yield name, bytes([choices.get(name, 0)]) + body.encode()


def http() -> Seeds:
    def post(target: str, body: bytes | str) -> bytes:
        return parts("POST", f"/v1/models/{target}", "br, gzip;q=0.5, *", body)

    yield "echo", post("echo:predict", BODIES["strings"])
    yield "gzip", post("ech%6f/versions/1:predict", gzip.compress(b'{"inputs": 1}', mtime=0))
    yield "defaults", post("defaults:predict", '{"inputs": {"x": [1], "scale": 2}}')
    yield (
        "several",
        post("several:predict", '{"instances": [{"pair": [1, 2], "count": 3, "name": "a"}]}'),
    )
    for method in ("classify", "regress"):
        body = f'{{"signature_name": "{method}", "context": {{"x": 2.0}}, "examples": [{{}}]}}'
        yield method, post(f"half_plus_n/labels/stable:{method}", body)
    yield "status", parts("GET", "/v1/models/half_plus_n/versions/4")
    yield "metadata", parts("GET", "/v1/models/defaults/metadata")
    yield "health", parts("GET", "/healthz?a")
    config = """model_config_list { config { name: "a" base_path: "a" model_platform: "tensorflow"
        model_version_policy { specific { versions: [2, 1] } }
        version_labels { key: "a" value: 1 } } }"""
    yield "config", parts("CONFIG", "", "", config)


def grpc() -> Seeds:
    def call(method: int, message: bytes, compressed: bool = False) -> bytes:
        return struct.pack(">BB?I", method, 2, compressed, len(message)) + message

    def spec(model: str, signature: str = "", version: bytes = b"") -> bytes:
        return field(1, field(1, model), field(3, signature), version)

    floats, text = tensor(1, [1, 2], field(5, PAIR)), tensor(7, [1], field(8, "a"))
    echo = spec("echo", "string") + entries(2, x=text)
    yield "echo", call(0, echo)
    yield "gzip", call(0, gzip.compress(echo, mtime=0), compressed=True)
    yield "filled", call(0, spec("echo", "int8") + entries(2, x=tensor(6, [2, 2], field(7, -1))))
    inputs = entries(2, pair=floats, name=text, count=tensor(9, [1], field(4, bytes(8))))
    yield "several", call(0, spec("several") + inputs + field(3, "scaled"))
    examples = field(2, field(2, field(1, EXAMPLE), field(2, EXAMPLE)))
    yield "classify", call(1, spec("half_plus_n", "classify", field(4, "stable")) + examples)
    yield "regress", call(2, spec("half_plus_n", "regress") + field(2, field(1, field(1, EXAMPLE))))
    tasks = (
        field(1, spec("half_plus_n", method), field(2, f"tensorflow/serving/{method}"))
        for method in ("classify", "regress")
    )
    yield "tasks", call(3, b"".join(tasks) + examples)
    yield "metadata", call(4, spec("defaults") + field(2, "signature_def"))
    yield "status", call(5, spec("echo", "", field(2, field(1, 1))))
    yield "health", call(6, field(1, "ModelService"))
    yield "timeout", b"\0\0" + b"250m"


def strings() -> Seeds:
    text, pattern = "caf\u00e9 12, b", r"^(?:[^\d-]+?|\s)*(1|.)+$"
    inputs = {
        "same": (text,),
        "csv": ('1.5,NA,"a""b"\r\n',),
        "columns": ('a,"b,c,-4,e',),
        "real": (" -1.5e3 ",),
        "integer": ("-2147483648",),
        "split": (text, ", "),
        "split_twice": (text, ""),
        "characters": (text,),
        "base64": ("YWI_-w==",),
        "replace": (text, r"\w*"),
        "match": (text, pattern),
    }
    for choice, (name, pieces) in enumerate(inputs.items()):
        yield name, bytes([choice]) + parts(*pieces)
    formats = {"jpeg": rb"\xff\xd8\xff.*?\xff\xd9", "png": rb"\x89PNG.*?IEND...."}
    for choice, (name, form) in enumerate(formats.items(), len(inputs)):
        graph = read(f"conformance/cases/host_ops/decode_{name}/graph.pb")
        images = sorted(set(re.findall(form, graph, re.DOTALL)), key=lambda i: (len(i), i))
        for number, image in enumerate(images[:: -(-len(images) // 3)]):
            yield f"{name}{number}", bytes([choice]) + parts(image, b"\0\1\1\2\2")


def main() -> None:
    makers = [
        protobuf,
        protobuf_text,
        mlir,
        checkpoint,
        tfrecord,
        example,
        npy,
        ir,
        http,
        grpc,
        strings,
    ]
    for target, make in {**{make.__name__: make for make in makers}, "json": json_bodies}.items():
        folder = TESTS / "fuzz/seeds" / target
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, seed in make():
            if isinstance(seed, Path):
                (folder / name).symlink_to(os.path.relpath(seed, folder))
            else:
                (folder / name).write_bytes(seed)


if __name__ == "__main__":
    main()
