"""No control character in a model reaches the terminal, from any command."""

import json
import re

import numpy as np
import pytest

# ESC, BEL, CR, DEL, C1's CSI, a lone byte, a bidi override and isolate, and a line of its own.
EVIL = r"\033[2J\007\r\177\302\233\233\342\200\256\342\201\246\nFORGED"
HARMFUL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
FLOAT, STRING = "type: DT_FLOAT", "type: DT_STRING"
MEMBER = {"_tpu_replicate": 's: "cluster@"'}
OTHER = {"_tpu_replicate": 's: "other@"'}
HALVES = r's: "\010\003\032\001\002\042\002\000\001"'


def node(name, op, *inputs, **attrs):
    fields = [f'input: "{source}@"' for source in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f'node {{ name: "{name}@" op: "{op}" {" ".join(fields)} }}\n'


def signature(name, tensor, dtype="DT_FLOAT", key="x@", source="x"):
    shape = (
        "tensor_shape { dim { size: 2 } }"
        if source == "x"
        else "tensor_shape { unknown_rank: true }"
    )
    x = f'inputs {{ key: "{key}" value {{ name: "{source}@:0" dtype: DT_FLOAT {shape} }} }}'
    y = f'outputs {{ key: "y@" value {{ name: "{tensor}@:0" dtype: {dtype} }} }}'
    return f'signature_def {{ key: "{name}" value {{ {x} {y} method_name: "m@" }} }}'


SOUND = [
    node("x", "Placeholder", dtype=FLOAT, shape="shape { dim { size: 2 } }"),
    node("metadata", "TPUReplicateMetadata", num_replicas="i: 1", num_cores_per_replica="i: 2",
         use_spmd_for_xla_partitioning="b: true", **MEMBER),
    node("negate", "Neg", "x", "^metadata", T=FLOAT, _XlaSharding=HALVES, **MEMBER),
    node("call", "PartitionedCall", "negate", f='func { name: "f@" }', Tin=f"list {{ {FLOAT} }}",
         Tout=f"list {{ {FLOAT} }}", **MEMBER),
    node("y", "TPUReplicatedOutput", "call", T=FLOAT, num_replicas="i: 1"),
    node("any", "Placeholder", dtype=FLOAT),
    node("alone", "TPUReplicateMetadata", num_replicas="i: 1", **OTHER),
    node("square", "MatMul", "any", "any", "^alone", T=FLOAT, **OTHER),
    node("product", "TPUReplicatedOutput", "square", T=FLOAT, num_replicas="i: 1"),
    node("v", "VarHandleOp", dtype=FLOAT, shape="shape {}", shared_name='s: "v@"'),
    node("unset", "ReadVariableOp", "v", dtype=FLOAT),
    node("words", "Const", dtype=STRING, value='tensor { dtype: DT_STRING string_val: "w@" }'),
    node("print", "Print", "x", "words", T=FLOAT, U=f"list {{ {STRING} }}", message='s: "m@"'),
    node("say", "PrintV2", "words", end='s: "e@"', output_stream='s: "stdout"'),
    node("said", "Identity", "print", "^say", T=FLOAT),
    node("missing", "ReadFile", "words"),
    node("no", "Const", dtype="type: DT_BOOL", value="tensor { dtype: DT_BOOL bool_val: false }"),
    node("assert", "Assert", "no", "words", T=f"list {{ {STRING} }}"),
    node("asserted", "Identity", "x", "^assert", T=FLOAT),
]  # fmt: skip
BROKEN = [
    node("unknown", "Op@", "x", T=FLOAT, **MEMBER),
    node("text", "AsString", "x", T=FLOAT, **MEMBER),
    node("odd", "TPUReplicatedOutput", "unknown", T=FLOAT, num_replicas="i: 1"),
]
LIBRARY = f"""library {{ function {{
  signature {{ name: "f@" input_arg {{ name: "a@" {FLOAT} }} output_arg {{ name: "r@" {FLOAT} }} }}
  {node("root", "Sqrt", "a", T=FLOAT).replace("node {", "node_def {")}
  ret {{ key: "r@" value: "root@:y:0" }} }} }}"""
SIGNATURES = [
    signature("serving_default", "y"),
    signature("other@", "y"),
    *(signature(name, name) for name in ("unset", "said", "asserted")),
    signature("missing", "missing", "DT_STRING"),
    signature("words", "words", "DT_STRING", "x", "any"),
    signature("product", "product", "DT_FLOAT", "x", "any"),
]


def save(folder, nodes, signatures):
    folder.mkdir()
    graph = f"graph_def {{ {''.join(nodes)} {LIBRARY} }}"
    info = 'meta_info_def { tags: "tag@" tensorflow_version: "v@" }'
    model = f"meta_graphs {{ {info} {graph} {' '.join(signatures)} }}"
    (folder / "saved_model.pbtxt").write_text(model.replace("@", EVIL))


@pytest.fixture
def shown(softpod, tmp_path):
    """Runs a command, and returns all that it prints, which must be UTF-8."""
    save(tmp_path / "sound", SOUND, SIGNATURES)
    save(tmp_path / "broken", SOUND + BROKEN, [*SIGNATURES, signature("odd", "odd")])
    np.savez(tmp_path / "other.npz", **{"k\u202e": 1})

    def shown(command, status):
        done = softpod(*command.split(), status=status, encoding=None)
        return (done.stdout + done.stderr).decode()

    return shown


COMMANDS = {
    "run sound": 1,
    "run sound --feeds=other.npz": 1,
    "run sound --signature=none": 1,
    "run sound --tags=none": 1,
    "bench sound --steps=1": 0,
    "bench sound --steps=1 --profile=all": 0,
    "bench sound --steps=1 --profile=steps": 0,
    "bench sound --steps=1 --dump-ir": 0,
    "bench sound --steps=1 --explain-sharding": 0,
    "bench sound --steps=1 --check-numerics": 1,
    "bench sound --signature=unset": 1,
    "bench sound --signature=missing": 1,
    "bench sound --signature=asserted": 1,
    "bench broken --signature=odd": 1,
    "bench broken --strict": 1,
    "run sound --signature=words --feed=x=1": 0,
    "diff sound --signature=product --precision=tpu --feed=x=[[1.2345]] --rtol=0": 1,
    "diff sound --signature=product --precision=tpu --feed=x=[[1.2345]] --rtol=0 --json": 1,
    "export sound --stablehlo": 0,
    "check broken": 1,
    "check broken --json": 1,
    "inspect sound": 0,
    "inspect broken": 0,
    "inspect broken --json": 0,
    "convert sound --out=frozen.pb --signature=serving_default": 0,
    "convert broken --out=converted.pb": 1,
}


@pytest.mark.parametrize(("command", "status"), COMMANDS.items())
def test_names_are_shown_escaped(shown, command, status):
    text = shown(command, status)
    assert "FORGED" in text
    assert not HARMFUL.search(text), text
    assert "\nFORGED" not in text


def test_print_ops_keep_only_their_newlines(shown):
    text = shown("bench sound --signature=said --steps=1 --warmup=0", 0)
    assert all(rf"{start}\x1b[2J\x07\r\x7f\xc2\x9b\x9b\xe2\x80\xae" in text for start in "wem")
    assert not HARMFUL.search(text), text


def test_json_still_holds_the_names(shown):
    described = json.dumps(json.loads(shown("inspect sound --json", 0)), ensure_ascii=False)
    assert "\x7f\x9b\ufffd\u202e\u2066" in described
