"""Runs the cells of a notebook."""

import builtins
import re
import subprocess
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any

from airflow_lakeflow_triggers.jobs.runtime.runtime import Runtime
from airflow_lakeflow_triggers.jobs.runtime.stand_ins import display

_IMPORTS_SPARK = re.compile(r"^(?:from|import) pyspark\b", re.MULTILINE)


def run_notebook(runtime: Runtime) -> None:
    """Run a ``notebook_task``."""
    # As __main__, so that what a notebook defines can be pickled.
    sys.modules["__main__"] = notebook = types.ModuleType("__main__")
    notebook.__spec__ = ModuleSpec("__main__", None)  # Or PySpark takes it for one of its own doctests.
    cells = runtime.work["cells"]
    builds_its_own = any("SparkSession.builder" in cell["source"] for cell in cells)
    for cell in cells:
        if cell["language"] == "py" and _IMPORTS_SPARK.search(cell["source"]) and not builds_its_own:
            # Functions such as col() need a session, and on Databricks there always is one.
            vars(builtins)["spark"] = runtime.spark
        run_cell(runtime, cell, vars(notebook))


def run_cell(runtime: Runtime, cell: dict[str, Any], scope: dict[str, Any]) -> None:
    """Run one cell, with ``scope`` as its global names."""
    language, source = cell["language"], cell["source"]
    if language == "py":
        scope["__shell__"] = _shell
        exec(compile(python_of(cell), cell["file"], "exec"), scope)
    elif language == "sh":
        subprocess.run(["bash", "-ec" if cell["strict"] else "-c", source], check=cell["strict"])
    elif language == "sql":
        scope["_sqldf"] = _query(runtime, source)
        display(scope["_sqldf"])
    elif language == "widgets":
        runtime.widgets.update(source)
    else:
        print(source)


def python_of(cell: dict[str, Any]) -> str:
    """
    Return a cell as plain Python, on the lines that it has in its file.

    A line that begins with "!" is a command only where it is not Python, as it is in a string.
    """
    lines = [""] * (cell["line"] - 1) + cell["source"].split("\n")
    while True:
        try:
            compile("\n".join(lines), cell["file"], "exec")
            return "\n".join(lines)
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


def _query(runtime: Runtime, source: str) -> Any:
    for name in runtime.widgets:
        # Databricks pastes a widget in here. Spark would silently put nothing in its place.
        pasted = rf"\$(?:\{{{re.escape(name)}\}}|{re.escape(name)}\b)"
        source = re.sub(rf"""(['"]){pasted}\1""", f":{name}", source)
        if found := re.search(pasted, source):
            raise ValueError(f"{found[0]} would paste text into SQL. Write :{name}, or IDENTIFIER(:{name}).")
    used = {name: value for name, value in runtime.widgets.items() if f":{name}" in source}
    return runtime.spark.sql(source, args=used or None)
