from pathlib import Path

import pytest

from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.reading.documents import parse, read_bytes


def load(text, name="a.yml", warn=None):
    return parse(Path(name), text if isinstance(text, bytes) else text.encode(), warn)


def test_scalars_are_read_as_the_databricks_cli_reads_them():
    found = load(
        "[on, yes, no, 012, 1:30, 2024-01-01, 1.10, True, '012', ~, !!str 1]".replace("1:30", " 1:30 ")
    )
    assert found == ["on", "yes", "no", 12, "1:30", "2024-01-01", 1.1, True, "012", None, "1"]


def test_last_merged_map_wins_and_own_keys_beat_both():
    assert load("a: &a {x: 1, y: 1}\nb: &b {x: 2, y: 2}\nc: {y: 3, <<: [*a, *b]}")["c"] == {"x": 2, "y": 3}


@pytest.mark.parametrize("name", ["a.yml", "a.JSON"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_bom_crlf_and_accents_read_the_same_with_their_lines(name, encoding):
    found = load('{\r\n "a": "\\"é\\": 漢",\r\n "b": [{\r\n  "c": 1}]\r\n}\r\n'.encode(encoding), name)
    assert found == {"a": '"é": 漢', "b": [{"c": 1}]}
    assert (found.at("b").line, found.at("b", 0, "c").line) == (3, 4)


def test_repeated_key_is_reported():
    warnings = []
    assert load("a: 1\na: 2", warn=warnings.append) == {"a": 2}
    assert "replaces the one on line 1" in warnings[0].message


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("a: 1\n\tb: 2", "a.yml", "a.yml:2: this is not valid YAML"),
        ("a: {{job.id}}", "a.yml", "in quotes"),
        ("a: *b", "a.yml", "has no anchor"),
        ("a: &a [*a]", "a.yml", "has no anchor"),
        ("a: 1\n---\nb: 2", "a.yml", "second YAML document"),
        ("a: 1\nb: caf\xe9 x".encode("latin-1"), "a.yml", "a.yml:2: this is not UTF-8"),
        ('{\n"a": 1\n"b": 2}', "a.json", "a.json:3: this is not valid JSON"),
        (BOMB, "a.yml", "more than 1,000,000 values"),
        (TOWER, "a.yml", "more than 100 levels"),
        ("[" * 200, "a.yml", "more than 100 levels"),
        ("[" * 100_000, "a.yml", "nest"),  # libyaml may meet its own limit first.
        ("[" * 100_000, "a.json", "more than 100 levels"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_wrong_or_oversized_text_is_refused_by_name(text, name, message):
    with pytest.raises(FindingError, match=message):
        load(text, name)


def test_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "a.yml").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(FindingError, match="larger than 20 MB"):
        read_bytes(tmp_path / "a.yml")
