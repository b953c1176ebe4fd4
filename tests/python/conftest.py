import contextlib
import itertools

import pytest

import softpod


@pytest.fixture
def write_graph(tmp_path):
    numbers = itertools.count()

    def write(*nodes):
        path = tmp_path / f"graph{next(numbers)}.pbtxt"
        path.write_text("".join(nodes), "utf-8")
        return path

    return write


@pytest.fixture
def start(write_graph):
    """Starts a session of the given nodes, which lasts until the test ends."""
    with contextlib.ExitStack() as sessions:
        yield lambda *nodes, **options: sessions.enter_context(
            softpod.Session(write_graph(*nodes), **options)
        )
