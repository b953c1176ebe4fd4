"""Makes an error from a rewritten function point at the line that made the failing op."""

import re
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tensorflow.python.util import tf_stack

from softpod.dropin.patching import Patches
from softpod.dropin.rewrite import COPY_MARK
from softpod.dropin.rewrite.library import Library

_COPY_SUFFIX = re.compile(COPY_MARK + r"\d+")
# softpod names the nodes that lead to a failure, the outermost first.
_NODE = re.compile(r"\bnode '([^'\n]+)'")
_CLUSTER = re.compile(r"node '[^'\n]+' \(_TPULaunch\): ")
_LAUNCH_TAG = re.compile(r"\s*\[\[(?:\{\{node )?(\S+?)/softpod_launch_*(?:\}\})?\]\]")
_FUNCTION_TAG = re.compile(r"\{\{function_node [^}]*\}\} ?")
_FRAMEWORK = re.compile(r"<embedded|<frozen |[/\\]softpod[/\\](dropin[/\\]|__main__)")


def add_patches(patches: Patches) -> None:
    """TensorFlow hides its own frames in tracebacks, and then hides the drop-in's too."""
    folder = str(Path(__file__).parent)
    patches.replace(
        "tensorflow.python.util.traceback_utils:_EXCLUDED_PATHS", lambda paths: (*paths, folder)
    )


def point_at_source(error: Any, context: Any, library: Library, function: str) -> None:
    """Errors of TensorFlow's own nodes only lose the copies' names; it explains those itself."""
    error._message = _COPY_SUFFIX.sub("", error.message)
    message = _FUNCTION_TAG.sub("", error.message)
    if not (launch := _LAUNCH_TAG.search(message)):
        return
    top = context.get_function_def(function)
    candidates = [top, *library.closure(top.node_def)]
    if culprit := _innermost(library, candidates, _NODE.findall(message), launch[1]):
        reason = _CLUSTER.sub("", _LAUNCH_TAG.sub("", message)).strip()
        error._message = f"Graph execution error:\n\n{_where(context, *culprit)}\n{reason}"


def tag_failing_node(error: Any, graph: Any) -> None:
    """Blames the user's node in place of its launch. A session then finds the op and its line."""
    error._message = _COPY_SUFFIX.sub("", error.message)
    if _LAUNCH_TAG.search(error.message):
        reason = _CLUSTER.sub("", _LAUNCH_TAG.sub("", error.message)).strip()
        known = {op.name for op in graph.get_operations()}
        tags = [f"\n\t [[{{{{node {name}}}}}]]" for name in _NODE.findall(reason) if name in known]
        error._message = reason + "".join(tags[:1])


def _innermost(
    library: Library, functions: list[Any], names: list[str], launch: str
) -> tuple[str, str] | None:
    """The function and the name of the last node that can be traced."""
    culprit = None
    for name in names:
        matches = [(f, node) for f in functions for node in f.node_def if node.name == name]
        if not matches:
            continue
        # Functions often have nodes of the same name, but their clusters' names differ.
        function, node = next((m for m in matches if _is_launched_by(m[1], launch)), matches[0])
        culprit = function.signature.name, name
        functions = list(library.closure([node])) or [function]
    return culprit


def _is_launched_by(node: Any, launch: str) -> bool:
    return "_tpu_replicate" in node.attr and launch.endswith(node.attr["_tpu_replicate"].s.decode())


def _where(context: Any, function: str, node: str) -> str:
    traces = tf_stack.LoadTracesFromDebugInfo(context.get_graph_debug_info(function))
    frames: Iterable[Any] = traces.get(node, ())
    shown = [
        traceback.FrameSummary(frame.filename, frame.lineno, frame.name)
        for frame in frames
        if not _FRAMEWORK.search(frame.filename)
    ]
    heading = f"Detected at node {node} defined at (most recent call last):\n"
    return heading + ("".join(traceback.format_list(shown)) or "<stack traces unavailable>\n")
