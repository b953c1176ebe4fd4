"""Ctrl-C during a launch."""

import os
import signal
import threading

import pytest
import tensorflow as tf


def test_ctrl_c_stops_an_endless_launch_and_leaves_the_tpu_usable(strategy):
    @tf.function
    def climb(step):
        def body():
            return tf.while_loop(lambda x: x < 10, lambda x: [x + step], [0.0])[0]

        return strategy.experimental_local_results(strategy.run(body))[0]

    stuck = tf.constant(0.0)
    assert climb(tf.constant(4.0)) == 12
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            climb(stuck)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert climb(tf.constant(7.0)) == 14
