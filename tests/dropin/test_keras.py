"""Keras 3 and tf-keras on the TPU, beside the same models with no strategy."""

import functools
import importlib

import numpy as np
import pytest
import tensorflow as tf

assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 6)).astype(np.float32)
Y = RANDOM.integers(3, size=40).astype(np.int32)
SAMPLE_WEIGHTS = RANDOM.uniform(0.5, 2, size=40).astype(np.float32)
TOKENS = RANDOM.integers(11, size=(32, 4)).astype(np.int32)


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    return importlib.import_module(request.param)


def classifier(keras, layers, **options):
    model = keras.Sequential([*layers, keras.layers.Dense(3, dtype="float32")])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(0.1, momentum=0.5), loss, metrics=["accuracy"], **options)
    return model


def twins(strategy, build):
    """A model on the TPU, and one with the same weights and no strategy."""
    with strategy.scope():
        model = build()
    reference = build()
    random = np.random.default_rng(1)
    for ours, theirs in zip(model.trainable_weights, reference.trainable_weights, strict=True):
        value = random.uniform(-0.5, 0.5, size=ours.shape).astype(np.float32)
        ours.assign(value)
        theirs.assign(value)
    return model, reference


def assert_same_weights(model, reference, **tolerance):
    for ours, theirs in zip(model.get_weights(), reference.get_weights(), strict=True):
        assert_close(ours, theirs, **tolerance)


def test_arrays_with_weights_validation_and_partial_batches(keras, strategy):
    def build():
        layers = [keras.Input((6,)), keras.layers.Dense(8, "tanh")]
        return classifier(keras, layers, steps_per_execution=2, weighted_metrics=[])

    model, reference = twins(strategy, build)
    options = {"batch_size": 16, "epochs": 2, "shuffle": False, "verbose": 0}
    options |= {"sample_weight": SAMPLE_WEIGHTS, "validation_data": (X[:24], Y[:24])}
    ours, theirs = (each.fit(X, Y, **options).history for each in (model, reference))
    assert_same_weights(model, reference)
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert_close(ours[name], theirs[name], err_msg=name)

    # The last batch of 19 leaves five replicas with no rows.
    few = {"x": X[:19], "batch_size": 16, "verbose": 0}
    assert_close(model.predict(**few), reference.predict(**few))
    assert_close(model.evaluate(y=Y[:19], **few)[1], reference.evaluate(y=Y[:19], **few)[1])


def test_an_embedding_and_an_lstm_learn_from_a_sequence_and_a_generator(keras, strategy):
    def batch(index):
        rows = slice(16 * index, 16 * index + 16)
        return TOKENS[rows], Y[rows]

    class Batches(keras.utils.Sequence):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return batch(index)

    def build():
        tokens = keras.Input((4,), dtype="int32")
        return classifier(keras, [tokens, keras.layers.Embedding(11, 5), keras.layers.LSTM(4)])

    model, reference = twins(strategy, build)
    for each in model, reference:
        each.fit(Batches(), shuffle=False, verbose=0)
        # Under any strategy, Keras 3 spends some of a generator's batches on building the model.
        each.fit((batch(0) for _ in range(99)), steps_per_epoch=3, shuffle=False, verbose=0)
    assert_same_weights(model, reference)


def test_batch_norm_in_bfloat16_follows_the_replicas_statistics(keras, strategy):
    def build():
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
        try:
            dense = keras.layers.Dense(8, use_bias=False)
            norm = keras.layers.BatchNormalization(momentum=0.5)
            return classifier(keras, [keras.Input((6,)), dense, norm])
        finally:
            keras.mixed_precision.set_global_policy("float32")

    # Every replica gets the same rows, so its statistics are those of the whole batch.
    rows = np.tile(X[:5], (8, 1)), np.tile(Y[:5], 8)
    model, reference = twins(strategy, build)
    for each in model, reference:
        each.fit(tf.data.Dataset.from_tensors(rows).unbatch().batch(40, True).repeat(2), verbose=0)
    assert_same_weights(model, reference, rtol=0.03, atol=0.01)


def test_jit_compile_may_be_asked_for(keras, strategy):
    model, reference = twins(
        strategy, lambda: classifier(keras, [keras.Input((6,))], jit_compile=True)
    )
    for each in model, reference:
        each.fit(X, Y, 40, verbose=0)
    assert_same_weights(model, reference)


def test_dropout_draws_a_new_mask_each_step_and_only_in_training(keras, strategy):
    keras.utils.set_random_seed(1)
    with strategy.scope():
        model = keras.Sequential([keras.Input((1000,)), keras.layers.Dropout(0.25)])

    @tf.function
    def drop():
        masks = strategy.run(lambda: model(tf.ones((1, 1000)), training=True))
        return strategy.gather(masks, axis=0)

    first, second = drop().numpy(), drop().numpy()
    assert_close(np.unique(first), [0, 4 / 3])
    assert abs(np.mean(first == 0) - 0.25) < 0.06
    assert np.mean(first != second) > 0.3
    assert np.all(model.predict(np.ones((8, 1000)), verbose=0) == 1)


def test_callbacks_schedule_stop_save_log_and_resume(keras, strategy, tmp_path):
    def build():
        return classifier(keras, [keras.Input((6,))])

    def interrupt(epoch, logs):
        if epoch == 2:
            raise InterruptedError

    def fit(model, *callbacks):
        schedule = keras.callbacks.LearningRateScheduler(lambda epoch, rate: 0.1 / (epoch + 1))
        callbacks = [schedule, *callbacks]
        return model.fit(X, Y, 8, epochs=9, shuffle=False, verbose=0, callbacks=callbacks)

    def stop_after(epochs):
        return keras.callbacks.EarlyStopping("loss", min_delta=100, patience=epochs - 1)

    def backup():
        return keras.callbacks.BackupAndRestore(str(tmp_path / "backup"))

    model, reference = twins(strategy, build)
    assert fit(reference, stop_after(4)).epoch == [0, 1, 2, 3]
    with pytest.raises(InterruptedError):
        fit(model, backup(), keras.callbacks.LambdaCallback(on_epoch_begin=interrupt))

    model.set_weights([np.zeros_like(weight) for weight in model.get_weights()])
    saving = keras.callbacks.ModelCheckpoint(str(tmp_path / "model.keras"))
    logging = keras.callbacks.TensorBoard(str(tmp_path / "logs"), histogram_freq=1)
    assert fit(model, backup(), stop_after(2), saving, logging).epoch == [2, 3]
    assert_same_weights(model, reference)
    assert_same_weights(keras.models.load_model(tmp_path / "model.keras"), reference)

    logged = [
        event.step
        for file in (tmp_path / "logs/train").glob("events.*")
        for event in tf.compat.v1.train.summary_iterator(str(file))
        if any(value.tag == "epoch_loss" for value in event.summary.value)
    ]
    assert logged == [2, 3]
