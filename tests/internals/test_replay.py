"""``history`` and ``replay``, through the command line."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from airflow.cli.cli_parser import get_parser

from tests.internals.triggerer import deploy, end
from tests.support import append_rows, write

LONG_AGO = "2020-01-01"


@pytest.fixture
def lakeflow(capfd, monkeypatch):
    monkeypatch.setenv("_AIRFLOW_PROCESS_CONTEXT", "server")

    def run(*arguments):
        args = get_parser().parse_args(["lakeflow", *map(str, arguments)])
        capfd.readouterr()
        args.func(args)
        printed = capfd.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return run


def names(found):
    return sorted(Path(change["path"]).name for change in found["changes"])


def all_names(triggerer):
    return [triggerer.names(run) for run in triggerer.metadata.runs("orders")]


def test_history_says_which_run_took_a_file(triggerer, folder, lakeflow):
    for name in ("a.csv", "b[1].csv"):
        write(folder / "day=1" / name)
    deploy(triggerer, folder, "files(per_file=True)")
    first, second = triggerer.runs("orders", 2)
    end(triggerer.metadata, first, "failed")
    triggerer.metadata.clean("asset_event")
    assert [names(run) for run in lakeflow("history", "orders", "--json")["runs"]] == [
        ["a.csv"],
        ["b[1].csv"],
    ]
    for glob in ("a.csv", "*/a.*", "day=1/a*", folder / "day=1" / "a.csv"):
        [run] = lakeflow("history", "orders", "--path", glob, "--json")["runs"]
        assert (run["run_id"], run["state"]) == (first.run_id, "failed")
    assert second.run_id in lakeflow("history", "orders", "--path", "b[1].csv")
    assert "No run" in lakeflow("history", "orders", "--path", "c.csv")
    with pytest.raises(SystemExit, match='there is no DAG "order"'):
        lakeflow("history", "order")


def test_history_finds_odd_names_and_many_runs_by_a_glob(triggerer, folder, lakeflow):
    odd = ['quote".csv', "back\\slash.csv", "100%_.csv", "größe😀.csv"]
    many = [f"part-{number:02}.csv" for number in range(21)]
    for name in odd + many:
        write(folder / name)
    deploy(triggerer, folder, "files(per_file=True)")
    for count in range(1, 26):
        end(triggerer.metadata, triggerer.runs("orders", count)[count - 1])

    def found(glob):
        runs = lakeflow("history", "orders", "--path", glob, "--json")["runs"]
        return sorted(name for run in runs for name in names(run))

    assert [found(name) for name in odd] == [[name] for name in odd]
    assert found("part-*") == many
    assert found("part-[!01]?.csv") == ["part-20.csv"]
    assert found("PART-*") == []


def test_replay_of_what_was_missed_runs_it_once_with_todays_filters_and_sizes(triggerer, folder, lakeflow):
    for name, age in {
        "baseline.csv": 9000,
        "too old.csv": 90_000,
        "given.csv": 0,
        "unmatched.xml": 0,
        "never.txt": 0,
    }.items():
        write(folder / name, age=age)
    deploy(triggerer, folder, "files(pattern='*.csv')")
    with pytest.raises(SystemExit, match="has not had its first look"):
        lakeflow("replay", "orders", "--from", LONG_AGO)
    triggerer.runs("orders", 1)
    deploy(triggerer, folder, "files(pattern=['*.csv', '*.xml'], per_file=True)")
    write(folder / "the watcher's.csv")

    missed = ("replay", "orders", "--from", datetime.now(UTC) - timedelta(hours=5), "--missed", "--json")
    assert names(lakeflow(*missed, "--dry-run")) == ["baseline.csv", "unmatched.xml"]
    assert len(all_names(triggerer)) == 1
    assert names(lakeflow(*missed)) == ["baseline.csv", "unmatched.xml"]
    assert names(lakeflow(*missed)) == []
    triggerer.runs("orders", 4)
    assert all_names(triggerer) == [["given.csv"], ["baseline.csv"], ["unmatched.xml"], ["the watcher's.csv"]]


def test_replay_runs_a_range_again_though_its_marker_has_gone(triggerer, folder, lakeflow):
    for name, age in {"a": 200, "b": 100, "_SUCCESS": 0}.items():
        write(folder / name, age=age)
    deploy(triggerer, folder, "files(marker='_SUCCESS')")
    triggerer.runs("orders", 1)
    (folder / "_SUCCESS").unlink()
    write(folder / "unmarked", age=300)
    assert "Queued 1 run, with 1 change" in lakeflow(
        "replay", "orders", "--from", LONG_AGO, "--to", datetime.now(UTC) - timedelta(seconds=150)
    )
    assert all_names(triggerer) == [["a", "b"], ["a"]]


def test_replay_of_a_table_leaves_new_commits_to_the_watcher(triggerer, folder, lakeflow):
    def versions(*options):
        return [
            change["version"]
            for change in lakeflow("replay", "orders", "--from", LONG_AGO, "--json", *options)["changes"]
        ]

    append_rows(folder)
    append_rows(folder)
    deploy(
        triggerer,
        folder,
        f"TableUpdate({str(folder)!r}, since={datetime.now(UTC).isoformat()!r}, poll_interval=0.01)",
    )
    append_rows(folder)
    triggerer.runs("orders", 1)
    append_rows(folder)
    assert (versions("--dry-run"), versions("--missed"), versions("--missed")) == ([0, 1, 2], [0, 1], [])
    assert [change["version"] for change in triggerer.changes(triggerer.runs("orders", 3)[2])] == [3]


def test_source_without_a_past_is_replayed_from_the_ledger(triggerer, folder, lakeflow, sql):
    deploy(triggerer, folder, "SqlChange('db', query='SELECT count(*) FROM t', poll_interval=0.01)")
    triggerer.until(lambda: triggerer.store(triggerer.asset("orders")).get("receipt"))
    sql("INSERT INTO t (id) VALUES (1)")
    triggerer.runs("orders", 1)
    for _ in range(2):
        assert lakeflow("replay", "orders", "--from", LONG_AGO, "--json")["changes"] == [
            {"previous": 0, "value": 1}
        ]
