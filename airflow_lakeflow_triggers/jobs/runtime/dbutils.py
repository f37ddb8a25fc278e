"""The stand-in for ``dbutils``."""

import json
import types
from typing import Any, NoReturn

from airflow_lakeflow_triggers.jobs.runtime.dbutils_fs import FileUtilities
from airflow_lakeflow_triggers.jobs.runtime.runtime import Runtime


class NotebookExit(BaseException):
    """Not an ``Exception``, so that a notebook's own handlers let it by."""


class Partial(types.SimpleNamespace):
    """Part of an object that only Databricks has whole."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self.path}.{name} exists only on Databricks. Give this task another runner.")


def make_dbutils(runtime: Runtime) -> Partial:
    """Return ``dbutils``. Nothing is asked of ``runtime`` until it is used."""

    def task_value(taskKey: str, key: str, default: Any = None, debugValue: Any = None) -> Any:  # noqa: N803
        return runtime.ask("task_value", taskKey, key, default)

    def leave(value: object) -> NoReturn:
        runtime.ask("output", str(value))
        raise NotebookExit

    task_values = Partial(
        path="dbutils.jobs.taskValues",
        get=task_value,
        set=lambda key, value: runtime.ask("set_value", key, value),
    )
    files = FileUtilities(runtime.storage)
    entry_point = _entry_point(runtime)
    return Partial(
        path="dbutils",
        widgets=_widgets(runtime.widgets),
        fs=Partial(path="dbutils.fs", **{name: getattr(files, name) for name in files.NAMES}),
        jobs=Partial(path="dbutils.jobs", taskValues=task_values),
        notebook=Partial(path="dbutils.notebook", exit=leave, entry_point=entry_point),
        entry_point=entry_point,
        secrets=Partial(path="dbutils.secrets", get=lambda scope, key: runtime.ask("secret", scope, key)),
        library=Partial(path="dbutils.library", restartPython=_nothing),
    )


def _nothing(*_: Any) -> None:
    """Stand for a call that only tidies a notebook's page, or loads libraries that were there from the start."""


def _widgets(values: dict[str, str]) -> Partial:
    def define(name: str, defaultValue: str = "", *_: Any, **__: Any) -> None:  # noqa: N803
        values.setdefault(name, defaultValue)

    def get(name: str, *default: str) -> str:
        if name not in values and not default:
            raise ValueError(f'No input widget named "{name}" is defined. Pass it as a parameter.')
        return values.get(name, *default)

    makers = dict.fromkeys(("text", "dropdown", "combobox", "multiselect"), define)
    readers = {"get": get, "getArgument": get, "getAll": values.copy}
    return Partial(path="dbutils.widgets", **makers, **readers, remove=_nothing, removeAll=_nothing)


def _option(name: str, value: str | None) -> Partial:
    """Return a Scala ``Option``, as Python sees one."""

    def get() -> str:
        if value is None:
            raise ValueError(f"The context has no {name} outside Databricks.")
        return value

    return Partial(
        path=name,
        get=get,
        getOrElse=lambda default: default if value is None else value,
        isDefined=lambda: value is not None,
        isEmpty=lambda: value is None,
    )


def _entry_point(runtime: Runtime) -> Partial:
    """Return the way to ``getContext()``, which tells a notebook its path, job and run."""

    def get_context() -> Partial:
        tags: dict[str, str] = runtime.ask("context")
        known = {name: lambda name=name: _option(name, tags.get(name)) for name in _CONTEXT_OPTIONS}
        by_name = Partial(
            path="tags()", get=lambda name: _option(name, tags.get(name)), apply=lambda name: tags[name]
        )
        extra = {"notebook_path": tags["notebookPath"]}
        return Partial(
            path="getContext()",
            **known,
            tags=lambda: by_name,
            toJson=lambda: json.dumps({"tags": tags, "extraContext": extra}),
            safeToJson=lambda: json.dumps({"attributes": tags | extra}),
        )

    notebook = Partial(path="notebook()", getContext=get_context)
    return Partial(
        path="dbutils.notebook.entry_point",
        getDbutils=lambda: Partial(path="getDbutils()", notebook=lambda: notebook),
        getCurrentBindings=runtime.widgets.copy,
    )


_CONTEXT_OPTIONS = ("notebookPath", "jobId", "jobName", "runId", "taskKey", "userName")
