"""Makes the readers and writers of a Spark that has its own catalog follow ``locations``."""

import functools
from collections.abc import Callable
from typing import Any

_TAKE_A_PATH = ("load", "save", "start", "csv", "json", "orc", "parquet", "text", "xml")
_PATH_OPTIONS = ("path", "basepath", "checkpointlocation")


def map_paths(kind: type, resolve: Callable[[str], str]) -> None:
    """Pass each path that the methods of a reader's or writer's class are given through ``resolve``."""

    def mapped(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(mapped, value))
        return resolve(value) if isinstance(value, str) else value

    def mapping(method: Any) -> Any:
        @functools.wraps(method)
        def call(self: Any, *args: Any, **options: Any) -> Any:
            sets_a_path = method.__name__ == "option" and args and args[0].lower() in _PATH_OPTIONS
            if sets_a_path or method.__name__ in _TAKE_A_PATH:
                args = tuple(map(mapped, args))
            paths = {name: mapped(each) for name, each in options.items() if name.lower() in _PATH_OPTIONS}
            return method(self, *args, **options | paths)

        return call

    for name in (*_TAKE_A_PATH, "option", "options", "toTable"):
        if hasattr(kind, name):
            setattr(kind, name, mapping(getattr(kind, name)))
