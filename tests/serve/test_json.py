"""JSON through a running server, against Python's json and base64, and NumPy."""

import base64
import json

import numpy as np
import pytest

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FORMS = [("instances", "predictions"), ("inputs", "outputs")]


def echo(server, signature, value):
    return server.predict("echo", inputs=value, signature_name=signature)["outputs"]


def refusal(server, path, body, status=400):
    reply = server.post(f"/v1/models/{path}", body)
    assert reply.status == status, reply.body
    assert list(reply.json) == ["error"]
    return reply.json["error"]


def b64(data):
    return {"b64": base64.b64encode(data).decode()}


def random_values(dtype, *shape):
    data = np.random.default_rng(0).bytes(np.prod(shape) * np.dtype(dtype).itemsize)
    return np.frombuffer(data, dtype).reshape(shape)


@pytest.mark.parametrize(("sent", "received"), FORMS)
@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "float64"])
def test_random_bits_of_each_type_come_back(server, dtype, sent, received):
    values = random_values(dtype, 5, 20, 10)
    reply = server.predict("echo", **{sent: values.tolist()}, signature_name=dtype)
    np.testing.assert_array_equal(np.array(reply[received], dtype), values, strict=True)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_to_the_ends_of_their_range_and_refused_beyond(server, dtype):
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    assert echo(server, dtype, ends) == ends
    for beyond in (ends[0] - 1, ends[1] + 1):
        error = refusal(server, "echo:predict", {"inputs": [0, beyond], "signature_name": dtype})
        assert f"{dtype} (out of range) at offset: 15 (input 'x')" in error


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_doubles_are_rounded_as_numpy_does(server, dtype):
    random = np.random.default_rng(1)
    values = random.uniform(-6, 6, 5000) * 10.0 ** random.integers(-9, 5, 5000)
    got = np.array(echo(server, dtype, values.tolist()), dtype)
    np.testing.assert_array_equal(got, values.astype(dtype))


def test_bfloat16_rounds_ties_to_even(server):
    assert echo(server, "bfloat16", [257, 259, -0.5]) == [256, 260, -0.5]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_have_numpys_shortest_digits(server, dtype):
    values = random_values(dtype, 3000)
    values = values[np.isfinite(values)]
    got = echo(server, dtype, values.tolist())
    assert got == [float(np.format_float_scientific(value)) for value in values]
    assert {type(number) for number in got} == {float}


def test_scalars_empty_lists_and_special_values_keep_their_form(server):
    for text in ("2.0", "[]", "[[],[]]", "[NaN,Infinity,-Infinity,-0.0]"):
        reply = server.post("/v1/models/echo:predict", f'{{"inputs": {text}}}')
        assert reply.body.decode() == f'{{"outputs":{text}}}'
    assert echo(server, "bool", [[True], [False]]) == [[True], [False]]


def test_an_image_comes_back(server):
    image = np.random.default_rng(2).random((1, 224, 224, 3), np.float32)
    got = server.predict("echo", instances=image.tolist())["predictions"]
    np.testing.assert_array_equal(np.array(got, np.float32), image, strict=True)


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_text_stays_text(server, ensure_ascii):
    texts = ["", "".join(map(chr, range(300))), '"}]\\', "€\U0001f600\U0010ffff", "\\" * 9]
    body = json.dumps({"inputs": texts, "signature_name": "string"}, ensure_ascii=ensure_ascii)
    assert server.post("/v1/models/echo:predict", body).json == {"outputs": texts}


def test_bytes_use_base64_by_name_or_when_they_are_not_utf8(server):
    blobs = [b64(np.random.default_rng(size).bytes(size)) for size in (*range(8), 192, 193, 5000)]
    assert echo(server, "bytes", [*blobs, "hi"]) == [*blobs, b64(b"hi")]
    assert echo(server, "string", [b64(b"hi"), b64(b"\xff\0")]) == ["hi", b64(b"\xff\0")]


def test_named_inputs_give_named_outputs_in_either_form(server):
    rows = [{"pair": [1, 2], "count": 3, "name": "a"}, {"name": "b", "count": -1, "pair": [4, 5]}]
    assert server.predict("several", instances=rows)["predictions"] == [
        {"greeting": "hello a", "scaled": [3, 6]},
        {"greeting": "hello b", "scaled": [-4, -5]},
    ]
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    assert server.predict("several", inputs=columns)["outputs"] == {
        "greeting": ["hello a", "hello b"],
        "scaled": [[3, 6], [-4, -5]],
    }


def test_a_result_without_rows_needs_the_column_form(server):
    assert server.predict("several", inputs=[[1, 2]], signature_name="total") == {"outputs": 3}
    body = {"instances": [[1, 2]], "signature_name": "total"}
    assert "total has no shape information" in refusal(server, "several:predict", body)


def test_layout_and_escapes_do_not_change_the_answer(server):
    plain = {"signature_name": "int32", "instances": [{"x": [1, 2]}]}
    spread = json.dumps(plain, indent="\t", separators=(" , ", " : "), sort_keys=True)
    escaped = json.dumps(plain).replace("i", "\\u0069").replace("x", "\\u0078")
    for body in ("\ufeff" + spread.replace("\n", "\r\n") + "\r\n", escaped):
        assert server.post("/v1/models/echo:predict", body).json == {"predictions": [[1, 2]]}


def test_examples_reach_the_models_parser(server):
    def results(method, **body):
        path = f"/v1/models/half_plus_n/versions/2:{method}"
        return server.post(path, body | {"signature_name": method}).json["results"]

    others = {"words": ["w" * 20_000, b64(b"\xff")], "ids": [-1, 2**63 - 1, True], "none": []}
    many = {f"feature {i}": i for i in range(20_000)}
    assert results("regress", examples=[others | {"x": 1.0}, {"x": [4.0]} | many]) == [2.5, 4]
    assert results("regress", context={"x": 2.0}, examples=[{}, others]) == [3, 3]
    assert results("classify", examples=[{"x": 2.0}]) == [[["y", 3], ["minus_y", -3]]]


def test_the_last_of_two_features_with_one_name_counts(server):
    body = '{"signature_name": "regress", "examples": [{"x": 0.0, "x": 8.0}]}'
    assert server.post("/v1/models/half_plus_n/versions/2:regress", body).json == {"results": [6]}


def test_an_error_is_short_json_whatever_was_sent(server):
    error = refusal(server, "echo:predict", b'{"inputs": ["\\"}\xff' + "é".encode() * 9999 + b'"]}')
    assert error.startswith('JSON Value: "\\"}\\xfféé')
    assert error.endswith("Type: String is not of expected type: float at offset: 12 (input 'x')")
    assert len(error) < 400
    body = {"inputs": [1], "signature_name": "complex64"}
    assert "complex64" in refusal(server, "echo:predict", body, 501)
