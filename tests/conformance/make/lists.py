"""Write the group `lists`: TensorLists, optionals, TensorArrays and Stacks.

python lists.py [NAME...]

TensorFlow runs each function on the CPU for the answers. A case then runs it on the host and,
unless it is marked otherwise, in a cluster of two replicas.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla
from writer import fresh_folder, write_case

v1, raw, F32 = tf.compat.v1, tf.raw_ops, tf.float32
Body = Callable[[Any], Any]
INPUTS = np.random.default_rng(0).standard_normal((2, 4, 3)).astype(np.float32)


@dataclass
class Case:
    body: Body  # From float32[4,3] to a list of tensors.
    host: bool = True
    cluster: bool = True
    frames: bool = False  # TensorFlow 1 control flow.
    error: str = ""
    oracle: Body | None = None


CASES: dict[str, Case] = {}


def case(**options: Any) -> Callable[[Body], None]:
    return lambda body: CASES.update({body.__name__: Case(body, **options)})


def with_slope(x: Any, *results: Any) -> list[Any]:
    return [*results, *tf.gradients(tf.add_n([tf.reduce_sum(tf.sin(y)) for y in results]), x)]


def repeat(count: Any, step: Any, state: Any, **options: Any) -> Any:
    """`state` after step(i, state) for each i below `count`."""
    body = lambda i, state: (i + 1, step(i, state))  # noqa: E731
    return tf.while_loop(lambda i, _: i < count, body, (0, state), **options)[1]


def count_of(x: Any) -> Any:
    """A number from 1 to 4 that depends on the data."""
    return 1 + tf.reduce_sum(tf.cast(x[0] > 0, tf.int32))


def rows(x: Any) -> Any:
    return raw.TensorListFromTensor(tensor=x, element_shape=[3])


def stack(handle: Any) -> Any:
    return raw.TensorListStack(input_handle=handle, element_shape=-1, element_dtype=F32)


def empty(bound: int = -1, dtype: Any = F32) -> Any:
    return raw.EmptyTensorList(element_shape=-1, max_num_elements=bound, element_dtype=dtype)


def push(handle: Any, element: Any) -> Any:
    return raw.TensorListPushBack(input_handle=handle, tensor=element)


def pop(handle: Any, dtype: Any = F32) -> Any:
    return raw.TensorListPopBack(input_handle=handle, element_shape=-1, element_dtype=dtype)


@case()
def scatter_and_resize(x: Any) -> Any:
    """Scattering lengthens a list, and what is never set or is added by a resize reads as zeros."""
    old = raw.TensorListScatter(tensor=x, indices=[5, 0, 2, 1], element_shape=[-1])
    new = raw.TensorListScatterV2(tensor=x[:2], indices=[3, 0], element_shape=[-1], num_elements=5)
    more = raw.TensorListScatterIntoExistingList(input_handle=new, tensor=x[2:], indices=[5, 3])
    shorter = raw.TensorListResize(input_handle=old, size=2)
    longer = raw.TensorListResize(input_handle=pop(shorter)[0], size=4)
    grown = raw.TensorListSetItem(
        input_handle=rows(x), index=40, item=x[0], resize_if_index_out_of_bounds=True
    )
    joined = raw.TensorListConcatLists(input_a=longer, input_b=new, element_dtype=F32)
    return [stack(handle) for handle in (old, new, more, shorter, longer, grown, joined)]


def split_and_join(x: Any, lengths: list[int]) -> Any:
    pieces = raw.TensorListSplit(tensor=x, element_shape=[-1, 3], lengths=lengths)
    pieces = push(pieces, x[:2] * 2)
    return raw.TensorListConcat(input_handle=pieces, element_dtype=F32)


@case()
def split_and_concat(x: Any) -> Any:
    """A list is split, joined and differentiated; leading_dims shapes what was never set."""
    joined, lengths = split_and_join(x, [2, 2])
    unset = raw.TensorListReserve(element_shape=[-1, 3], num_elements=2, element_dtype=F32)
    zeros, _ = raw.TensorListConcatV2(
        input_handle=unset, element_shape=[-1, 3], leading_dims=[2, 2], element_dtype=F32
    )
    return [*with_slope(x, joined), lengths, zeros]


@case(cluster=False)
def ragged_on_host(x: Any) -> Any:
    """On the host a list's elements may differ in shape or be strings, and lists form vectors."""
    joined, lengths = split_and_join(x, [1, 0, 3])
    pair = raw.TensorListPushBackBatch(input_handles=tf.stack([rows(x), empty()]), tensor=x[:2])
    words = push(push(empty(dtype=tf.string), "a"), "bc")
    words = raw.TensorListStack(input_handle=words, element_shape=-1, element_dtype=tf.string)
    lists = [stack(handle) for handle in tf.unstack(pair, 2)]
    return [*with_slope(x, joined), lengths, *lists, words]


@case()
def sums_of_lists(x: Any) -> Any:
    """AddN and ZerosLike take lists and optionals."""
    wrapped = raw.OptionalFromValue(components=[x, rows(x)])
    total = raw.AddN(inputs=[wrapped, raw.ZerosLike(x=wrapped), wrapped])
    tensor, handle = raw.OptionalGetValue(
        optional=total, output_types=[F32, tf.variant], output_shapes=[[4, 3], []]
    )
    present = [raw.OptionalHasValue(optional=each) for each in (total, raw.OptionalNone())]
    return [tensor, stack(raw.AddN(inputs=[handle, rows(x * x)])), *present]


def recurrence(x: Any, **options: Any) -> Any:
    inputs = tf.TensorArray(F32, 4, clear_after_read=False).unstack(x)

    def step(i: Any, state: Any) -> Any:
        h = tf.tanh(state[0] * inputs.read(i) + inputs.read(3 - i))
        return h, state[1].write(i, h)

    return with_slope(x, repeat(4, step, (x[0], tf.TensorArray(F32, 4)), **options)[1].stack())


def nested(x: Any) -> Any:
    def outer(i: Any, h: Any) -> Any:
        inner = lambda j, h: tf.tanh(h * x[j] + x[i])  # noqa: E731
        return repeat(i + 1, inner, h, maximum_iterations=4)

    return with_slope(x, repeat(count_of(x), outer, x[0], maximum_iterations=4))


def branching(x: Any) -> Any:
    def step(i: Any, h: Any) -> Any:
        return tf.cond(x[i, 0] > 0, lambda: tf.tanh(h * x[i]) * h, lambda: tf.exp(-h * h))

    return with_slope(x, repeat(4, step, x[1], maximum_iterations=4))


@case()
def rnn(x: Any) -> Any:
    """An element shape is learnt in the loop, and two reads of a list add up in its gradient."""
    return recurrence(x, maximum_iterations=4)


@case()
def nested_loops(x: Any) -> Any:
    """The gradient of a loop in a loop keeps lists of lists."""
    return nested(x)


@case()
def branch_in_loop(x: Any) -> Any:
    """The gradient of a branch in a loop keeps the branch's intermediate values."""
    return branching(x)


@case()
def loop_in_branch(x: Any) -> Any:
    """Only one branch makes the lists that the gradient needs."""
    loop = lambda: repeat(3, lambda i, h: tf.tanh(h * x[i]), x[3], maximum_iterations=3)  # noqa: E731
    return with_slope(x, tf.cond(x[0, 0] > 0, loop, lambda: x[1] * x[2]))


@case()
def lists_in_branches(x: Any) -> Any:
    """In a loop, only one branch reads one list and writes another."""
    inputs = tf.TensorArray(F32, 4).unstack(x)

    def step(i: Any, out: Any) -> Any:
        return tf.cond(x[i, 0] > 0, lambda: out.write(i, inputs.read(3 - i) ** 2), lambda: out)

    first = tf.TensorArray(F32, 4).unstack(-x)
    return with_slope(x, repeat(4, step, first, maximum_iterations=4).stack())


@case()
def optionals_from_branches(x: Any) -> Any:
    """An optional that one branch fills and the other leaves empty goes through a list."""
    made = tf.cond(x[0, 0] > 0, lambda: raw.OptionalFromValue(components=[x]), raw.OptionalNone)
    kept = pop(push(empty(2, tf.variant), made), tf.variant)[1]
    get = lambda: raw.OptionalGetValue(optional=kept, output_types=[F32], output_shapes=[[4, 3]])[0]  # noqa: E731
    return [tf.cond(raw.OptionalHasValue(optional=kept), get, lambda: -x)]


@case()
def inferred_bounds(x: Any) -> Any:
    """A list with no bound gets its room from the counters of the loops around its pushes."""

    def outer(i: Any, handle: Any) -> Any:
        return repeat(3, lambda j, handle: push(push(handle, x[i]), x[i] * x[j]), handle)

    def sometimes(i: Any, handle: Any) -> Any:
        return tf.cond(x[i, 1] > -0.5, lambda: push(handle, x[i]), lambda: handle)

    some = repeat(4, sometimes, push(empty(), x[0]))
    length = raw.TensorListLength(input_handle=some)
    return [stack(repeat(4, outer, push(empty(), x[3]))), pop(some)[1], length]


@case()
def repeated_rows(x: Any) -> Any:
    """A list of one value, pushed on every trip, can be read and then written by other loops."""
    same = repeat(4, lambda _, handle: push(handle, x), empty(4))

    def read(handle: Any, i: Any) -> Any:
        return raw.TensorListGetItem(
            input_handle=handle, index=i, element_shape=-1, element_dtype=F32
        )

    def double(i: Any, handle: Any) -> Any:
        return raw.TensorListSetItem(input_handle=handle, index=i + 1, item=2 * read(handle, i))

    total = repeat(
        4,
        lambda i, state: (pop(state[0])[0], state[1] + tf.reshape(pop(state[0])[1], x.shape)),
        (same, x),
    )
    return [stack(same), total[1], stack(repeat(3, double, same))]


@case()
def deep_loops(x: Any) -> Any:
    """Each of 24 nested loops has a list of its own, yet compiling takes no exponential time."""

    def level(depth: int, h: Any) -> Any:
        if not depth:
            return h * 2
        return pop(repeat(1, lambda _, handle: push(handle, level(depth - 1, h)), empty()))[1]

    return [level(24, x)]


def array_ops(x: Any) -> Any:
    whole = tf.TensorArray(F32, 2, infer_shape=False).split(x, [2, 2]).concat()
    mixed = tf.TensorArray(F32, 1, dynamic_size=True, clear_after_read=False)
    mixed = mixed.scatter([2, 0, 1, 3], x).write(4, x[0] * x[1])
    return [*with_slope(x, whole, mixed.gather([4, 1, 1]), mixed.read(2)), mixed.size()]


@case(frames=True)
def tensor_array(x: Any) -> Any:
    """A TensorArray is split, scattered and grown, and its gradient adds up what is written."""
    return array_ops(x)


@case()
def resources_in_loops(x: Any) -> Any:
    """One loop fills a Stack; another empties it into a gradient that it is the first to name."""
    pile = raw.StackV2(max_size=-1, elem_type=F32)
    array, flow = raw.TensorArrayV3(size=2, dtype=F32, element_shape=[])

    def gradient(flow: Any) -> Any:
        return raw.TensorArrayGradWithShape(
            handle=array, flow_in=flow, shape_to_prepend=[3], source="g"
        )[0]

    def drain(i: Any, flow: Any) -> Any:
        with tf.control_dependencies([tf.identity(flow)]):
            top = raw.StackPopV2(handle=pile, elem_type=F32) * tf.cast(i, F32)
        return raw.TensorArrayWriteV3(handle=gradient(flow), index=i % 2, value=top, flow_in=flow)

    fill = lambda i, flow: flow + 0 * raw.StackPushV2(handle=pile, elem=x[i])[0]  # noqa: E731
    for index in range(2):
        flow = raw.TensorArrayWriteV3(handle=array, index=index, value=1.0, flow_in=flow)
    flow = repeat(4, drain, repeat(4, fill, flow, parallel_iterations=1), parallel_iterations=1)
    sums = raw.TensorArrayGatherV3(handle=gradient(flow), indices=[1, 0], flow_in=flow, dtype=F32)
    with tf.control_dependencies([sums]):
        closed = [raw.StackCloseV2(handle=pile), raw.TensorArrayCloseV3(handle=array)]
    with tf.control_dependencies(closed):
        return [tf.identity(sums)]


@case(frames=True)
def rnn_v1(x: Any) -> Any:
    """A TensorFlow 1 loop keeps TensorArrays, and Stacks for its gradient."""
    return recurrence(x, maximum_iterations=4)


@case(frames=True)
def nested_loops_v1(x: Any) -> Any:
    """Nested TensorFlow 1 loops share their Stacks."""
    return nested(x)


@case(frames=True)
def branch_in_loop_v1(x: Any) -> Any:
    """Only the branch that is taken pushes onto a Stack."""
    return branching(x)


def halve_then_choose(x: Any, loop: Any, choose: Any) -> Any:
    large = tf.function(lambda x: tf.reduce_max(x) > 0.1).get_concrete_function(x)
    halve, negate = (
        tf.function(f).get_concrete_function(x) for f in (lambda x: x / 2, lambda x: -x)
    )
    (small,) = loop([x], large, halve)
    return choose(x[0, 0] > 0, [small], halve, negate)


def standard_control(x: Any) -> Any:
    return halve_then_choose(
        x,
        lambda inputs, cond, body: raw.While(input=inputs, cond=cond, body=body),
        lambda p, xs, yes, no: raw.If(
            cond=p, input=xs, Tout=[F32], then_branch=yes, else_branch=no
        ),
    )


@case(oracle=standard_control)
def xla_control(x: Any) -> Any:
    """XlaWhile and XlaIf do what While and If do."""
    return halve_then_choose(x, xla.xla_while, lambda *args: xla.xla_if(*args, Tout=[F32]))


@case(host=False, error="maximum_iterations")
def error_no_bound(x: Any) -> Any:
    """A list that grows in a loop of unknown length is refused, with the remedy."""
    more = lambda h, _: tf.reduce_max(h) > 0.1  # noqa: E731
    return [pop(tf.while_loop(more, lambda h, kept: (h / 2, push(kept, h)), (x, empty()))[1])[1]]


@case(host=False, error="one shape")
def error_ragged_in_cluster(x: Any) -> Any:
    """In a cluster a list's elements have one shape."""
    return [pop(push(push(empty(), x), x[0]))[1]]


@case(cluster=False, frames=True, error="clear_after_read")
def error_read_twice(x: Any) -> Any:
    """A TensorArray's element is cleared by its first read."""
    array = tf.TensorArray(F32, 4).unstack(x)
    return [array.read(1) + array.read(1)]


def answers_of(body: Body) -> list[Any]:
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(F32, INPUTS.shape[1:])
        results = [tf.convert_to_tensor(y) for y in body(x)]
        runs = [session.run(results, {x: value}) for value in INPUTS]
    stacked = [np.stack(column) for column in zip(*runs, strict=True)]
    return [y.astype("S") if y.dtype == object else y for y in stacked]


def write(name: str, spec: Case) -> None:
    (v1.disable_control_flow_v2 if spec.frames else v1.enable_control_flow_v2)()
    wanted = [] if spec.error else answers_of(spec.oracle or spec.body)
    fetches = []
    answers: dict[str, Any] = {}
    with tf.Graph().as_default() as graph:
        inputs = tf.unstack(v1.placeholder(F32, INPUTS.shape, "x"))
        if spec.host:
            for i, y in enumerate(spec.body(inputs[0])):
                fetches.append(tf.identity(y, f"host{i}").op.name)
                answers |= {fetches[-1]: wanted[i][0]} if wanted else {}
        if spec.cluster:
            replicas = v1.tpu.replicate(spec.body, [[x] for x in inputs])
            for i, column in enumerate(zip(*replicas, strict=True)):
                fetches.append(tf.stack(column, name=f"cluster{i}").op.name)
                answers |= {fetches[-1]: wanted[i]} if wanted else {}
    keys = {"error": {"code": "INVALID_ARGUMENT", "mentions": [spec.error]}} if spec.error else {}
    flags = [word for fetch in fetches for word in ("--fetch", fetch)]
    about, folder = spec.body.__doc__ or "", fresh_folder(f"lists/{name}")
    write_case(folder, about, graph.as_graph_def(), flags, {"x": INPUTS}, answers, **keys)


if __name__ == "__main__":
    sys.setrecursionlimit(10_000)
    for case_name in sys.argv[1:] or CASES:
        write(case_name, CASES[case_name])
