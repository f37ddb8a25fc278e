"""The list of every DAG, with what needs attention first, and the search."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from airflow_lakeflow_triggers.internals.overview import entries_of, overview
from airflow_lakeflow_triggers.internals.problems import ORDER
from airflow_lakeflow_triggers.internals.search import Search
from airflow_lakeflow_triggers.ui.access import VisitorDep
from airflow_lakeflow_triggers.ui.rendering import render

_DAGS_PER_PAGE = 50

Text = Annotated[str, Query(max_length=1000, pattern=r"^[^\x00]*$")]

router = APIRouter()


@dataclass(frozen=True)
class DagStanding:
    """One DAG's entries in an overview, the worst first. It has one for each watcher."""

    dag_id: str
    entries: list[dict[str, Any]]

    @property
    def state(self) -> str:
        """Its worst state."""
        return str(self.entries[0]["state"])

    @property
    def problems(self) -> list[dict[str, Any]]:
        """Its problems. Each of its watchers repeats those of the whole DAG."""
        return list({each["text"]: each for entry in self.entries for each in entry["problems"]}.values())

    @property
    def kinds(self) -> list[str]:
        """The kinds of its problems."""
        return list(dict.fromkeys(each["kind"] for each in self.problems))

    @property
    def labels(self) -> list[str]:
        """The filters that keep it."""
        return ["attention", *self.kinds] if self.problems else [self.state]

    def mentions(self, text: str) -> bool:
        """Return whether its name, or what it watches, holds a text."""
        return any(text.lower() in f"{self.dag_id} {each['source']}".lower() for each in self.entries)


def by_dag(entries: Iterable[dict[str, Any]]) -> list[DagStanding]:
    """Gather the entries of each DAG, and put the worst DAG first."""
    grouped = defaultdict(list)
    for entry in sorted(entries, key=lambda each: (ORDER.index(each["state"]), each["dag_id"])):
        grouped[entry["dag_id"]].append(entry)
    return [DagStanding(dag_id, its_entries) for dag_id, its_entries in grouped.items()]


@router.get("/")
def show_all(visitor: VisitorDep, show: Text = "", page: Annotated[int, Query(ge=1)] = 1) -> HTMLResponse:
    """Show how each DAG stands. ``show`` keeps those with one state or one kind of problem."""
    found = overview(visitor.session, reader=visitor.reader)
    dags = by_dag(entries_of(found))
    kept = [dag for dag in dags if not show or show in dag.labels]
    pages = [kept[first : first + _DAGS_PER_PAGE] for first in range(0, len(kept), _DAGS_PER_PAGE)] or [[]]
    page = min(page, len(pages))
    return render(
        "overview.html",
        airflow=found["airflow"],
        total=len(dags),
        troubled=[dag for dag in dags if dag.problems],
        filters=Counter(label for dag in dags for label in dag.labels),
        show=show,
        dags=pages[page - 1],
        page=page,
        pages=len(pages),
    )


@router.get("/search")
def search(visitor: VisitorDep, q: Text = "", dag_id: Text = "") -> HTMLResponse:
    """Say what became of the files and tables whose name holds a text, in every DAG or in one."""
    text, session = q.strip(), visitor.session
    if not text.strip("*"):
        return render("search.html", text="", dag_id=dag_id)
    standings = overview(session, [dag_id] if dag_id else None, visitor.reader, windows_about=text)
    found = Search(session, text, standings["watchers"]).run()
    readable = {each for each in {hit.dag_id for hit in found.hits} if visitor.may("read", each)}
    dags = by_dag(entries_of(standings))
    named = [dag for dag in dags if dag.mentions(text)]
    return render(
        "search.html",
        text=text,
        dag_id=dag_id,
        found=found,
        hits=[hit for hit in found.hits if hit.dag_id in readable],
        named=named[:_DAGS_PER_PAGE],
        unnamed=len(named[_DAGS_PER_PAGE:]),
        doubtful=[dag for dag in dags if any(map(_may_be_unaware, dag.entries))],
    )


def _may_be_unaware(entry: dict[str, Any]) -> bool:
    """Return whether a watcher may have a change that no search would find."""
    if "holds" not in entry:
        return False
    is_blind = any(each["kind"] in ("source", "missing") for each in entry["problems"])
    holds_unnamed = any(hold["count"] > len(hold["names"]) for hold in entry["holds"])
    return is_blind or holds_unnamed or entry["state"] in ("stopped", "starting", "paused")
