"""softpod.inspect."""

import pytest

import softpod
from cli_support import FASHION_CNN


def test_it_gives_text_details_and_a_page():
    found = softpod.inspect(FASHION_CNN / "model", tags=["serve", "tpu"])
    (program,) = found.details["programs"]
    assert program["tags"] == ["serve", "tpu"]
    assert program["run"]["line"] in str(found)
    assert program["clusters"][0]["name"] in found.html


def test_a_url_is_mapped_in_the_line_too():
    found = softpod.inspect("gs://models/model", map_paths={"gs://models": FASHION_CNN})
    argv = found.details["programs"][0]["run"]["argv"]
    assert argv[2:5] == ["gs://models/model", "--map-path", f"gs://models={FASHION_CNN}"]


def test_missing_tags_are_an_error():
    with pytest.raises(softpod.NotFoundError, match="train"):
        softpod.inspect(FASHION_CNN / "model", tags="train")
