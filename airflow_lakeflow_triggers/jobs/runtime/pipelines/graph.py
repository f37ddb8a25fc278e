"""What a pipeline's source declares: datasets, and the flows that fill them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    quoted,
)
from airflow_lakeflow_triggers.jobs.runtime.warehouse import TableName

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType

DatasetKind = Literal["temporary view", "view", "materialized view", "streaming table", "table"]
"""A plain ``table`` is streaming or materialized, as its query turns out."""


@contextmanager
def located(place: Place) -> Iterator[None]:
    """Give a fault this place, unless it has one."""
    try:
        yield
    except FindingError:
        raise
    except LakeflowError as error:
        raise FindingError(place, str(error)) from error


class Scope(NamedTuple):
    """The catalog and the schema that complete a short name."""

    catalog: str
    schema: str

    def complete(self, parts: Sequence[str]) -> TableName:
        """Return the full name, in lower case as Unity Catalog keeps it, for one of one to three parts."""
        if not 1 <= len(parts) <= len(TableName._fields):
            raise LakeflowError(f'"{".".join(parts)}" is not a name. Write it as catalog.schema.table.')
        return TableName(*(part.lower() for part in (*self[: 3 - len(parts)], *parts)))


def quote_all(parts: Sequence[str]) -> str:
    """Return a dotted name as SQL."""
    return ".".join(map(quoted, parts))


class Expectation(NamedTuple):
    """A condition on each row, and what is done where it is not true."""

    name: str
    condition: str
    action: Literal["warn", "drop", "fail"]


@dataclass
class Dataset:
    """
    A table or a view.

    :param schema: Its columns, if they are declared with their types.
    :param labels: Names for the query's columns, if they are declared without.
    :param private: Whether it is kept out of the catalog.
    """

    name: TableName
    kind: DatasetKind
    place: Place
    expectations: list[Expectation] = field(default_factory=list)
    schema: "StructType | str | None" = None
    labels: Sequence[str] = ()
    comment: str | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    private: bool = False


@dataclass(frozen=True)
class Flow:
    """
    A query whose rows go to a dataset.

    :param query: A Python function, or SQL.
    :param scope: What completes the names that it reads.
    :param once: Whether it is a batch query that adds to a streaming table a single time.
    """

    name: str
    target: TableName
    query: "Callable[[], DataFrame] | str"
    place: Place
    scope: Scope
    once: bool = False


class Graph:
    """The datasets and flows of one pipeline. ``scope`` is the pipeline's own catalog and schema."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.datasets: dict[TableName, Dataset] = {}
        self.flows: dict[TableName, list[Flow]] = {}

    def add_dataset(self, dataset: Dataset) -> None:
        """Declare a dataset."""
        if other := self.datasets.get(dataset.name):
            message = f"{dataset.name} is declared at {other.place.file}:{other.place.line} too. Rename one."
            raise FindingError(dataset.place, message)
        self.datasets[dataset.name] = dataset

    def add_flow(self, flow: Flow) -> None:
        """Declare a flow. Its target may be declared later."""
        siblings = self.flows.setdefault(flow.target, [])
        if any(each.name == flow.name for each in siblings):
            raise FindingError(flow.place, f'{flow.target} has two flows named "{flow.name}". Rename one.')
        siblings.append(flow)

    def resolve(self, parts: Sequence[str], scope: Scope) -> TableName:
        """Return the full name of what a query reads. ``LIVE`` is the older way to name a pipeline's dataset."""
        if len(parts) == 2 and parts[0].lower() == "live":
            return self.scope.complete(parts[1:])
        own = self.scope.complete(parts)
        # Temporary views belong to no schema, so they are found from any.
        if len(parts) == 1 and own in self.datasets and self.datasets[own].kind == "temporary view":
            return own
        return scope.complete(parts)

    def check(self) -> None:
        """Refuse flows that lead nowhere, and datasets that nothing fills."""
        for target, flows in self.flows.items():
            dataset = self.datasets.get(target)
            if not dataset or (len(flows) > 1 and dataset.kind not in ("streaming table", "table")):
                message = f"{target} is not a streaming table of this pipeline. Declare it as one."
                raise FindingError(flows[-1].place, message)
        for name, dataset in self.datasets.items():
            if name not in self.flows:
                raise FindingError(dataset.place, f"nothing fills {name}. Give it a query or a flow.")
