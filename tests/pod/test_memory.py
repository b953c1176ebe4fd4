"""bench/sharded_memory.py on a model that is small enough for a test."""

import pytest

from sharded_memory import MOST_SHARE, Model, measure

RANKS = 4


@pytest.mark.usefixtures("mpirun")
@pytest.mark.parametrize(
    ("start", "placement"),
    [("random", "none"), ("fill", "core"), ("whole", "none"), ("checkpoint", "task")],
)
def test_no_rank_ever_holds_all_the_weights(build, is_instrumented, tmp_path, start, placement):
    if is_instrumented:
        pytest.skip("the instruments' own memory hides the program's")
    model = Model(1024, 48, RANKS, start, placement)
    alone, spread = measure(build / "softpod", model, tmp_path)
    assert spread.loss == pytest.approx(alone.loss, rel=1e-3)
    assert max(spread.peaks) < MOST_SHARE * alone.peaks[0]
    assert max(spread.peaks) < 4 * model.layers * model.width**2
