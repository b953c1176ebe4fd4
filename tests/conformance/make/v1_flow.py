"""Write the group `v1_flow`: TensorFlow 1 loops and conditionals, with TensorFlow's CPU answers.

TF_USE_LEGACY_KERAS=1 python v1_flow.py [NAME...]

Beyond the cases that are kept, NAME may be random_SEED_host or random_SEED_cluster.
"""

import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from program import BUILDERS, Program, case, node_with_op, normal, read_after, write_group
from tensorflow.python.framework import function
from tensorflow.python.tpu import training_loop

v1, raw = tf.compat.v1, tf.raw_ops
v1.disable_control_flow_v2()
Model = Callable[..., list[Any]]


def evaluate(model: Model, rows: list[Any]) -> list[Any]:
    """The results for each row of arguments, each from fresh variables."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        inputs = [v1.placeholder(x.dtype, x.shape) for x in rows[0]]
        results, initializer = model(*inputs), v1.global_variables_initializer()
        answers = []
        for row in rows:
            session.run(initializer)
            answers.append(session.run(results, dict(zip(inputs, row, strict=True))))
        return answers


def on_host(p: Program, model: Model, *arguments: Any) -> None:
    results = model(*map(p.feed, arguments))
    p.init(v1.global_variables_initializer())
    for result, answer in zip(results, evaluate(model, [arguments])[0], strict=True):
        p.expect(result, answer)


def in_cluster(p: Program, model: Model, *arguments: Any) -> None:
    """Each argument has a row for each replica."""
    inputs = list(map(list, zip(*(tf.unstack(p.feed(x)) for x in arguments), strict=True)))
    results = zip(*v1.tpu.replicate(model, inputs), strict=True)
    p.init(v1.global_variables_initializer())
    answers = zip(*evaluate(model, list(zip(*arguments, strict=True))), strict=True)
    for result, answer in zip(results, answers, strict=True):
        p.expect(tf.stack(result), answer)


def host_and_cluster(model: Model, *arguments: Any) -> None:
    """Two cases; the host's takes the first row of each argument."""

    def host(p: Program) -> None:
        on_host(p, model, *(x[0] for x in arguments))

    def cluster(p: Program) -> None:
        in_cluster(p, model, *arguments)

    for builder in host, cluster:
        builder.__doc__ = model.__doc__
        BUILDERS[f"{model.__name__}_{builder.__name__}"] = builder


def constant_variable(name: str, value: Any, resource: bool = True) -> Any:
    value = np.float32(value)
    initializer = v1.constant_initializer(value)
    return v1.get_variable(name, value.shape, initializer=initializer, use_resource=resource)


def with_gradients(y: Any, xs: list[Any]) -> list[Any]:
    gradients = tf.gradients(tf.reduce_sum(tf.sin(y)), xs, unconnected_gradients="zero")
    return [y, *map(tf.convert_to_tensor, gradients)]


# ---- Random nests ----


class Nest:
    """A seeded program over vectors of three numbers."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def block(self, values: list[Any], tests: list[Any], depth: int) -> Any:
        values = list(values)
        for _ in range(self.random.randint(1, 2)):
            kinds = [self.arithmetic, self.cond, self.cond, self.loop, self.loop, self.case]
            values += self.random.choice(kinds if depth else kinds[:1])(values, tests, depth - 1)
        return self.random.choice([values[-1], values[-1] + values[-2], self.random.choice(values)])

    def arithmetic(self, values: list[Any], tests: list[Any], depth: int) -> list[Any]:
        x, y = values[-1], self.random.choice(values)
        forms = [
            lambda: tf.tanh(x) * y,
            lambda: tf.sin(x - y),
            lambda: 0.5 * x + 0.25,
            lambda: tf.reduce_mean(x) * tf.cos(y),
            lambda: tf.concat([x[1:], y[:1]], 0),
        ]
        return [self.random.choice(forms)()]

    def test(self, values: list[Any], tests: list[Any]) -> Any:
        if self.random.random() < 0.3:
            return self.random.choice(tests)
        return self.random.choice(values)[self.random.randrange(3)] > 0.1

    def branch(self, values: list[Any], tests: list[Any], depth: int, count: int) -> Any:
        return lambda: [self.block(values, tests, depth) for _ in range(count)]

    def cond(self, values: list[Any], tests: list[Any], depth: int) -> list[Any]:
        test = self.test(values, tests)
        branch = self.branch(values, [*tests, test], depth, self.random.randint(1, 2))
        return list(v1.cond(test, branch, branch, strict=True))

    def case(self, values: list[Any], tests: list[Any], depth: int) -> list[Any]:
        branch = self.branch(values, tests, min(depth, 1), 1)
        pairs = [(self.test(values, tests), branch) for _ in range(2)]
        return list(v1.case(pairs, branch, strict=True))

    def loop(self, values: list[Any], tests: list[Any], depth: int) -> list[Any]:
        trips = self.random.randint(1, 3) - tf.cast(self.test(values, tests), tf.int32)

        def body(i: Any, *state: Any) -> list[Any]:
            inside = [*values, *state], [*tests, tf.equal(i, 1)], depth
            return [i + 1, *(self.block(*inside) for _ in state)]

        first = [0, *self.random.choices(values, k=self.random.randint(1, 2))]
        return list(v1.while_loop(lambda i, *_: i < trips, body, first, maximum_iterations=3)[1:])


def random_nest(seed: int) -> None:
    def model(x: Any, y: Any) -> list[Any]:
        """A random nest of loops, conditionals and cases, and its gradients."""
        result = Nest(seed).block([x, y], [x[0] > y[0]], depth=2 + seed % 2)
        return with_gradients(result, [x, y])

    model.__name__ = f"random_{seed}"
    host_and_cluster(model, *np.random.default_rng(seed).standard_normal((2, 3, 3), np.float32))


# ---- TensorFlow's own loops ----


def map_and_scan(x: Any) -> list[Any]:
    """map_fn with a conditional feeds scan, through TensorArrays and their gradients."""
    rows = tf.map_fn(lambda r: v1.cond(r[0] > 0, lambda: r * r, lambda: tf.exp(r)), x)
    return with_gradients(tf.scan(lambda total, r: tf.tanh(total) * r, rows), [x])


class Cell(v1.nn.rnn_cell.RNNCell):  # type: ignore[name-defined, misc]
    state_size = output_size = 3

    def __call__(self, x: Any, state: Any) -> tuple[Any, Any]:
        weights = constant_variable("weights", normal(5, 3))
        state = tf.tanh(tf.concat([x, state], 1) @ weights)
        return state, state


def dynamic_rnn(x: Any, lengths: Any) -> list[Any]:
    """dynamic_rnn over rows of several lengths, with the gradient of its weights."""
    outputs, state = v1.nn.dynamic_rnn(Cell(), x, lengths, dtype=tf.float32)
    return with_gradients(outputs + state[:, None], [x, *v1.trainable_variables()])


def cond_gradient(x: Any) -> list[Any]:
    """The backward branches use values, constants and shapes of the forward ones."""

    def turn() -> Any:
        return tf.reshape(tf.transpose(tf.exp(x), [1, 0]), [2, 3])

    def nested() -> Any:
        return v1.cond(x[0, 1] > 0, lambda: tf.cumsum(x * x, 1), lambda: tf.tile(x[:1], [2, 1]) * x)

    return with_gradients(v1.cond(x[0, 0] > 0, turn, nested), [x])


def loop_in_cond_gradient(x: Any) -> list[Any]:
    """A loop in a branch fills stacks that the backward branch empties."""

    def loop() -> Any:
        return v1.while_loop(lambda y: y[0] < 9, lambda y: y * x + 1, [x], maximum_iterations=4)

    return with_gradients(v1.cond(x[1] > 0, loop, lambda: x * x), [x])


def training(x: Any) -> list[Any]:
    """A training loop takes the gradient of a loop and a conditional, and sometimes applies it."""
    weights = constant_variable("weights", normal(3))

    def step(i: Any, loss: Any) -> list[Any]:
        w = weights.read_value()
        y = v1.while_loop(lambda y: True, lambda y: tf.tanh(y * w), [x], maximum_iterations=2)
        loss = tf.reduce_sum(v1.cond(y[0] > 0, lambda: tf.exp(y), lambda: y * w))
        (gradient,) = tf.gradients(loss, [w])
        update = v1.cond(i > 0, lambda: weights.assign_sub(gradient).op, tf.no_op)
        with tf.control_dependencies([update]):
            return [i + 1, loss]

    loss = v1.while_loop(lambda i, _: i < 3, step, [0, 0.0], parallel_iterations=1)[1]
    return [loss, read_after(loss, weights)]


def gradient_in_branch(x: Any) -> list[Any]:
    """One conditional takes the gradient of another, so its nodes depend on both predicates."""
    y = v1.cond(x[0] > 0, lambda: tf.exp(x) * x, lambda: tf.sin(x))
    return [v1.cond(x[1] > 0, lambda: tf.gradients(y * y, [x])[0], lambda: y)]


# ---- Effects ----


def effects(x: Any) -> list[Any]:
    """Writes in a loop's body and in branches happen when they are reached, and only then."""
    total = constant_variable("total", 1)

    def body(i: Any) -> Any:
        step = v1.cond(
            x[i] > 0, lambda: total.assign_add(x[i]).op, lambda: total.assign(total * 2).op
        )
        with tf.control_dependencies([step]):
            return i + 1

    return [read_after(v1.while_loop(lambda i: i < 4, body, [0], parallel_iterations=1), total)]


def effect_in_condition(x: Any) -> list[Any]:
    """A condition that writes runs once more than the body, which uses the value it saw."""
    total = constant_variable("total", 0)
    seen = []

    def condition(y: Any) -> Any:
        seen.append(tf.identity(total.assign_add(tf.abs(y))))
        return seen[0] < 20

    last = v1.while_loop(condition, lambda y: y + seen[0], [x], parallel_iterations=1)
    return [last, read_after(last, total)]


def shared_condition(x: Any) -> list[Any]:
    """The body uses a value that the condition computes."""
    squares = []

    def condition(y: Any) -> Any:
        squares.append(y * y)
        return squares[0] < 50

    return [v1.while_loop(condition, lambda y: squares[0] + 1, [x])]


def raw_merges(x: Any) -> list[Any]:
    """A Merge of three inputs gives the live one and its index."""
    low, rest = raw.Switch(data=x, pred=x > 0)
    middle, high = raw.Switch(data=rest, pred=x > 1)
    return list(raw.Merge(inputs=[-low, middle * 10, high + 100]))


host_and_cluster(map_and_scan, normal(2, 4, 3))
host_and_cluster(dynamic_rnn, normal(2, 2, 4, 2), np.array([[4, 2], [1, 3]], np.int32))
host_and_cluster(
    cond_gradient,
    normal(3, 2, 3) / 4 + np.array([[[1, 0, 0]], [[-1, 1, 0]], [[-1, -1, 0]]], np.float32),
)
host_and_cluster(loop_in_cond_gradient, np.array([[1.5, 0.5], [2, -1]], np.float32))
host_and_cluster(training, np.array([[1, 2, -1], [-1, 0.5, 2]], np.float32))
host_and_cluster(gradient_in_branch, np.array([[1, 2], [-1, 2], [1, -2], [-1, -2]], np.float32))
host_and_cluster(effects, np.array([[1, -1, 3, -2], [-1, -1, 5, 7]], np.float32))
host_and_cluster(effect_in_condition, np.array([0.5, 30], np.float32))
host_and_cluster(shared_condition, np.array([0.5, 30], np.float32))
host_and_cluster(raw_merges, np.array([0.5, -3, 2], np.float32))


@case
def reference_variables(p: Program) -> None:
    """References pass through RefEnter and RefSwitch, and are read anew in each iteration."""

    def model(x: Any) -> list[Any]:
        total = constant_variable("total", 1, resource=False)

        def body(i: Any, y: Any) -> list[Any]:
            step = v1.cond(i > 1, lambda: v1.assign_add(total, y), lambda: v1.assign(total, x))
            with tf.control_dependencies([step]):
                y += tf.identity(total._ref())
            with tf.control_dependencies([y]):
                return [i + 1, y]

        return list(v1.while_loop(lambda i, y: i < 4, body, [0, x], parallel_iterations=1))

    on_host(p, model, np.float32(3))


@case
def reference_as_loop_variable(p: Program) -> None:
    """RefMerge, RefNextIteration and RefExit carry a reference around a loop."""

    def model(x: Any) -> list[Any]:
        total = constant_variable("total", 1, resource=False)
        first = raw.RefEnter(data=total._ref(), frame_name="loop")
        step = raw.Enter(data=x, frame_name="loop", is_constant=True)
        ref = raw.RefMerge(inputs=[first, first]).output
        test = raw.LoopCond(input=ref < step * step)
        done, going = raw.RefSwitch(data=ref, pred=test)
        ref.op._update_input(1, raw.RefNextIteration(data=v1.assign_add(going, step)))
        return [tf.identity(raw.RefExit(data=done))]

    on_host(p, model, np.float32(3))


@case
def growing_shape_and_unused_exits(p: Program) -> None:
    """On the host a loop variable may grow, and one that nothing fetches is never computed."""

    def model(x: Any) -> list[Any]:
        def body(y: Any, unused: Any) -> list[Any]:
            return [tf.concat([y, 2 * y], 0), v1.py_func(np.sin, [unused], tf.float32)]

        shapes = [tf.TensorShape([None]), tf.TensorShape(None)]
        return [v1.while_loop(lambda y, _: tf.size(y) < 9, body, [x, x], shapes)[0]]

    on_host(p, model, normal(2))


@case
def loop_in_function(p: Program) -> None:
    """A function's body may hold frames, and a dataset may keep that function."""

    def model(x: Any) -> list[Any]:
        def count_steps(n: Any) -> Any:
            def body(n: Any, steps: Any) -> list[Any]:
                return [v1.cond(n % 2 > 0, lambda: 3 * n + 1, lambda: n // 2), steps + 1]

            return v1.while_loop(lambda n, _: n > 1, body, [n, 0])[1]

        collatz = function.Defun(tf.int32)(count_steps)
        numbers = v1.data.Dataset.from_tensor_slices([7, 1, 6]).map(collatz).batch(3)
        return [collatz(x), v1.data.make_one_shot_iterator(numbers).get_next()]

    on_host(p, model, np.int32(27))


def checked(x: Any) -> Any:
    with tf.control_dependencies([v1.Assert(x > 0, ["not positive", x])]):
        return x + 1


@case
def guarded_assert(p: Program) -> None:
    """An Assert that holds, or lies in a branch not taken, does nothing."""
    on_host(p, lambda x: [v1.cond(x > 0, lambda: checked(x), lambda: checked(-x))], np.float32(2))


@case
def error_guarded_assert(p: Program) -> None:
    """An Assert in a loop fails in the iteration where it does not hold."""
    last = v1.while_loop(lambda x: x > -5, lambda x: checked(x) - 2, [p.feed(np.float32(2))])
    p.fails(last, "INVALID_ARGUMENT", "not positive")


@case
def switch_without_merge(p: Program) -> None:
    """A live output of a Switch can be fetched, and a dead target is skipped."""
    x, total = p.feed(np.float32(2)), p.variable(5.0)
    dead, live = raw.Switch(data=x, pred=x > 0)
    write = total.assign(dead).op
    p.flags += ["--target", write.name]
    with tf.control_dependencies([write]):
        trigger = raw.ControlTrigger()
    p.expect(live * 3, 6)
    p.expect(read_after(trigger, total), 5)


# ---- Clusters and the host's control flow ----


@case
def cluster_in_host_loop_and_cond(p: Program) -> None:
    """A host loop launches a cluster, which has a loop of its own, in the iterations it chooses."""
    x, total = p.feed(np.array([1, 2], np.float32)), p.variable(0.0)

    def replica(y: Any) -> Any:
        y = v1.while_loop(lambda y: y < 10, lambda y: 2 * y, [y])
        with tf.control_dependencies([total.assign_add(1.0)]):
            return y + v1.tpu.cross_replica_sum(y)

    def launch(y: Any) -> Any:
        return tf.stack([row[0] for row in v1.tpu.replicate(replica, [[y[0]], [y[1]]])])

    def body(i: Any, y: Any) -> list[Any]:
        return [i + 1, v1.cond(tf.equal(i, 1), lambda: y / 16, lambda: launch(y))]

    last = v1.while_loop(lambda i, _: i < 3, body, [0, x])[1]
    p.expect(last, [36, 36])  # [1, 2], [48, 48], [3, 3], [36, 36]
    p.expect(read_after(last, total), 2)


@case
def outside_compilation(p: Program) -> None:
    """A cluster's loop calls the host, and what the host runs has control flow of its own."""

    def digits(n: Any) -> Any:
        def body(i: Any, text: Any) -> list[Any]:
            return [i + 1, text + tf.as_string(n % 10)]

        text = v1.while_loop(lambda i, _: i < 2, body, [0, ""])[1]
        number = tf.strings.to_number(text, tf.int32)
        return v1.cond(number > 30, lambda: number + 1, lambda: -number)

    def replica(n: Any) -> Any:
        return training_loop.repeat(2, lambda n: v1.tpu.outside_compilation(digits, n), [n])

    results = v1.tpu.replicate(replica, p.each(np.array([3, 12], np.int32)))
    p.expect(tf.stack([y[0] for y in results]), [45, 89])  # 3, 34, 45 and 12, -22, 89


# ---- Malformed graphs ----


def counting(p: Program) -> Any:
    return v1.while_loop(lambda i: i < 3, lambda i: i + 1, [p.feed(np.int32(0))])


def rewire(p: Program, op: str, index: int, source: str) -> None:
    def edit(graph: Any) -> None:
        node_with_op(graph, op).input[index] = source

    p.edit = edit


@case
def error_dead_fetch(p: Program) -> None:
    """A value in a branch that is not taken cannot be fetched."""
    x = p.feed(np.float32(2))
    p.fails(raw.Switch(data=x, pred=x > 0)[0], "INVALID_ARGUMENT", "'y'", "not taken")


@case
def error_fetch_inside_loop(p: Program) -> None:
    """A value inside a loop cannot be fetched."""
    p.flags += ["--fetch", "while/add"]
    p.fails(counting(p), "INVALID_ARGUMENT", "while/add", "inside loop")


@case
def error_no_loop_cond(p: Program) -> None:
    """A frame needs a LoopCond."""
    rewire(p, "Switch", 1, "while/Less")
    p.fails(counting(p), "INVALID_ARGUMENT", "while/while_context", "no LoopCond")


@case
def error_exit_without_switch(p: Program) -> None:
    """An Exit must follow the false output of a Switch."""
    rewire(p, "Exit", 0, "while/Switch:1")
    p.fails(counting(p), "INVALID_ARGUMENT", "while/Exit", "false output")


@case
def error_merge_without_enter(p: Program) -> None:
    """A loop variable must come through an Enter."""
    rewire(p, "Merge", 0, "x0")
    p.fails(counting(p), "INVALID_ARGUMENT", "while/Merge", "no Enter")


@case
def error_nesting(p: Program) -> None:
    """Conditionals nest only so deep."""
    x = p.feed(True)
    for _ in range(65):
        x = raw.Switch(data=x, pred=tf.logical_not(x))[1]
    p.fails(x, "INVALID_ARGUMENT", "more than 64 deep")


if __name__ == "__main__":
    asked = {int(name.split("_")[1]) for name in sys.argv[1:] if name.startswith("random_")}
    for nest_seed in asked or [1]:
        random_nest(nest_seed)
    write_group("v1_flow")
