"""A few seconds of bench/serve/soak.py. `make soak-serve` runs the whole minute."""

import pytest
from soak import VERSIONS, soak, version_that_gave


@pytest.mark.parametrize("flags", [[], ["--enable_batching"]], ids=["alone", "batched"])
def test_no_request_fails_or_goes_stale_while_versions_are_swapped(build, flags):
    load, _ = soak(build, seconds=0, connections=64, flags=flags)
    assert load.failures == []
    assert set(load.answers) == {(index, version) for index in range(64) for version in VERSIONS}


@pytest.mark.parametrize(
    "answer",
    [([2, 3], None), ([5, 6], None), ([3, 5], None), ([3], None), ([3, 4], 3)],
    ids=["stale", "not yet there", "mixed", "short", "misnamed"],
)
def test_the_soak_notices_a_wrong_answer(answer):
    assert version_that_gave([2, 4], ([3, 4], 2), oldest=2, newest=3) == 2
    with pytest.raises(AssertionError):
        version_that_gave([2, 4], answer, oldest=2, newest=3)
