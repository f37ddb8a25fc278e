"""A table's list of columns and constraints, as SQL or a Python ``schema`` writes it."""

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.graph import Dataset, Expectation
from airflow_lakeflow_triggers.jobs.runtime.pipelines.tokens import Tokens
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    quoted,
)

_COMPUTED = ("GENERATED", "DEFAULT", "MASK", "COLLATE")
# Databricks only records keys, and does not enforce them.
_KEYS = ("PRIMARY KEY", "FOREIGN KEY", "REFERENCES")


def columns_of_ddl(ddl: str) -> tuple[dict[str, str], list[Expectation]]:
    """Read a list of columns that has no brackets around it."""
    return take_columns(Tokens(f"({ddl}\n)"))


def take_columns(tokens: Tokens) -> tuple[dict[str, str], list[Expectation]]:
    """Pass a list in brackets. Return each column's type, which is empty if it has none, and the expectations."""
    types: dict[str, str] = {}
    expectations: list[Expectation] = []
    for item in tokens.take_list():
        if not item.at("CONSTRAINT", *_KEYS):
            name = item.take_name()[0]
            types[name] = item.take_until("NOT NULL", "COMMENT", "CONSTRAINT", *_COMPUTED, *_KEYS).sql.strip()
        while item:
            if clause := item.at(*_COMPUTED):
                raise InexactError(f"A column with {clause}", "Compute it in the query.")
            if item.take("NOT NULL") and types:
                expectations.append(not_null(next(reversed(types))))
            elif item.take("CONSTRAINT"):
                expectations += _constraint(item)
            else:
                item.take_any()
    if any(types.values()) and not all(types.values()):
        raise LakeflowError("some columns have a type and some have none. Give each its type.")
    return types, expectations


def declare_columns(dataset: Dataset, types: dict[str, str], expectations: list[Expectation]) -> None:
    """Give a dataset the schema, or the labels, and the expectations of a list."""
    dataset.expectations += expectations
    if all(types.values()):
        dataset.schema = ", ".join(f"{quoted(name)} {kind}" for name, kind in types.items())
    else:
        dataset.labels = list(types)


def not_null(column: str) -> Expectation:
    """Return what enforces ``NOT NULL``."""
    return Expectation(f"{column} NOT NULL", f"{quoted(column)} IS NOT NULL", "fail")


def _constraint(item: Tokens) -> list[Expectation]:
    name = item.take_name()[0]
    if item.at(*_KEYS):
        return []
    item.expect("EXPECT")
    condition = item.take_brackets().sql
    if not item.take("ON VIOLATION"):
        return [Expectation(name, condition, "warn")]
    drops = item.expect("DROP ROW", "FAIL UPDATE") == "DROP ROW"
    return [Expectation(name, condition, "drop" if drops else "fail")]
