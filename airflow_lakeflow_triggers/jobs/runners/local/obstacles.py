"""What would stop a local task on this machine, for ``check`` and ``init``. None of the task's code is run."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from airflow_lakeflow_triggers.errors import LakeflowError, import_extra
from airflow_lakeflow_triggers.jobs.findings import Finding, Place
from airflow_lakeflow_triggers.jobs.pipeline_definition import PipelineDefinition
from airflow_lakeflow_triggers.jobs.plan import Plan, Step
from airflow_lakeflow_triggers.jobs.reading.locations import location_urls
from airflow_lakeflow_triggers.jobs.reading.settings import local_folder
from airflow_lakeflow_triggers.jobs.runners.local.compute import spark_conf_of
from airflow_lakeflow_triggers.jobs.runners.local.libraries import (
    describe_interpreter,
    interpreter_of,
    libraries_of,
    missing_from,
)
from airflow_lakeflow_triggers.jobs.runners.local.notebooks import pip_lines, read_notebook
from airflow_lakeflow_triggers.jobs.runners.local.pipeline_task import pip_lines_of, update_request
from airflow_lakeflow_triggers.jobs.runners.local.python_obstacles import Needs
from airflow_lakeflow_triggers.jobs.runtime.cells import python_of
from airflow_lakeflow_triggers.jobs.runtime.locations import Locations, unmapped
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import check_setting, check_statement
from airflow_lakeflow_triggers.jobs.runtime.stand_ins import PROVIDED_MODULES
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK
from airflow_lakeflow_triggers.jobs.task_types import find_code

_WAREHOUSE = ("spark", "warehouse", "./warehouse")
_INSTALL = ("install_libraries", "true")
_ONLY_IN_A_PIPELINE = ("dlt.", "pyspark.pipelines.")
_NEED_A_JVM = ("delta.", "pyspark.ml.", "pyspark.mllib.", "pyspark.SparkContext.", "pyspark.context.")
_SAVES_A_TABLE = re.compile(r"\bcreate\s+(or\s+replace\s+)?table\b", re.IGNORECASE)
_SQL_PATH = re.compile(r"""^(?!\s*--).*?['"]((?:dbfs:)?/[^'"$\n]+)['"]""", re.MULTILINE)
_PIPELINE_OBSTACLES = "airflow_lakeflow_triggers.jobs.runtime.pipelines.obstacles"
_FIND = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is None)"


def find_local_obstacles(plan: Plan, step: Step, place: Place) -> Iterator[Finding]:
    """Yield what would stop a task. What is not at a line of its source is reported at ``place``, its job's."""
    try:
        yield from _Inspection(plan, step, place).findings()
    except LakeflowError as error:
        yield Finding("setting", place, f'the task "{step.task.task_key}": {error}')


@cache
def _can_import(python: str, module: str) -> bool:
    if module in sys.stdlib_module_names:
        return True
    return (
        subprocess.run([python, "-c", _FIND, module], cwd="/", capture_output=True, check=False).returncode
        == 0
    )


class _Inspection:
    def __init__(self, plan: Plan, step: Step, place: Place) -> None:
        self._plan, self._step, self._place = plan, step, place
        self._work, self._spark = step.task.work, plan.settings.spark
        self._python = interpreter_of(plan)
        self._needs = Needs(in_pipeline=step.pipeline is not None)
        self._pip_lines: list[str] = []
        self._folders = [plan.root]
        self._elsewhere = ("jobs", plan.key, "tasks", step.task.task_key, EACH_TASK)

    def findings(self) -> Iterator[Finding]:
        code = find_code(self._step.target, self._work.type) if self._step.target else None
        if self._step.target and code is None:
            yield self._of_task(f"{self._step.target} is not here. Add it to the job's files.")
            return
        if self._work.sql_task:
            return
        if self._step.pipeline:
            yield from self._of_pipeline(self._step.pipeline)
        elif code and not self._work.dbt_task:
            self._read(code)
        self._read_definition()
        yield from self._of_libraries()
        yield from self._of_spark()
        yield from self._of_paths()
        for place, message in self._needs.faults:
            yield Finding("setting", place, message, needs=self._elsewhere)

    def _of_task(self, message: str, *needs: str) -> Finding:
        return Finding(
            "setting", self._place, f'the task "{self._step.task.task_key}": {message}', needs=needs
        )

    def _of_pipeline(self, pipeline: PipelineDefinition) -> Iterator[Finding]:
        """Yield what only a pipeline refuses, and note what its source needs as any other would."""
        needs, request = self._needs, update_request(self._work, pipeline, lambda value: value)
        self._folders.append(pipeline.root_path or pipeline.sources[0].parent)
        self._pip_lines = pip_lines_of(pipeline)
        needs.spark.append(self._place)
        for name, value in pipeline.configuration.items():
            needs.paths.setdefault(value, self._place)
            with needs.noting_refusal(self._place):
                check_setting(name, value)
        for file, line, language, text in request.passages:
            if language == "py":
                needs.read_python(
                    Path(file), partial(python_of, {"file": file, "line": line, "source": text})
                )
                continue
            for found in _SQL_PATH.finditer(text):
                needs.paths.setdefault(found[1], Place(Path(file), line + text.count("\n", 0, found.start())))
        yield from import_extra(_PIPELINE_OBSTACLES, "spark").find_obstacles(request)

    def _read(self, code: Path) -> None:
        needs, plan = self._needs, self._plan
        self._folders.append(code.parent)
        if not self._work.notebook_task:
            needs.read_file(code)
            return
        cells = list(read_notebook(code, lambda path: local_folder(path, plan.settings, plan.root) or path))
        self._pip_lines = pip_lines(cells)
        for cell in cells:
            place = Place(Path(cell["file"]), cell["line"])
            if cell["language"] == "py":
                needs.read_python(place.file, partial(python_of, cell))
            elif cell["language"] == "fault":
                needs.faults.append((place, cell["source"]))
            elif cell["language"] == "sql":
                needs.spark.append(place)
                if _SAVES_A_TABLE.search(cell["source"]):
                    needs.tables.append(place)
                with needs.noting_refusal(place):
                    check_statement(cell["source"])

    def _read_definition(self) -> None:
        for name, value in spark_conf_of(self._plan.job, self._work).items():
            with self._needs.noting_refusal(self._place):
                check_setting(name, value)
        own = self._work.notebook_task.base_parameters if self._work.notebook_task else {}
        for value in (*own.values(), *self._plan.job.defaults.values()):
            if "{{" not in value:
                self._needs.paths.setdefault(value, self._place)

    def _of_libraries(self) -> Iterator[Finding]:
        if self._plan.settings.install_libraries:
            # Which modules they will bring is not known until they are installed.
            yield from self._of_imports(
                all_are_there=bool(libraries_of(self._plan, self._step, self._pip_lines))
            )
            return
        declared = libraries_of(self._plan, self._step)
        missing = list(missing_from(self._python, declared))
        yield from (self._of_task(message, *_INSTALL) for message in missing)
        wheel = self._work.python_wheel_task
        if wheel and not missing and not self._has_package(wheel.package_name):
            yield self._of_task(f"{wheel.package_name} is not installed. Install it on the worker.")
        yield from self._of_imports(all_are_there=False)

    def _has_package(self, name: str) -> bool:
        module = name.replace("-", "_")
        is_installed = module.replace("_", "-").lower() in describe_interpreter(self._python)[0]
        return is_installed or self._own_module(module) is not None or _can_import(self._python, module)

    def _own_module(self, name: str) -> Path | None:
        """Return the file or folder of a module that lies with the task."""
        candidates = (
            folder / f"{name.replace('.', '/')}{end}" for folder in self._folders for end in (".py", "")
        )
        return next((each for each in candidates if each.exists()), None)

    def _of_imports(self, *, all_are_there: bool) -> Iterator[Finding]:
        needs, seen = self._needs, set[str]()
        while waiting := [name for name in needs.modules if name not in seen]:
            for name in waiting:
                seen.add(name)
                place, top, dotted = needs.modules[name], name.partition(".")[0], f"{name}."
                own = self._own_module(name) or self._own_module(name.rpartition(".")[0] or name)
                if own and own.is_file():
                    needs.read_file(own)
                elif dotted.startswith(_ONLY_IN_A_PIPELINE):
                    if not needs.in_pipeline:
                        needs.faults.append(
                            (place, f"{top} declares a pipeline. Run this with a pipeline_task.")
                        )
                elif dotted.startswith(_NEED_A_JVM) and self._spark.warehouse:
                    needs.spark.append(place)
                    needs.inexact.append(
                        (place, f"{name} needs a JVM. Use SQL, or give this task another runner.")
                    )
                elif top == "pyspark":
                    needs.spark.append(place)
                elif (
                    own or all_are_there or dotted.startswith(tuple(f"{each}." for each in PROVIDED_MODULES))
                ):
                    continue
                elif not _can_import(self._python, top):
                    yield self._not_importable(top, place)

    def _not_importable(self, module: str, place: Place) -> Finding:
        message = (
            f"{module} cannot be imported. Install it on the worker, or declare it and set install_libraries."
        )
        if self._needs.changes_import_path:
            return Finding("warning", place, f"{message} Or it is found where the code extends sys.path.")
        return Finding("setting", place, message, needs=_INSTALL)

    def _of_spark(self) -> Iterator[Finding]:
        needs, spark = self._needs, self._spark
        if not needs.spark:
            return
        installed = describe_interpreter(self._python)[0]
        if spark.warehouse or spark.conn_id:
            if not _can_import(self._python, "pyspark" if spark.conn_id else "pysail"):
                yield Finding(
                    "setting", needs.spark[0], "this uses Spark. Install airflow-lakeflow-triggers[spark]."
                )
        elif "pyspark" not in installed:
            message = "this uses Spark. Install airflow-lakeflow-triggers[spark], and set spark.warehouse."
            yield Finding("setting", needs.spark[0], message, needs=_WAREHOUSE)
        elif needs.tables and not {"SPARK_CONF_DIR", "SPARK_HOME"} & set(os.environ):
            message = "the next task would not find this table. Set spark.warehouse in lakeflow.yml."
            yield Finding("setting", needs.tables[0], message, needs=_WAREHOUSE)
        for place, message in needs.inexact if spark.warehouse else ():
            yield Finding("setting", place, message, needs=self._elsewhere)

    def _of_paths(self) -> Iterator[Finding]:
        locations = Locations(location_urls(self._plan.settings, self._plan.root))
        for path, place in self._needs.paths.items():
            prefix = locations.missing_prefix(path)
            # A shorter one is the start of a path that the code completes.
            if prefix and prefix.count("/") >= (4 if prefix.startswith("/Volumes") else 2):
                yield Finding("setting", place, unmapped(prefix), needs=("locations", prefix, "./data"))
