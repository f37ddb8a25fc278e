"""Finds, without running it, what an update would refuse in a pipeline's Python. It cannot see computed values."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.findings import Finding, Place
from airflow_lakeflow_triggers.jobs.runtime.pipelines import python_source, reader_options, stateless
from airflow_lakeflow_triggers.jobs.runtime.pipelines.columns import columns_of_ddl
from airflow_lakeflow_triggers.jobs.runtime.pipelines.queries import Query, is_query

_STATEFUL = {
    "agg", "applyInPandasWithState", "cube", "distinct", "dropDuplicates", "dropDuplicatesWithinWatermark",
    "drop_duplicates", "exceptAll", "groupBy", "groupby", "intersect", "limit", "orderBy", "rollup", "sample",
    "sort", "subtract", "withWatermark",
}  # fmt: skip


class PythonChecker(ast.NodeVisitor):
    """Visits the cells of one file in order, and follows streams through chains of calls and plain assignments."""

    def __init__(self, file: Path) -> None:
        self.findings: list[Finding] = []
        self._file = file
        self._modules: set[str] = set()
        self._streams: set[str] = set()
        self._in_function = False

    def visit_Import(self, node: ast.Import) -> None:
        self._modules |= {
            each.asname or each.name for each in node.names if each.name in python_source.MODULE_NAMES
        }

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for each in node.names:
            if f"{node.module}.{each.name}" in python_source.MODULE_NAMES:
                self._modules.add(each.asname or each.name)
            elif node.module in python_source.MODULE_NAMES and each.name != "*":
                with self._noting(node):
                    python_source.check_member(each.name)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> None:
        outer = set(self._streams), self._in_function
        self._in_function = True
        self.generic_visit(node)
        self._streams, self._in_function = outer

    visit_Lambda = visit_FunctionDef  # noqa: N815

    def visit_Assign(self, node: ast.Assign) -> None:
        self.generic_visit(node)
        names = {target.id for target in node.targets if isinstance(target, ast.Name)}
        self._streams = self._streams | names if self._is_stream(node.value) else self._streams - names

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self.generic_visit(node)
        with self._noting(node):
            if self._is_module(node.value):
                python_source.check_member(node.attr)
            elif node.attr in _STATEFUL and self._is_stream(node.value):
                raise stateless.needs_state(f"{node.attr}()")

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        method = node.func
        if not isinstance(method, ast.Attribute):
            return
        texts = [_text(each) for each in node.args]
        if self._is_module(method.value):
            for keyword in node.keywords:
                with self._noting(keyword.value):
                    if keyword.arg in python_source.REFUSED_ARGUMENTS and ast.unparse(keyword.value) not in (
                        "None",
                        "{}",
                    ):
                        python_source.refuse_arguments({keyword.arg: True})
                    if keyword.arg == "schema":
                        columns_of_ddl(_text(keyword.value) or "")
        with self._noting(method):
            if method.attr == "sql" and texts and texts[0] and not node.keywords and is_query(texts[0]):
                Query(texts[0])
            if self._is_stream(method.value):
                self._check_stream_call(node, method, texts)

    def _check_stream_call(self, call: ast.Call, method: ast.Attribute, texts: list[str | None]) -> None:
        if method.attr == "format" and texts and texts[0]:
            reader_options.check_stream_format(texts[0])
        elif method.attr in ("csv", "json", "orc", "parquet", "text", "xml"):
            reader_options.check_stream_format(method.attr)
        elif method.attr == "join" and call.args:
            how = next((_text(each.value) for each in call.keywords if each.arg == "how"), None)
            how = how or (texts[2] if texts[2:] else None) or "inner"
            stateless.check_join(
                "full" if how == "outer" else how, left=True, right=self._is_stream(call.args[0])
            )
        elif method.attr in ("load", "table"):
            self._check_options(method.value)
            if not self._in_function:
                raise python_source.stream_outside_query()

    def _check_options(self, reader: ast.expr) -> None:
        calls = []
        while isinstance(reader, ast.Call) and isinstance(reader.func, ast.Attribute):
            calls.append((reader.func, [_text(each) for each in reader.args]))
            reader = reader.func.value
        formats = [(texts[0] or "?").lower() for method, texts in calls if method.attr == "format" and texts]
        # A reader that is kept in a variable may have been given its format elsewhere.
        kind = formats[0] if formats else "delta" if isinstance(reader, ast.Attribute) else "?"
        for method, texts in calls:
            if method.attr == "option" and len(texts) == 2 and texts[0]:
                with self._noting(method):
                    if kind == "cloudfiles":
                        reader_options.check_option(texts[0], texts[1])
                    elif kind == "delta" and texts[1]:
                        reader_options.skips_changes({texts[0]: texts[1]})

    def _is_module(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in self._modules

    def _is_stream(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            return self._is_stream(node.func)
        if isinstance(node, ast.Attribute):
            is_reader = node.attr in ("readStream", "read_stream")
            return is_reader or (node.attr != "columns" and self._is_stream(node.value))
        return isinstance(node, ast.Name) and node.id in self._streams

    @contextmanager
    def _noting(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        # In a chain of calls, a method's own line is the last of its expression.
        line = node.end_lineno if isinstance(node, ast.Attribute) else node.lineno
        try:
            yield
        except LakeflowError as error:
            self.findings.append(Finding("setting", Place(self._file, line or 1), str(error)))


def _text(node: ast.expr) -> str | None:
    return str(node.value) if isinstance(node, ast.Constant) and node.value is not None else None
