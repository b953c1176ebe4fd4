"""Makes an error from a rewritten function speak of the user's own."""

from typing import Any

from softpod.dropin.rewrite import COPY_MARK
from softpod.dropin.rewrite.library import Library


def point_at_source(error: Any, context: Any, library: Library, function: str) -> None:
    error._message = error.message.replace(COPY_MARK, "")
