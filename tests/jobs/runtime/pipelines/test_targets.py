import itertools
import json

import pytest

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines import targets
from airflow_lakeflow_triggers.jobs.runtime.storage import DiskPath

SQL = "CREATE STREAMING TABLE t AS SELECT * FROM STREAM read_files('${landing}', format => 'text')"


class Killed(BaseException):
    pass


@pytest.mark.parametrize("full_refresh", [False, True])
def test_update_that_stops_before_any_of_its_writes_takes_each_file_once(lake, monkeypatch, full_refresh):
    writes_left = 0

    def counted(write):
        def call(*args, **kwargs):
            nonlocal writes_left
            writes_left -= 1
            if writes_left == 0:
                raise Killed
            return write(*args, **kwargs)

        return call

    for owner, name in ((targets, "write_deltalake"), (DiskPath, "write"), (DiskPath, "remove")):
        monkeypatch.setattr(owner, name, counted(getattr(owner, name)))
    for point in itertools.count(1):
        lake.land(f"{point}.txt", str(point))
        writes_left = point
        try:
            lake.update(SQL, full_refresh=full_refresh)
        except Killed:
            lake.update(SQL)
        assert lake.rows("t") == [(str(each + 1),) for each in range(point)]
        if writes_left > 0:
            break
    assert point > 4
    assert len(list((lake.warehouse / "main/shop/t/_pipeline").iterdir())) == 1


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_updates_at_once_the_second_to_commit_fails(lake, monkeypatch, exists):
    if exists:
        lake.update(SQL)
    lake.land("a.txt", "a")
    write = targets.write_deltalake

    def overtaken(table, rows, **options):
        monkeypatch.setattr(targets, "write_deltalake", write)
        held = rows.read_all()
        lake.update(SQL)
        write(table, held, **options)

    monkeypatch.setattr(targets, "write_deltalake", overtaken)
    with pytest.raises(LakeflowError, match="Another update"):
        lake.update(SQL)
    lake.update(SQL)
    assert lake.rows("t") == [("a",)]


def test_checkpoint_that_is_lost_or_newer_is_never_taken_for_a_fresh_start(lake):
    lake.land("a.txt", "a")
    lake.update(SQL)
    [checkpoint] = (lake.warehouse / "main/shop/t/_pipeline").iterdir()
    checkpoint.write_text(json.dumps({"format": 2}))
    with pytest.raises(LakeflowError, match="newer release"):
        lake.update(SQL)
    checkpoint.unlink()
    with pytest.raises(LakeflowError, match="missing or damaged"):
        lake.update(SQL)
    lake.update(SQL, full_refresh=True)
    assert lake.rows("t") == [("a",)]


def test_column_that_had_no_null_may_have_one_later(lake):
    sql = "CREATE STREAMING TABLE t AS SELECT {} AS n, array({}) AS xs FROM STREAM read_files('${{landing}}')"
    for name, value in (("a.csv", "1"), ("b.csv", "int(NULL)")):
        lake.land(name, "id\n1\n")
        lake.update(sql.format(value, value))
    assert lake.rows("t") == [(1, [1]), (None, [None])]
