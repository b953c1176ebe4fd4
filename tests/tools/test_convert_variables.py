"""Variables through freezing and --float32, against the program before it was converted."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from converted import all_nodes, assert_same, read_graph, run_frozen, run_v1, run_v2, v1
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.core.protobuf import saved_model_pb2

X = np.array([[1.0, -2.0], [0.5, 3.0], [2.0, 0.25]], np.float32)
SPEC = tf.TensorSpec([None, 2], tf.float32, name="x")


def variable(seed, shape=(2, 2), dtype=tf.float32):
    return tf.Variable(tf.cast(np.random.default_rng(seed).normal(size=shape), dtype))


def export(folder, serve, spec=SPEC, **members):
    module = tf.Module()
    for name, member in members.items():
        setattr(module, name, member)
    module.serve = tf.function(serve, input_signature=[spec])
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    return module


def test_freezing_follows_variables_into_loops_and_branches(softpod, tmp_path):
    a, b, table = variable(1), variable(2), variable(3, (4, 2))
    project = tf.function(lambda x, v: tf.tanh(x @ v))

    def step(i, x):
        x = tf.cond(i % 2 == 0, lambda: project(x, a), lambda: project(x, b))
        branches = [lambda: tf.gather(table, i), lambda: tf.gather_nd(table, [i]) * 2, lambda: a[0]]
        return i + 1, x + tf.switch_case(i, branches)

    def serve(x):
        y = tf.while_loop(lambda i, _: i < tf.shape(table)[0], step, (0, x))[1]
        return {"y": y, "a": a.read_value()}

    module = export(tmp_path / "model", serve, a=a, b=b, table=table)
    notes = softpod("convert", "model", "--out=frozen.pb").stderr
    for key, got in run_frozen(tmp_path / "frozen.pb", notes, {"x": X}).items():
        assert_same(got, module.serve(X)[key])
    graph = read_graph(tmp_path / "frozen.pb")
    assert "DT_RESOURCE" not in str(graph)
    assert "StatelessWhile" in {node.op for node in graph.node}


@pytest.mark.parametrize("use_resource", [False, True])
def test_freezing_follows_variables_into_tensorflow_1_loops(softpod, tmp_path, use_resource):
    v1.disable_control_flow_v2()
    try:
        with v1.Session(graph=tf.Graph()) as session:
            x = v1.placeholder(tf.float32, [None, 2], name="x")
            w = v1.get_variable("w", initializer=X[:2], use_resource=use_resource)

            def step(i, h):
                return i + 1, v1.cond(i > 0, lambda: tf.tanh(h @ w), lambda: h + tf.gather(w, i))

            y = v1.while_loop(lambda i, _: i < 3, step, (0, x))[1]
            session.run(w.initializer)
            want = session.run(y, {x: X})
            v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    finally:
        v1.enable_control_flow_v2()
    notes = softpod("convert", "model", "--out=frozen.pb").stderr
    assert_same(run_frozen(tmp_path / "frozen.pb", notes, {"x": X})["y"], want)
    softpod("convert", "model", "--out=cpu")
    assert_same(run_v1(tmp_path / "cpu", {"x": X})["y"], want)


def test_freezing_keeps_assertions_and_refuses_writes(softpod, tmp_path):
    limit = tf.Variable(1.0)

    def checked(x):
        tf.debugging.assert_less(x, limit, message="too large")
        return {"y": x}

    export(tmp_path / "checked", checked, limit=limit)
    notes = softpod("convert", "checked", "--out=frozen.pb").stderr
    assert_same(run_frozen(tmp_path / "frozen.pb", notes, {"x": X / 4})["y"], X / 4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        run_frozen(tmp_path / "frozen.pb", notes, {"x": X})

    def counting(x):
        limit.assign_add(1.0, read_value=False)
        return {"y": x}

    export(tmp_path / "counting", counting, limit=limit)
    errors = softpod("convert", "counting", "--out=other.pb", "--format=frozen", status=1).stderr
    assert "(AssignAddVariableOp)" in errors
    assert not list(tmp_path.glob("other*"))


def test_float32_leaves_no_bfloat16_anywhere(softpod, tmp_path):
    w = variable(4, dtype=tf.bfloat16)
    bias = tf.constant([0.5, -1.25], tf.bfloat16)

    def serve(x):
        body = lambda i, h: (i + 1, h @ w + bias + tf.constant(3, tf.bfloat16, [2]))  # noqa: E731
        h = tf.while_loop(lambda i, _: i < 2, body, (0, x))[1]
        return {"y": h, "wide": tf.cast(h, tf.float32)}

    module = export(tmp_path / "model", serve, tf.TensorSpec([None, 2], tf.bfloat16, "x"), w=w)
    x, wide, want = X / 3, tf.cast(module.w, tf.float32).numpy(), X / 3
    for _ in range(2):
        want = want @ wide + np.float32([3.5, 1.75])

    softpod("convert", "model", "--out=cpu", "--float32")
    saved = saved_model_pb2.SavedModel.FromString((tmp_path / "cpu/saved_model.pb").read_bytes())
    saved.meta_graphs[0].meta_info_def.ClearField("stripped_op_list")  # It lists allowed types.
    assert "BFLOAT16" not in str(saved)
    checkpoint = tf.train.load_checkpoint(str(tmp_path / "cpu/variables/variables"))
    assert tf.bfloat16 not in checkpoint.get_variable_to_dtype_map().values()
    assert_same(run_v1(tmp_path / "cpu", {"x": x})["y"], want)
    loaded = tf.saved_model.load(str(tmp_path / "cpu"))
    assert_same(loaded.serve(x)["wide"], want)
    assert_same(loaded.w, wide)

    notes = softpod("convert", "model", "--out=frozen.pb", "--float32").stderr
    assert "BFLOAT16" not in str(read_graph(tmp_path / "frozen.pb"))
    assert_same(run_frozen(tmp_path / "frozen.pb", notes, {"x": x})["y"], want)


def test_variables_lose_their_tpu_devices_and_components(softpod, tmp_path):
    w = variable(5)
    module = export(tmp_path / "model", lambda x: {"y": x @ w}, w=w)
    path = tmp_path / "model/saved_model.pb"
    saved = saved_model_pb2.SavedModel.FromString(path.read_bytes())
    meta = saved.meta_graphs[0]
    for node in all_nodes(meta.graph_def):
        node.device = "/job:worker/replica:0/task:0/device:TPU:1"
    for node in meta.object_graph_def.nodes:
        if node.HasField("variable"):
            node.variable.device = "/job:worker/device:TPU:0"
            node.variable.experimental_distributed_variable_components.add(device="/device:TPU:1")
    path.write_bytes(saved.SerializeToString())

    softpod("convert", "model", "--out=cpu")
    assert b"TPU" not in (tmp_path / "cpu/saved_model.pb").read_bytes()
    for run in (run_v1, run_v2):
        assert_same(run(tmp_path / "cpu", {"x": X})["y"], module.serve(X)["y"])


def test_a_graph_keeps_its_tables_when_it_becomes_a_saved_model(softpod, tmp_path):
    with tf.Graph().as_default() as graph:
        words = v1.placeholder(tf.string, [None], name="words")
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0)
        rows = v1.get_variable("rows", initializer=X, use_resource=False)
        tf.gather(rows, table.lookup(words), name="y")
        tf.group(rows.initializer, table.initializer, name="init")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    flags = ["--init=init", "--inputs=words=words", "--outputs=y=y"]
    feeds = {"words": np.array([b"z", b"a"], object)}
    softpod("convert", "graph.pb", "--out=cpu", *flags)
    for run in (run_v1, run_v2):
        assert_same(run(tmp_path / "cpu", feeds)["y"], X[:2])
    notes = softpod("convert", "graph.pb", "--out=frozen.pb", *flags).stderr
    assert_same(run_frozen(tmp_path / "frozen.pb", notes, feeds)["y"], X[:2])


def test_freezing_takes_the_values_that_the_init_op_leaves(softpod, tmp_path):
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        saved = v1.get_variable("saved", initializer=2.0, use_resource=False)
        reset = v1.get_variable("reset", initializer=3.0, use_resource=False)
        local = v1.get_local_variable("local", initializer=5.0, use_resource=True)
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x * saved * reset * local})
        session.run([saved.assign(7.0), reset.assign(11.0)])
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        init = tf.group(reset.initializer, local.initializer)
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"serving_default": signature}, main_op=init
        )
        builder.save()
    notes = softpod("convert", "model", "--out=frozen.pb").stderr
    assert "first" not in notes
    want = run_v1(tmp_path / "model", {"x": X})["y"]
    assert_same(run_frozen(tmp_path / "frozen.pb", notes, {"x": X})["y"], want)


def test_a_mutable_table_is_saved_but_not_frozen(softpod, tmp_path):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    table.insert(["a"], tf.constant([4], tf.int64))
    spec = tf.TensorSpec([None], tf.string, "words")
    export(tmp_path / "model", lambda words: {"y": table.lookup(words)}, spec, table=table)
    assert "table's entries" in softpod("convert", "model", "--out=frozen.pb", status=1).stderr
    softpod("convert", "model", "--out=cpu", "--signature=serving_default")
    assert_same(run_v2(tmp_path / "cpu", {"words": ["z", "a"]})["y"], [0, 4])


def test_a_custom_gradient_stays_with_the_objects_and_goes_with_them(softpod, tmp_path):
    steep = tf.custom_gradient(lambda x: (x * 1, lambda upstream: upstream * 9))
    export(tmp_path / "model", lambda x: {"y": steep(x)})
    softpod("convert", "model", "--out=whole")
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.saved_model.load(str(tmp_path / "whole")).serve(x)["y"]
    assert_same(tape.gradient(y, x), np.full_like(X, 9))
    softpod("convert", "model", "--out=part", "--signature=serving_default")
    assert_same(run_v2(tmp_path / "part", {"x": X})["y"], X)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "bfloat16"])
def test_keras_loads_a_widened_model(softpod, tmp_path, policy):
    model = tf_keras.Sequential([tf_keras.Input([2]), tf_keras.layers.Dense(3, dtype=policy)])
    model.save(tmp_path / "model")
    assert "add --float32" in softpod("convert", "model", "--out=narrow").stderr
    assert tf_keras.models.load_model(tmp_path / "narrow", compile=False)(X).dtype == tf.bfloat16
    assert not softpod("convert", "model", "--out=wide", "--float32").stderr
    loaded = tf_keras.models.load_model(tmp_path / "wide", compile=False)
    assert_same(loaded(X / 3), X / 3 @ model.get_weights()[0].astype(np.float32))


def test_a_module_that_jax_lowered_for_a_tpu_runs(softpod, tmp_path):
    text = """func.func public @main(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
      %y = stablehlo.negate %x : tensor<3x2xf32>
      return %y : tensor<3x2xf32>
    }"""
    module = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_minimum_version())
    attrs = {"version": 9, "Tout": [tf.float32], "Sout": [X.shape], "platforms": ["TPU"]}
    export(tmp_path / "model", lambda x: {"y": xla.call_module([x], module=module, **attrs)[0]})
    assert "not lowered for a CPU" in softpod("convert", "model", "--out=cpu").stderr
    assert_same(run_v2(tmp_path / "cpu", {"x": X})["y"], -X)


def test_sparse_and_ragged_tensors_stay_in_a_signature(softpod, tmp_path):
    def serve(x):
        return {"sparse": tf.sparse.from_dense(x), "ragged": tf.RaggedTensor.from_tensor(x)}

    with v1.Session(graph=tf.Graph()) as session:
        x = v1.sparse_placeholder(tf.float32, [None, 2])
        outputs = serve(tf.sparse.to_dense(x) * 2)
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, outputs)
    softpod("convert", "model", "--out=cpu", "--signature=serving_default")
    with v1.Session(graph=tf.Graph()) as session:
        meta = v1.saved_model.loader.load(session, ["serve"], str(tmp_path / "cpu"))
        signature = meta.signature_def["serving_default"]
        find = v1.saved_model.get_tensor_from_tensor_info
        feed = v1.SparseTensorValue([[0, 1]], [3.0], [1, 2])
        fetches = {key: find(info) for key, info in signature.outputs.items()}
        got = session.run(fetches, {find(signature.inputs["x"]): feed})
    assert got["ragged"].to_list() == [[0, 6]]
    assert got["sparse"].values.tolist() == [6]
