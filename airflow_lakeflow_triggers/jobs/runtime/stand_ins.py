"""The names and modules that Databricks gives to all code."""

import builtins
import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from airflow_lakeflow_triggers.jobs.runtime.dbutils import make_dbutils
from airflow_lakeflow_triggers.jobs.runtime.runtime import Runtime

PROVIDED_MODULES = ("databricks.connect", "databricks.sdk.runtime", "pyspark.dbutils")


class _OnUse:
    """Stands for a part of Spark until it is used, so that a task which needs none does not wait for it."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._find(), name)


class _SessionBuilder:
    """``DatabricksSession.builder``. Whichever workspace it is pointed at, it gives the task's session."""

    def __init__(self, runtime: Runtime) -> None:
        self.getOrCreate = self.create = runtime.sessions.get

    def __getattr__(self, name: str) -> Callable[..., "_SessionBuilder"]:
        return lambda *_, **__: self


class _Provider(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes modules out of their names and contents, when they are imported."""

    def __init__(self, contents: dict[str, dict[str, Any]]) -> None:
        self._contents = contents

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name in self._contents else None

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module).update(self._contents[module.__name__])


class _AfterImport(importlib.abc.MetaPathFinder):
    """Calls a function once a module has been imported."""

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name = name
        self._then = then

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == self._name else None
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_call(module: types.ModuleType) -> None:
            load(module)
            self._then()

        spec.loader.exec_module = load_and_call
        return spec  # type: ignore[no-any-return]


def display(value: Any, *_: Any, **__: Any) -> None:
    """Print a table, or anything else, to the task's log."""
    if type(value).__module__.startswith("pyspark") and hasattr(type(value), "show"):
        value.show()
    else:
        print(value)


def install_stand_ins(runtime: Runtime) -> None:
    """Give this process ``spark``, ``dbutils`` and the rest, as global names and as modules."""
    dbutils = make_dbutils(runtime)
    names = {
        "dbutils": dbutils,
        "spark": _OnUse(runtime.sessions.get),
        "sc": _OnUse(lambda: runtime.spark.sparkContext),
        "sql": lambda *args, **kwargs: runtime.spark.sql(*args, **kwargs),
        "table": lambda name: runtime.spark.table(name),
        "getArgument": dbutils.widgets.get,
        "display": display,
        "displayHTML": print,
    }
    vars(builtins).update(names)
    modules: dict[str, dict[str, Any]] = {
        # The real ones would look for a workspace.
        "databricks.connect": {"DatabricksSession": types.SimpleNamespace(builder=_SessionBuilder(runtime))},
        "databricks.sdk.runtime": names,
        "pyspark.dbutils": {"DBUtils": lambda spark=None: dbutils},
    }

    def extend_pyspark() -> None:
        sys.modules["pyspark.sql"].DataFrame.display = display
        runtime.sessions.take_over()

    sys.meta_path[:0] = [_Provider(modules), _AfterImport("pyspark", extend_pyspark)]
    # Last, so that they are used only where the real packages are not installed.
    sys.meta_path.append(_Provider({"databricks": {}, "databricks.sdk": {}}))
