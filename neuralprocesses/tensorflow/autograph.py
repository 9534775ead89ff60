"""Keeps AutoGraph out of this package.

Nothing here branches on a tensor, so converting it would only slow tracing down, and warn
about syntax that AutoGraph does not know. What an exempt function calls is left alone too.
"""

import inspect
from typing import Any


def exempt(*entry_points: Any) -> None:
    """Marks functions, or the methods of classes, as ``do_not_convert`` marks its wrapper."""
    for entry in entry_points:
        for member in inspect.getmembers(entry) if isinstance(entry, type) else [("", entry)]:
            function = getattr(member[1], "__func__", member[1])
            if inspect.isfunction(function) and function.__module__.startswith("neuralprocesses"):
                vars(function)["autograph_info__"] = None
