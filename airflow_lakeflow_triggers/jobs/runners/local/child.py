"""
The process in which a local task's Python runs, with stand-ins for ``dbutils`` and ``spark``.

It may run under another interpreter, where this package is not installed, so it imports only the
standard library. It asks its parent for its work over a socket: arguments would show secrets in ``ps``.
"""

import builtins
import importlib
import importlib.metadata
import json
import os
import re
import runpy
import socket
import subprocess
import sys
import threading
import types
from collections.abc import Callable
from typing import Any, NoReturn

_IMPORTS_SPARK = re.compile(r"^(?:from|import) pyspark\b", re.MULTILINE)

_channel: Any = None
_lock = threading.Lock()


def _ask(*request: Any) -> Any:
    with _lock:
        _channel.write(json.dumps(request, allow_nan=False).encode() + b"\n")
        _channel.flush()
        error, value = json.loads(_channel.readline())
    if error:
        raise ValueError(error)
    return value


class _NotebookExit(BaseException):
    """Not an ``Exception``, so that a notebook's own handlers let it by."""


class _Partial(types.SimpleNamespace):
    """Part of an object that only Databricks has whole."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self.path}.{name} exists only on Databricks. Give this task another runner.")


def _make_dbutils(values: dict[str, str]) -> _Partial:
    def define(name: str, defaultValue: str = "", *_: Any, **__: Any) -> None:  # noqa: N803
        values.setdefault(name, defaultValue)

    def get(name: str, *default: str) -> str:
        if name not in values and not default:
            raise ValueError(f'No input widget named "{name}" is defined. Pass it as a parameter.')
        return values.get(name, *default)

    def task_value(taskKey: str, key: str, default: Any = None, debugValue: Any = None) -> Any:  # noqa: N803
        return _ask("task_value", taskKey, key, default)

    def leave(value: object) -> NoReturn:
        _ask("output", str(value))
        raise _NotebookExit

    def nothing(*_: Any) -> None:
        """Stand for a call that only tidies a notebook's page, or reloads libraries that were never installed."""

    makers = dict.fromkeys(("text", "dropdown", "combobox", "multiselect"), define)
    readers = {"get": get, "getArgument": get, "getAll": values.copy, "remove": nothing, "removeAll": nothing}
    task_values = _Partial(
        path="taskValues", get=task_value, set=lambda key, value: _ask("set_value", key, value)
    )
    return _Partial(
        path="dbutils",
        widgets=_Partial(path="dbutils.widgets", **makers, **readers),
        jobs=_Partial(path="dbutils.jobs", taskValues=task_values),
        notebook=_Partial(path="dbutils.notebook", exit=leave),
        secrets=_Partial(path="dbutils.secrets", get=lambda scope, key: _ask("secret", scope, key)),
        library=_Partial(path="dbutils.library", restartPython=nothing),
    )


class _OnUse:
    """Stands for a part of Spark until it is used, so that a task which needs none does not wait for Java."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._find(), name)


def _session() -> Any:
    try:
        sql = importlib.import_module("pyspark.sql")
    except ImportError:
        raise RuntimeError(
            "This task uses spark. Install pyspark on the worker, or give it another runner."
        ) from None
    sql.DataFrame.display = _display
    return sql.SparkSession.builder.getOrCreate()


def _display(value: Any, *_: Any, **__: Any) -> None:
    value.show() if type(value).__module__.startswith("pyspark") else print(value)


def _query(source: str, widgets: dict[str, str]) -> Any:
    for name in widgets:
        # Databricks pastes a widget in here. Spark would silently put nothing in its place.
        pasted = rf"\$(?:\{{{re.escape(name)}\}}|{re.escape(name)}\b)"
        source = re.sub(rf"""(['"]){pasted}\1""", f":{name}", source)
        if found := re.search(pasted, source):
            raise ValueError(f"{found[0]} would paste text into SQL. Write :{name}, or IDENTIFIER(:{name}).")
    used = {name: value for name, value in widgets.items() if f":{name}" in source}
    return _session().sql(source, args=used or None)


def _compile(lines: list[str], file: str) -> types.CodeType:
    """Compile a cell. A line that begins with "!" is a command only where it is not Python, as in a string."""
    while True:
        try:
            return compile("\n".join(lines), file, "exec")
        except SyntaxError as error:
            number = min(error.lineno or 1, len(lines)) - 1
            indent, mark, command = lines[number].partition("!")
            if indent.strip() or not mark:
                raise
            for following in range(number + 1, len(lines)):
                if not command.endswith("\\"):
                    break
                command, lines[following] = f"{command}\n{lines[following]}", ""
            lines[number] = f"{indent}__shell__({command!r}, {{**globals(), **locals()}})"


def _shell(command: str, variables: dict[str, Any]) -> None:
    for name in re.findall(r"[{$](\w+)", command):
        if name in variables:
            raise ValueError(f"!{command} would paste {name} into a command. Use subprocess.run with a list.")
    subprocess.run(["bash", "-c", command], check=False)


def _run_cells(cells: list[dict[str, Any]], widgets: dict[str, str]) -> None:
    # As __main__, so that what a notebook defines can be pickled.
    scope = vars(sys.modules.setdefault("__main__", types.ModuleType("__main__")))
    scope["__shell__"] = _shell
    builds_its_own = any("SparkSession.builder" in cell["source"] for cell in cells)
    for cell in cells:
        language, source = cell["language"], cell["source"]
        if language == "py":
            if _IMPORTS_SPARK.search(source) and not builds_its_own:
                # Functions such as col() need a session, and on Databricks there always is one.
                vars(builtins)["spark"] = _session()
            exec(_compile([""] * (cell["line"] - 1) + source.split("\n"), cell["file"]), scope)
        elif language == "sh":
            subprocess.run(["bash", "-ec" if cell["strict"] else "-c", source], check=cell["strict"])
        elif language == "sql":
            scope["_sqldf"] = _query(source, widgets)
            _display(scope["_sqldf"])
        elif language == "widgets":
            widgets.update(source)
        else:
            print(source)


def _entry_point(package: str, name: str) -> Any:
    try:
        declared = [
            each for each in importlib.metadata.distribution(package).entry_points if each.name == name
        ]
    except importlib.metadata.PackageNotFoundError:
        declared = []
    try:
        return declared[0].load() if declared else getattr(importlib.import_module(package), name)
    except (ModuleNotFoundError, AttributeError) as error:
        raise SystemExit(
            f'The entry point "{name}" of {package} cannot be loaded: {error}. Install the wheel on the worker.'
        ) from None


def main() -> None:
    """Fetch the work, and do it."""
    global _channel
    _channel = socket.socket(fileno=int(os.environ.pop("LAKEFLOW_CHANNEL"))).makefile("rwb")
    work = _ask("work")
    provided = {
        "dbutils": _make_dbutils(work["widgets"]),
        "spark": _OnUse(_session),
        "sc": _OnUse(lambda: _session().sparkContext),
        "display": _display,
        "displayHTML": print,
    }
    vars(builtins).update(provided)
    # The real module would look for a workspace.
    sys.modules["databricks.sdk.runtime"] = runtime = types.ModuleType("databricks.sdk.runtime")
    vars(runtime).update(provided)
    sys.path[:1], sys.argv = work["path"], work["argv"]
    try:
        if "cells" in work:
            own = sys.modules.pop("__main__")  # noqa: F841 (kept alive)
            _run_cells(work["cells"], work["widgets"])
        elif "package" in work:
            _entry_point(work["package"], work["argv"][0])()
        else:
            runpy.run_path(work["argv"][0], run_name="__main__")
    except _NotebookExit:
        pass


if __name__ == "__main__":
    main()
