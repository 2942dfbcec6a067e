"""Ties a graph's nodes to the lines of the user's code that made them.

A node's name gets a tag, which TensorFlow repeats in its errors however it has inlined the node.
The tag comes from the line's text and not from its place, so running a cell again gives the same
graph.
"""

import functools
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fedlab.graphs.protos import node_names
from fedlab.language import source
from fedlab.language.source import SourceLine

_TAG = re.compile(node_names.LINE_TAG + "([0-9a-f]{8})")
_STAGING = os.path.join(source.PACKAGE, "graphs", "defining", "staging.py")
_CANNOT_FAIL = frozenset({"Const", "Placeholder", "Identity", "IdentityN", "NoOp"})

Frame = tuple[str, int, str]  # A file, a line and a function.


def tag_nodes(graph: Any, graph_def: Any) -> dict[str, SourceLine]:
    """Renames the nodes of `graph_def`, which is that of `graph`, and returns each tag's line."""
    tags: dict[Frame, str] = {}
    lines: dict[str, SourceLine] = {}

    def tag_of(frame: Frame) -> str:
        if frame not in tags:
            line = source.line_at(*frame[:2])
            tag = f"{frame[2]} {line.text}"
            while (tag := hashlib.sha256(tag.encode(errors="replace")).hexdigest()[:8]) in lines:
                pass  # Two lines read alike.
            tags[frame], lines[tag] = tag, line
        return tags[frame]

    def new_names(nodes: Iterable[Any], stacks: Mapping[str, Any]) -> dict[str, str]:
        named = (node.name for node in nodes if node.op not in _CANNOT_FAIL)
        frames = ((name, _users_frame(stacks[name]())) for name in named if name in stacks)
        return {
            name: f"{name}{node_names.LINE_TAG}{tag_of(frame)}" for name, frame in frames if frame
        }

    stacks = {op.name: functools.partial(_frames_of, op) for op in graph.get_operations()}
    node_names.rename(graph_def.node, new_names(graph_def.node, stacks))
    staged = {os.fsdecode(name): function for name, function in graph._functions.items()}
    for function in sorted(graph_def.library.function, key=_age):
        info = staged[function.signature.name].graph_debug_info
        stacks = {
            name: functools.partial(_frames_in, info, trace)
            for name, trace in info.name_to_trace_id.items()
        }
        node_names.rename_in_function(function, new_names(function.node_def, stacks))
    return lines


def _age(function: Any) -> int:
    """TensorFlow numbers functions as it makes them, and lists them in no fixed order."""
    number = function.signature.name.rpartition("_")[2]
    return int(number) if number.isdecimal() else 0


def _frames_of(op: Any) -> Iterator[Frame]:
    frames = op.traceback.get_user_frames() if op.traceback else []
    return ((frame.filename, frame.lineno, frame.name) for frame in reversed(frames))


def _frames_in(info: Any, trace: int) -> Iterator[Frame]:
    frames = (info.frames_by_id[key] for key in reversed(info.traces_by_id[trace].frame_id))
    return ((info.files[frame.file_index], frame.line, frame.func) for frame in frames)


def _users_frame(inside_out: Iterable[Frame]) -> Frame | None:
    """The innermost of the user's own, or else the outermost of an installed package's."""
    installed = None
    for frame in inside_out:
        if frame[0] == _STAGING:  # What lies beyond is the code that defined the computation.
            break
        if not source.is_library(frame[0]):
            if not source.is_installed(frame[0]):
                return frame
            installed = frame
    return installed


def is_tagged(name: str) -> bool:
    return bool(_TAG.search(name))


def failing_line(message: str, lines: Mapping[str, SourceLine]) -> SourceLine | None:
    """An error names its node first, and then those that called it."""
    for node in re.findall(r"\[\[([^\]]*)\]\]", message):
        for tag in reversed(_TAG.findall(node)):
            if tag in lines:
                return lines[tag]
    return None


def untagged(text: str) -> str:
    return _TAG.sub("", text)
