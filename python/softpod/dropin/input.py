"""Serves a TPUStrategy's replicas from one ordinary iterator.

TensorFlow prefetches to each device through a generator dataset made of remote calls. Destroying
one blocks its thread until a last call has run on the inter-op pool, so an iterator that dies in a
function deadlocks a pool with fewer threads than there are replicas. Here all cores share the
host's memory, and nothing has to be sent anywhere.

Each element is boxed in an optional, whatever its type and shape, and a *round* is a vector of
boxes, one for each replica in order. Only the last round can be short.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import map_op, optional_ops
from tensorflow.python.data.util import structure
from tensorflow.python.distribute import input_lib, tpu_strategy

from softpod.dropin import devices
from softpod.dropin.patching import Patches

_ROUND = tf.TensorSpec([None], tf.variant)


def add_patches(patches: Patches) -> None:
    lib = "tensorflow.python.distribute.input_lib"
    patches.require(
        f"{lib}:_create_per_replica",
        f"{lib}:_dummy_tensor_fn",
        f"{lib}:_replace_per_replica_spec",
        f"{lib}:DistributedIteratorBase._get_next_no_partial_batch_handling",
        f"{lib}:DistributedIteratorBase._reorder_replicas",
        "tensorflow.python.data.ops.map_op:_MapDataset",
        "tensorflow.python.data.ops.optional_ops:_OptionalImpl",
    )
    patches.wrap(f"{lib}:DistributedDataset.__iter__", _iterate_over("_cloned_datasets"))
    patches.wrap(f"{lib}:DistributedDatasetsFromFunction.__iter__", _iterate_over("_datasets"))
    patches.wrap(
        "tensorflow.python.distribute.v1.input_lib:_SingleWorkerDatasetIterator._make_iterator",
        _make_v1_iterator,
    )


def _rounds(dataset: Any, replicas: int, options: Any) -> Any:
    """The dataset of the rounds of `dataset`."""
    spec = dataset.element_spec

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def box(*parts: Any) -> Any:
        # A dataset spreads a plain tuple over its function's arguments.
        return _box(spec, parts if type(spec) is tuple else parts[0])

    boxes = map_op._MapDataset(dataset, box, force_synchronous=True, use_inter_op_parallelism=False)
    # Standing here, the options also keep the map from being fused into an asynchronous batch.
    rounds = boxes.with_options(_without_autotuning(dataset)).batch(replicas)
    ahead = options.experimental_per_replica_buffer_size if options else 1
    return rounds.prefetch(ahead) if ahead else rounds


def _without_autotuning(dataset: Any) -> Any:
    """Options that stop the autotuner's thread, unless `dataset` has its own settings for it.

    That thread is woken before its cancellation is recorded, so it may go back to sleep, and then
    destroying the iterator waits for as long as the iterator has lived, up to a minute.
    """
    given = dataset.options() if tf.executing_eagerly() else dataset._options_attr
    options = tf.data.Options()
    if given.autotune == options.autotune:
        options.autotune.enabled = False
    return options


def _box(spec: Any, value: Any) -> Any:
    return tf.raw_ops.OptionalFromValue(components=structure.to_tensor_list(spec, value))


def _unbox(spec: Any, boxes: Any, cores: Sequence[str]) -> list[Any]:
    """An element for each of `cores`, which a graph places there as TensorFlow would."""
    layout = {
        "output_types": structure.get_flat_tensor_types(spec),
        "output_shapes": structure.get_flat_tensor_shapes(spec),
    }
    elements = []
    for box, core in zip(tf.unstack(boxes, len(cores)), cores, strict=True):
        with contextlib.nullcontext() if tf.executing_eagerly() else tf.device(core):
            parts = tf.raw_ops.OptionalGetValue(optional=box, **layout)
        elements.append(structure.from_compatible_tensor_list(spec, parts))
    return elements


def _fill(boxes: Any, filler: Any, replicas: int) -> Any:
    """Completes a round with copies of the box `filler`."""
    places = [tf.range(replicas), tf.range(tf.size(boxes))]
    return tf.dynamic_stitch(places, [tf.stack([filler] * replicas), boxes])


def _next_whole_round(rounds: Any, spec: Any, cores: Sequence[str]) -> list[Any]:
    """An element for each replica, or OUT_OF_RANGE if there are too few."""
    boxes = rounds.get_next()
    if boxes.shape == [len(cores)]:
        return _unbox(spec, boxes, cores)
    # A short round is the last, so asking for another raises the error.
    whole = tf.equal(tf.size(boxes), len(cores))
    return _unbox(spec, tf.cond(whole, lambda: boxes, rounds.get_next), cores)


def _unbox_or_empty(spec: Any, boxes: Any, cores: Sequence[str]) -> list[Any]:
    """A round's elements, with an empty batch for each replica that it does not reach."""
    if (count := boxes.shape[0]) is not None:
        empties = [input_lib._dummy_tensor_fn(spec) for _ in cores[count:]]
        return _unbox(spec, boxes, cores[:count]) + empties
    empty = input_lib._dummy_tensor_fn(spec)
    either = tf.nest.map_structure(
        lambda part, value: part.most_specific_common_supertype([tf.type_spec_from_value(value)]),
        spec,
        empty,
    )
    return _unbox(either, _fill(boxes, _box(either, empty), len(cores)), cores)


class _IteratorSpec(input_lib.DistributedIteratorSpec):  # type: ignore[misc]
    @property
    def value_type(self) -> type:
        return _Iterator

    @property
    def _component_specs(self) -> list[Any]:
        return [tf.data.IteratorSpec(_ROUND)]

    def _from_components(self, components: Sequence[Any]) -> "_Iterator":
        return _Iterator(self, components[0])


class _Iterator(input_lib.DistributedIterator):  # type: ignore[misc]
    """A distributed iterator whose one component is an iterator over rounds."""

    def __init__(self, source: Any, rounds: Any) -> None:
        """`source` is a distributed dataset or an iterator's spec, which have the same fields."""
        super().__init__(
            source._input_workers,
            strategy=source._strategy,
            components=[rounds],
            element_spec=source._element_spec,
            cardinality=source._cardinality,
            enable_get_next_as_optional=source._enable_get_next_as_optional,
            options=source._options,
            replica_order=source._replica_order,
        )
        self._cores = self._input_workers.compute_devices_for_worker(0)
        self._replica_spec = tf.nest.map_structure(
            lambda spec: input_lib._replace_per_replica_spec(spec, 0), self._element_spec
        )

    @property
    def _type_spec(self) -> _IteratorSpec:
        return _IteratorSpec(
            self._input_workers,
            self._element_spec,
            self._strategy,
            self._options,
            self._cardinality,
            self._enable_get_next_as_optional,
            self._replica_order,
        )

    def get_next(self, name: str | None = None) -> Any:
        if not self._enable_get_next_as_optional or self._in_replica():
            return super().get_next(name)
        with self._on_host():
            return self._deal(self._iterators[0].get_next())

    def get_next_as_optional(self) -> Any:
        if self._cardinality in (0, tf.data.INFINITE_CARDINALITY):
            return super().get_next_as_optional()
        with self._on_host():
            boxes = self._iterators[0].get_next_as_optional()
            return tf.cond(
                boxes.has_value(),
                lambda: tf.experimental.Optional.from_value(self._deal(boxes.get_value())),
                lambda: tf.experimental.Optional.empty(self._element_spec),
            )

    def _get_next_no_partial_batch_handling(self, name: str | None = None) -> Any:
        with self._on_host():
            rounds = self._iterators[0]
            return self._regroup(_next_whole_round(rounds, self._replica_spec, self._cores))

    def _deal(self, boxes: Any) -> Any:
        return self._regroup(_unbox_or_empty(self._replica_spec, boxes, self._cores))

    def _regroup(self, elements: list[Any]) -> Any:
        if self._replica_order is not None:
            elements = self._reorder_replicas(elements)
        if tf.executing_eagerly():
            devices.say_on_cores(elements, self._cores)
        return input_lib._create_per_replica(elements, self._strategy)

    def _in_replica(self) -> bool:
        return bool(tf.distribute.has_strategy() and tf.distribute.get_replica_context())

    def _on_host(self) -> Any:
        return tf.device(self._input_workers.worker_devices[0])


def _iterate_over(field: str) -> Callable[..., Any]:
    """An `__iter__` for a distributed dataset that keeps its workers' datasets in `field`."""

    def iterate(original: Callable[..., Any], self: Any) -> Any:
        workers = self._input_workers
        if not (
            isinstance(self._strategy.extended, tpu_strategy.TPUExtended)
            and workers.num_workers == 1
            and self._built
            and (tf.executing_eagerly() or tf.inside_function())
        ):
            return original(self)
        with tf.device(workers.worker_devices[0]):
            rounds = getattr(self, "_softpod_rounds", None)
            if rounds is None:
                replicas = len(workers.compute_devices_for_worker(0))
                rounds = _rounds(getattr(self, field)[0], replicas, self._options)
            if tf.executing_eagerly():
                self._softpod_rounds = rounds  # TensorFlow optimises a dataset once.
            return _Iterator(self, iter(rounds))

    return iterate


class _V1Iterator:
    """Takes the place of TF1's MultiDeviceIterator."""

    def __init__(self, dataset: Any, cores: Sequence[str], options: Any) -> None:
        self.element_spec = dataset.element_spec
        self._cores = cores
        self._dataset = _rounds(dataset, len(cores), options)
        if tf.executing_eagerly():
            self._rounds = iter(self._dataset)
        else:
            self._rounds = tf.compat.v1.data.make_initializable_iterator(self._dataset)

    @property
    def initializer(self) -> Any:
        return self._rounds.initializer

    def _eager_reset(self) -> None:
        tf.raw_ops.MakeIterator(
            dataset=self._dataset._variant_tensor, iterator=self._rounds._iterator_resource
        )

    def get_next(self) -> list[Any]:
        return _next_whole_round(self._rounds, self.element_spec, self._cores)

    def get_next_as_optional(self) -> list[Any]:
        boxes = self._rounds.get_next_as_optional()
        replicas = len(self._cores)
        none = tf.raw_ops.OptionalNone()
        filled = tf.cond(
            boxes.has_value(),
            lambda: _fill(boxes.get_value(), none, replicas),
            lambda: tf.stack([none] * replicas),
        )
        return [
            optional_ops._OptionalImpl(box, self.element_spec)
            for box in tf.unstack(filled, replicas)
        ]


def _make_v1_iterator(original: Callable[..., None], self: Any) -> None:
    # This object does not know its strategy, but only a TPUStrategy feeds cores, or a device twice.
    names = self._devices
    if "TPU" in names[0] or len(set(names)) < len(names):
        with tf.device(self._worker):
            self._iterator = _V1Iterator(self._dataset, names, self._options)
    else:
        original(self)
