import gzip
import json
import os
import time
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pyarrow.parquet
import pytest

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines import listing, raw_rows
from airflow_lakeflow_triggers.sources.stores.base import Writing


def read_files(options="", path="", select="*"):
    return (
        f"CREATE STREAMING TABLE t AS SELECT {select} FROM STREAM read_files('${{landing}}{path}' {options})"
    )


def auto_loader(kind, options=None, then=""):
    return f"""
        @dlt.table
        def t():
            reader = spark.readStream.format("cloudFiles").option("cloudFiles.format", "{kind}")
            return reader.options(**{options or {}}).load(spark.conf.get("landing")){then}
    """


def test_auto_loader_reads_json_as_text_and_adds_new_columns(lake):
    lake.land("a.json", '\ufeff{"id": 1, "amount": 1.50, "who": {"name": "Zoë"}, "a.b": null}\r\n\r\n')
    lake.update(python=auto_loader("json"))
    lake.land("b.json.gz", gzip.compress(b'[{"id": "x", "paid": true}, {"id": 3}]'))
    lake.update(python=auto_loader("json"))
    assert (
        lake.columns("t")
        == "a.b string, amount string, id string, who string, _rescued_data string, paid string"
    )
    assert lake.rows("t") == [
        (None, "1.50", "1", '{"name": "Zoë"}', None, None),
        (None, None, "3", None, None, None),
        (None, None, "x", None, None, "true"),
    ]


def test_json_types_are_inferred_once_and_later_misfits_are_rescued(lake):
    lake.land("a.json", '{"id": 1, "n": 1, "mixed": 1, "at": {"xy": [1, 2.5]}, "day": "2027-01-01"}\n')
    lake.land("b.json", '{"id": 2, "n": 1.5, "mixed": "1", "none": []}\n')
    lake.update(read_files())
    late = lake.land("c.json", '{"id": "3", "N": 4, "at": {"city": "Oslo"}}\n')
    lake.update(read_files())
    assert lake.columns("t") == (
        "at struct<xy:array<double>,city:string>, day string, id bigint, mixed string, n double, "
        "none array<string>, _rescued_data string"
    )
    rows = {row.id: row for row in lake.spark.table("t").collect()}
    assert (rows[1].at.xy, rows[1]._rescued_data, rows[None].at.city) == ([1.0, 2.5], None, "Oslo")
    assert json.loads(rows[None]._rescued_data) == {"id": "3", "N": 4, "_file_path": str(late)}


def test_csv_columns_are_matched_by_name_and_typed_as_spark_does(lake):
    lake.land(
        "a.csv", "\ufeffid,big,price,day,at,ok,note\r\n1,3000000000,2,2027-01-05,2027-01-05,TRUE,yes\r\n"
    )
    lake.land("b [1] 100%.CSV", 'price,id,at,note\n1.5,002,2027-01-05T10:00:00+01:00,"a,b"\n\n3,4\n')
    lake.land("c.csv", "")
    lake.update(read_files())
    assert lake.columns("t") == (
        "id int, big bigint, price double, day date, at timestamp, ok boolean, note string, _rescued_data string"
    )
    rows = lake.spark.table("t").orderBy("id").collect()
    assert [(row.id, row.price, row.note) for row in rows] == [(1, 2, "yes"), (2, 1.5, "a,b"), (4, 3, None)]
    assert rows[1].at.astimezone(UTC) == datetime(2027, 1, 5, 9, tzinfo=UTC)


def test_csv_with_a_schema_is_read_by_position_with_its_options(lake):
    lake.land("a.csv", 'x;05/01/2027;1.5;NA\n2;never;2;"say ""hi""\nagain"\n')
    options = """, schema => 'id INT, day DATE, price DECIMAL(4, 2), note STRING', sep => ';', nullValue => 'NA',
        dateFormat => 'dd/MM/yyyy', escape => '"', multiLine => true"""
    lake.update(read_files(options))
    assert lake.rows("t") == [
        (2, None, Decimal(2), 'say "hi"\nagain'),
        (None, date(2027, 1, 5), Decimal("1.5"), None),
    ]


def test_hints_beat_inference_and_rescue_mode_keeps_the_schema(lake):
    options = {"cloudFiles.schemaHints": "id INT, later DATE", "cloudFiles.schemaEvolutionMode": "rescue"}
    lake.land("a.csv", "id,name\n1,a\n")
    lake.update(python=auto_loader("csv", options))
    late = lake.land("b.csv", "id,name,extra\nx,b,5\n")
    lake.update(python=auto_loader("csv", options))
    assert lake.columns("t") == "id int, name string, later date, _rescued_data string"
    assert lake.rows("t")[1] == (None, "b", None, f'{{"id":"x","extra":"5","_file_path":"{late}"}}')


def test_parquet_files_keep_their_types_and_folders_become_columns(lake):
    lake.spark.sql("SELECT 1 AS id, array(1.5) AS xs").write.parquet(f"{lake.landing}/day=2027-01-05")
    lake.update(read_files())
    lake.spark.sql("SELECT 'x' AS more, 2 AS id").write.parquet(f"{lake.landing}/day=2027-01-06")
    lake.update(read_files())
    assert lake.rows("t") == [
        (1, [Decimal("1.5")], date(2027, 1, 5), None, None),
        (2, None, date(2027, 1, 6), None, "x"),
    ]


@pytest.mark.parametrize(
    ("path", "options", "taken"),
    [
        ("/", "", ["a/1.txt", "a/deep/2.txt", "ab/3.log", "c.txt"]),
        ("/a", "", ["a/1.txt", "a/deep/2.txt"]),
        ("/c.txt", "", ["c.txt"]),
        ("/*.txt", "", ["c.txt"]),
        ("/{ab,x}/", "", ["ab/3.log"]),
        ("/a*", ", pathGlobFilter => '[^1].*'", ["a/deep/2.txt", "ab/3.log"]),
    ],
)
def test_path_and_globs_choose_files_and_hidden_ones_are_left(lake, path, options, taken):
    for name in ("a/1.txt", "a/deep/2.txt", "ab/3.log", "c.txt", "a/_SUCCESS", "a/.x.txt", "_tmp/4.txt"):
        lake.land(name, name)
    lake.update(read_files(f", format => 'text' {options}", path))
    assert lake.rows("t") == [(name,) for name in taken]


@pytest.mark.parametrize(("allowed", "rows"), [("false", [("1",)]), ("true", [("1",), ("2",)])])
def test_overwritten_file_is_taken_again_only_if_asked(lake, allowed, rows):
    python = auto_loader("text", {"cloudFiles.allowOverwrites": allowed})
    os.utime(lake.land("a", "1"), (1, 1))
    lake.update(python=python)
    lake.land("a", "2")
    lake.update(python=python)
    assert lake.rows("t") == rows


def test_file_that_is_still_being_written_is_left_for_the_next_update(lake):
    lake.land("a.txt.part", "never")
    with lake.land("b.txt", "half").open("a") as file:
        lake.update(python=auto_loader("text"))
        file.write(" and half")
    lake.update(python=auto_loader("text"))
    assert lake.rows("t") == [("half and half",)]


def test_file_on_a_disk_that_hides_its_writers_is_taken_once_it_has_settled(lake, monkeypatch):
    lake.land("a.txt", "whole")
    growing = lake.land("b.txt", "half")
    clock = SimpleNamespace(time=time.time, sleep=lambda _: growing.write_text("half and half"))
    monkeypatch.setattr(listing, "inspect_writing", lambda *_: Writing())
    monkeypatch.setattr(listing, "time", clock)
    lake.update(python=auto_loader("text"))
    assert lake.rows("t") == [("whole",)]


def test_metadata_is_there_when_named_and_is_no_part_of_a_star(lake):
    file = lake.land("a.csv", "id\n1\n")
    python = auto_loader("csv", then='.select("*", "_metadata").drop("_rescued_data")')
    sql = read_files(select="*, _metadata.file_name AS name").replace("TABLE t", "TABLE s")
    lake.update(sql, python)
    assert lake.rows("s") == [(1, None, "a.csv")]
    [(_, metadata)] = lake.rows("t")
    assert (metadata.file_path, metadata.file_size) == (str(file), 5)
    with pytest.raises(LakeflowError, match=r"Using \* as a value"):
        lake.update(read_files(select="to_json(struct(*)) AS j, _metadata.file_name"), full_refresh=True)


def test_older_cloud_files_function_and_a_batch_of_binary_files(lake):
    file = lake.land("a.csv", "id|n\n1|2\n")
    lake.update("""
        CREATE STREAMING LIVE TABLE s AS SELECT id FROM cloud_files("${landing}", "csv", map("delimiter", "|"));
        CREATE MATERIALIZED VIEW b AS SELECT path, length FROM read_files('${landing}', format => 'binaryFile')
    """)
    assert (lake.rows("s"), lake.rows("b")) == ([("1",)], [(str(file), 9)])


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("b.csv", 'id\n"say ""hi"""\n', "", "b.csv, which has a quote inside a value, .* set escape"),
        ("b.csv", 'id\n"two\nlines"\n', "", "b.csv, which has a line break .* multiLine"),
        ("b.csv", "id\n1,2\n", "", "b.csv cannot be read"),
        ("b.csv", b"id\n\xe9\n", "", "b.csv cannot be read .*UTF-8"),
        (
            "b.csv",
            "id,new\n1,2\n",
            ", schemaEvolutionMode => 'failOnNewColumns'",
            "b.csv has the new column new",
        ),
        ("b.json", '{\n"id": 1}', "", "b.json has a record that is not a JSON object.* multiLine"),
        ("b.json", '{"at": {"x": "text"}}', "", "inside at that does not fit struct<x:bigint>"),
    ],
)
def test_file_that_cannot_be_read_exactly_stops_the_update_and_loses_nothing(
    lake, name, content, options, message
):
    good = ("a.csv", "id\n1\n") if name.endswith("csv") else ("a.json", '{"at": {"x": 1}}')
    lake.land(*good)
    lake.update(read_files(options))
    lake.land(name, content)
    with pytest.raises(LakeflowError, match=message):
        lake.update(read_files(options))
    lake.land(name, good[1])
    lake.update(read_files(options))
    assert len(lake.rows("t")) == 2


def test_empty_folder_needs_a_schema_and_a_missing_one_is_named(lake):
    with pytest.raises(LakeflowError, match="no rows to infer a schema from"):
        lake.update(python=auto_loader("csv"))
    with pytest.raises(LakeflowError, match="typo does not exist"):
        lake.update(read_files(", format => 'csv', schema => 'id INT'", "/typo"))
    lake.update(read_files(", format => 'csv', schema => 'id INT'"))
    assert (lake.columns("t"), lake.rows("t")) == ("id int", [])


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_each_row_of_few_or_many_files_knows_its_file_and_its_folder(lake, monkeypatch, kind, count):
    monkeypatch.setattr(raw_rows, "_FILES_PER_COPY", 30)
    expected = []
    for number in range(count):
        # Every other file has its columns in another order, and is packed.
        row = dict(sorted({"id": number, "name": f"é {number}"}.items(), reverse=number % 2))
        lines = (
            [",".join(map(str, each)) for each in (row, row.values())] if kind == "csv" else [json.dumps(row)]
        )
        content = "\n".join(lines).encode()
        name = f"day=d{number}/{number}.{kind}" + ".gz" * (number % 2)
        file = lake.land(name, gzip.compress(content) if number % 2 else content)
        os.utime(file, (number, number))
        about = (str(file), file.name, file.stat().st_size, number)
        expected.append((number, f"é {number}", f"d{number}", about))
    lake.update(read_files(select="id, name, day, _metadata"))
    found = [(*row, (*about[:3], about[3].timestamp())) for *row, about in lake.rows("t")]
    assert sorted(found) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bad.csv", b"id\n1,2\n", "bad.csv cannot be read"),
        pytest.param("bad.csv", b"id,a\n" + b"1,a\n" * 20_000 + b"2,\xe9\n", "bad.csv cannot be", id="late"),
        ("bad.csv", b'id\n"say ""hi"""\n', "bad.csv, which has a quote inside"),
        ("bad", b'id\n"two\nlines"\n', "bad, which has a line break"),
        ("bad.csv.gz", gzip.compress(b'id\n"two\nlines"\n', mtime=0), "bad.csv.gz, which has a line break"),
    ],
)
def test_bad_file_among_many_is_named_and_no_copy_of_them_is_left(lake, name, content, message):
    for number in range(20):
        lake.land(f"{number}.csv", f"id\n{number}\n")
    lake.land(name, content)
    with pytest.raises(LakeflowError, match=message):
        lake.update(read_files(", format => 'csv'"))
    assert not [file for file in lake.warehouse.rglob("*") if file.is_file()]


@pytest.mark.parametrize("kind", ["parquet", "text", "binaryFile"])
def test_each_row_of_many_files_in_another_format_knows_its_file(lake, kind):
    names = [f"{number:02}.{kind}" for number in range(20)]
    for name in names:
        if kind == "parquet":
            pyarrow.parquet.write_table(pyarrow.table({"value": [name]}), lake.landing / name)
        else:
            lake.land(name, name)
    value = "string(content)" if kind == "binaryFile" else "value"
    lake.update(read_files(f", format => '{kind}'", select=f"{value} AS value, _metadata.file_name"))
    assert lake.rows("t") == [(name, name) for name in names]


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("content", ["id\n", "\n"])
def test_files_without_rows_are_taken_and_add_none(lake, content, count):
    lake.land("first.csv", "id\n1\n")
    lake.update(read_files())
    for number in range(count):
        lake.land(f"{number}.csv", content)
    lake.update(read_files())
    assert lake.rows("t") == [(1, None)]
