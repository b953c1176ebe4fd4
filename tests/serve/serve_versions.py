"""Finds out which version of a model serves."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from serve_support import Server, wait_until


def answer(server: Server, model: str = "m") -> Any:
    """Version N of half_plus_n gives N for 0."""
    return server.predict(model, instances=[0])["predictions"][0]


def health(server: Server, version: int) -> tuple[str, str, str]:
    """The state, code and message of a version of "m"."""
    (only,) = server.get(f"/v1/models/m/versions/{version}").json["model_version_status"]
    return only["state"], only["status"]["error_code"], only["status"]["error_message"]


@contextlib.contextmanager
def asking(server: Server, model: str = "m") -> Iterator[list[Any]]:
    """Asks without pause, and collects each answer, or each failure's body."""
    answers: list[Any] = []
    done = threading.Event()

    def ask() -> None:
        with contextlib.closing(server.connect()) as connection:
            while not done.is_set():
                reply = connection.ask("POST", f"/v1/models/{model}:predict", {"instances": [0]})
                answers.append(reply.json["predictions"][0] if reply.status == 200 else reply.body)
                done.wait(0.001)

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        wait_until(lambda: answers)
        yield answers
        count = len(answers)
        wait_until(lambda: len(answers) > count + 1)
    finally:
        done.set()
        thread.join()


def changes(answers: list[Any]) -> list[Any]:
    return [now for before, now in zip([None, *answers], answers, strict=False) if now != before]
