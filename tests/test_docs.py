"""The manual's snippets run, and its links lead somewhere."""

import re
import shlex
from importlib import import_module
from textwrap import dedent

import pytest
from airflow.cli.cli_parser import get_parser
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

from airflow_lakeflow_triggers import load_jobs
from airflow_lakeflow_triggers.specs.data import load_trigger
from tests.support import ROOT, write
from tests.watching.world import World

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(language):
    found = {
        page.name: re.findall(rf"```{language}\n(.*?) *```", page.read_text(), re.DOTALL) for page in PAGES
    }
    return pytest.mark.parametrize(
        "blocks", [pytest.param(list(map(dedent, each)), id=name) for name, each in found.items() if each]
    )


@snippets("python")
def test_python_runs_and_its_dags_serialise(blocks, monkeypatch):
    dags, build = [], DAG.__attrs_post_init__
    monkeypatch.setattr(DAG, "__attrs_post_init__", lambda dag: (build(dag), dags.append(dag)))
    for block in blocks:
        exec(block, {"__name__": "snippet"})
    for dag in dags:
        dag.validate()
        assert DagSerialization.from_dict(DagSerialization.to_dict(dag)).dag_id == dag.dag_id
    assert bool(dags) == any("Dag(" in block or "DAG(" in block for block in blocks)


@snippets("yaml")
def test_yaml_loads(blocks, tmp_path):
    for block in blocks:
        write(tmp_path / block.partition("\n")[0].removeprefix("# "), block)
    assert len(load_jobs(tmp_path)) == sum("resources:" in block for block in blocks)


@snippets("console")
def test_commands_parse(blocks):
    for line in "".join(blocks).splitlines():
        assert get_parser().parse_args(shlex.split(line)[1:]).func


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / path).exists(), path
        assert not heading or f"# {heading.replace('-', ' ')}\n" in (page.parent / path).read_text().lower()


def test_source_that_the_architecture_page_adds_works(sql, tmp_path, monkeypatch):
    [source] = re.findall(
        r"```python\n(# tickets.py.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL
    )
    write(tmp_path / "tickets.py", source)
    monkeypatch.syspath_prepend(tmp_path)
    stored = import_module("tickets").NewTicket(conn_id="db", table="t").dump()
    sql("INSERT INTO t (id) VALUES (1)")
    world = World(load_trigger(stored))
    assert world.wait() == []
    sql("INSERT INTO t (id) VALUES (2)")
    assert world.wait() == [[{"id": 2}]]
