"""The manual's snippets run, its links lead somewhere, and its reference is current."""

import re
import runpy
import shlex
import shutil
import subprocess
import tomllib
from configparser import ConfigParser
from importlib import import_module
from pkgutil import resolve_name

import pytest
from airflow.cli.cli_parser import get_parser
from airflow.configuration import conf
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

from airflow_lakeflow_triggers import load_jobs
from airflow_lakeflow_triggers.specs.data import load_trigger
from tests.manual import reference
from tests.manual.pages import DOCS, FENCE, PAGES, snippets_of
from tests.metadata import Metadata, connected_to, migrate
from tests.support import ROOT, write
from tests.watching.world import World

FOLLOWED = [DOCS / "tutorial.md", *(DOCS / "how-to").glob("*.md")]


def name_of(page):
    return str(page.relative_to(ROOT))


def snippets(language):
    found = {page: [each.text for each in snippets_of(page) if each.language == language] for page in PAGES}
    return pytest.mark.parametrize(
        "blocks", [pytest.param(blocks, id=name_of(page)) for page, blocks in found.items() if blocks]
    )


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@snippets("python")
def test_python_runs_and_its_dags_serialise(blocks, monkeypatch, tmp_path):
    dags, build = [], DAG.__attrs_post_init__
    monkeypatch.setattr(DAG, "__attrs_post_init__", lambda dag: (build(dag), dags.append(dag)))
    for number, block in enumerate(blocks):
        runpy.run_path(str(write(tmp_path / f"snippet_{number}.py", block)))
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


def run_commands(page, *verbs):
    """Run a page's ``airflow lakeflow`` commands that have these verbs. One that fails raises SystemExit."""
    lines = "".join(each.text for each in snippets_of(DOCS / page) if each.language == "console").splitlines()
    for words in map(shlex.split, lines):
        if words[2] in verbs:
            arguments = get_parser().parse_args(words[1:])
            arguments.func(arguments)


@pytest.mark.parametrize(
    ("page", "example", "folder", "job"),
    [
        ("migrating-from-lakeflow.md", "orders", "shop", "load_orders"),
        ("migrating-from-adf.md", "factory", "factory", "sales_arrived"),
        ("local.md", "sales", "sales", "sales"),
    ],
)
def test_migration_commands_work_on_the_examples(page, example, folder, job, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "dags_examples" / example, tmp_path / "dags" / folder)
    monkeypatch.chdir(tmp_path)
    run_commands(page, "init", "check", "next")
    assert job in capsys.readouterr().out


def test_window_commands_work_on_the_dags_of_their_page(tmp_path, capsys):
    with connected_to(f"sqlite:///{tmp_path}/airflow.db"):
        migrate()
        Metadata(tmp_path / "dags").deploy(snippets_of(DOCS / "windows.md")[0].text)
        run_commands("windows.md", "windows", "rerun")
    assert "Would " in capsys.readouterr().out


@snippets("ini")
def test_configuration_names_real_settings_and_classes(blocks):
    for block in blocks:
        settings = ConfigParser()
        settings.read_string(block)
        for section in settings.sections():
            assert set(settings[section]) <= set(conf.configuration_description[section]["options"])
        for path in re.findall(r"airflow_lakeflow_triggers[\w.]+", block):
            assert resolve_name(path)


def test_query_for_a_watermark_reads_the_new_rows_and_the_ties(sql):
    [query] = [each.text for each in snippets_of(DOCS / "tables.md") if each.language == "sql"]
    sql("ATTACH ':memory:' AS shop")
    sql("CREATE TABLE shop.orders AS SELECT column1 AS updated_at FROM (VALUES (1), (2), (3), (4))")
    assert sql(query, {"previous": 1, "value": 3}).fetchall() == [(2,), (3,)]
    assert sql(query, {"previous": 3, "value": 3}).fetchall() == [(3,)]


@snippets("sh")
def test_shell_commands_name_targets_and_extras_that_exist(blocks):
    """Those of the tutorial and the how-to pages are also run, by slow/test_manual.py."""
    script = "".join(blocks)
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    for target in re.findall(r"^make ([\w.-]+)", script, re.MULTILINE):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for named in re.findall(r'pip install "\.\[(.*?)\]"', script):
        assert set(named.split(",")) <= set(extras)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_snippet_is_of_a_kind_that_goes_untested(page):
    tested = {"python", "yaml", "console", "ini", "sql", "sh", *(["text"] if page in FOLLOWED else [])}
    assert {each.language for each in snippets_of(page)} <= tested


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name_of(page) for page in DOCS.rglob("*.md") if f"]({name_of(page)})" not in readme] == []


@pytest.mark.parametrize("name", reference.WRITERS)
def test_reference_is_what_the_code_says(name):
    assert (DOCS / "reference" / name).read_text() == reference.text_of(name), "Run make reference."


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
