"""Reads a task's Python, without running it, for what it needs and for what would stop it."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from importlib.util import decode_source
from pathlib import Path
from typing import Any
from unittest.mock import Mock

from airflow_lakeflow_triggers.jobs.findings import Place
from airflow_lakeflow_triggers.jobs.runtime.dbutils import Partial, make_dbutils
from airflow_lakeflow_triggers.jobs.runtime.spark import refusals

_OPENS_A_FILE = (
    "open",
    "listdir",
    "makedirs",
    "read_csv",
    "read_parquet",
    "read_json",
    "to_csv",
    "to_parquet",
)


@dataclass
class Needs:
    """
    What some source asks of its surroundings, each with where it first does.

    :ivar faults: What fails anywhere but on Databricks.
    :ivar inexact: What the warehouse refuses, and another Spark may do.
    :ivar spark: Each use of a session.
    :ivar in_pipeline: Whether it is a pipeline's, whose streams and queries have a check of their own.
    :ivar tables: Each table that is saved by name.
    """

    faults: list[tuple[Place, str]] = field(default_factory=list)
    inexact: list[tuple[Place, str]] = field(default_factory=list)
    modules: dict[str, Place] = field(default_factory=dict)
    paths: dict[str, Place] = field(default_factory=dict)
    spark: list[Place] = field(default_factory=list)
    tables: list[Place] = field(default_factory=list)
    changes_import_path: bool = False
    in_pipeline: bool = False

    @contextmanager
    def noting_refusal(self, place: Place) -> Iterator[None]:
        """Note what the warehouse would refuse in the block."""
        try:
            yield
        except refusals.InexactError as error:
            self.inexact.append((place, str(error)))

    def read_file(self, file: Path) -> None:
        """Add what a Python file needs."""
        self.read_python(file, lambda: decode_source(file.read_bytes()))

    def read_python(self, file: Path, source: Callable[[], str]) -> None:
        """Add what a file or a cell needs."""
        try:
            _Reader(self, file).visit(ast.parse(source(), file))
        except SyntaxError as error:
            self.faults.append((Place(file, error.lineno or 1), f"{error.msg}. Correct the Python."))
        except UnicodeError as error:
            self.faults.append((Place(file), f"this cannot be read: {error}"))


class _Reader(ast.NodeVisitor):
    def __init__(self, needs: Needs, file: Path) -> None:
        self._needs = needs
        self._file = file
        self._dbutils = make_dbutils(Mock())
        self._is_optional = False

    def visit_Try(self, node: ast.Try) -> None:
        outer, self._is_optional = self._is_optional, self._is_optional or bool(node.handlers)
        self.generic_visit(node)
        self._is_optional = outer

    def visit_If(self, node: ast.If) -> None:
        if not ast.unparse(node.test).endswith("TYPE_CHECKING"):
            self.generic_visit(node)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._imports(alias.name, node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names if node.module and not node.level else ():
            self._imports(f"{node.module}.{alias.name}", node)

    def visit_Name(self, node: ast.Name) -> None:
        if node.id == "spark" and isinstance(node.ctx, ast.Load):
            self._needs.spark.append(self._place(node))
        elif node.id == "input_file_name":
            self._refuse(node.id, node)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str) and "\n" not in node.value:
            self._needs.paths.setdefault(node.value, self._place(node))

    def visit_JoinedStr(self, node: ast.JoinedStr) -> None:
        # Its start says which volume it is in only if it goes past that volume's name.
        start = _text(node.values[0]) if node.values else None
        if start and start.count("/") > 4:
            self._needs.paths.setdefault(start, self._place(node))

    def visit_Attribute(self, node: ast.Attribute) -> None:
        first, *rest = ast.unparse(node).split(".")
        if first == "dbutils" and all(map(str.isidentifier, rest)):
            try:
                reduce(_part_of, rest, self._dbutils)
            except AttributeError as error:
                self._needs.faults.append((self._place(node), str(error)))
            return
        is_pipelines_stream = self._needs.in_pipeline and node.attr == "readStream"
        if node.attr in refusals.REFUSED_ATTRIBUTES and not is_pipelines_stream:
            self._refuse(node.attr, node)
        elif node.attr in ("saveAsTable", "writeTo"):
            self._needs.tables.append(self._place(node))
        elif first == "sc" and rest[0] in ("parallelize", "textFile", "broadcast", "setLogLevel"):
            self._refuse("sparkContext", node)
        self._needs.changes_import_path |= (first, rest[0]) == ("sys", "path")
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        called = ast.unparse(node.func)
        first, second, *_ = (*map(_text, node.args), None, None)
        with self._needs.noting_refusal(self._place(node.args[0] if node.args else node)):
            if first and called.endswith("spark.sql") and not self._needs.in_pipeline:
                refusals.check_statement(first)
            elif (
                first
                and called.endswith(".option")
                and not (self._needs.in_pipeline and ".read." not in called)
            ):
                refusals.check_option(first, second, _format_of(node))
            elif first and called.endswith("conf.set"):
                refusals.check_setting(first, second)
        if first and first.startswith(("/Volumes/", "/dbfs/")) and called.rpartition(".")[2] in _OPENS_A_FILE:
            message = f"only Spark and dbutils.fs follow locations. Pass {first} as a parameter."
            if not Path(first).parent.is_dir():
                self._needs.faults.append((self._place(node), message))
        self.generic_visit(node)

    def _imports(self, module: str, node: ast.stmt) -> None:
        if not self._is_optional:
            self._needs.modules.setdefault(module, self._place(node))

    def _refuse(self, name: str, node: ast.expr) -> None:
        with self._needs.noting_refusal(Place(self._file, node.end_lineno or node.lineno)):
            raise refusals.InexactError(name, refusals.REFUSED_ATTRIBUTES[name])

    def _place(self, node: ast.expr | ast.stmt) -> Place:
        return Place(self._file, node.lineno)


def _part_of(holder: Any, name: str) -> Any:
    return getattr(holder, name) if isinstance(holder, Partial) else None


def _text(node: ast.expr) -> str | None:
    """Return a constant as text, or the constant parts of an f-string."""
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(each) or "x" for each in node.values)
    return str(node.value) if isinstance(node, ast.Constant) else None


def _format_of(call: ast.expr) -> str | None:
    """Return the format that an earlier call in a chain has named."""
    while isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
        if call.func.attr == "format" and call.args:
            return _text(call.args[0])
        call = call.func.value
    return None
