import warnings

import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.errors import DefinitionError, DefinitionWarning


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"url": "/in/day=?"}, "wildcard"),
        ({"url": "s3://lake/{{ ds }}"}, "only a sensor"),
        ({"pattern": "orders_{{ ds }}.csv"}, "only a sensor"),
        ({"prefix": "{{ ds }}/"}, "only a sensor"),
        ({"pattern": r".*\.csv"}, "no regular expression"),
        ({"marker": r"done\d"}, "no regular expression"),
        ({"pattern": "*.{csv,json}"}, "Give a list"),
        ({"pattern": "*.tmp"}, r'ignore has "\*.tmp"'),
        ({"pattern": ["*.csv", "in/_temporary/*"]}, 'ignore has "_temporary"'),
        ({"pattern": ".csv"}, "ignore has"),
        ({"suffix": ".part"}, "ignore has"),
        ({"prefix": "skip/a", "ignore": "skip"}, "ignore has"),
        ({"suffix": "*.csv"}, "plain text"),
        ({"pattern": "./*.csv"}, "relative to the folder"),
        ({"pattern": "orders/"}, "relative to the folder"),
        ({"pattern": "**.csv"}, "relative to the folder"),
        ({"pattern": "s3://lake/*.csv"}, "relative to the folder"),
        ({"pattern": "a/*.csv", "recursive": False}, "Remove recursive"),
    ],
)
def test_what_can_never_fire_is_refused(options, advice):
    with pytest.raises(DefinitionError, match=advice):
        FileArrival(**{"url": "/in", **options})


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"url": "/in/day=[0-9]"}, "brackets"),
        ({"url": "s3://lake/%Y/%m"}, "letter for letter"),
        ({"url": "s3://lake/in/orders.csv"}, "looks like a file"),
        ({"pattern": "orders_{date}.csv"}, "letter for letter"),
        ({"pattern": "^orders.+csv$"}, "regular expression"),
        ({"pattern": "*.csv, *.json"}, "give a list"),
        ({"pattern": "*.csv "}, "space"),
        ({"prefix": "/orders"}, "relative"),
    ],
)
def test_what_only_an_odd_name_can_fire_is_warned_of(options, advice):
    with pytest.warns(DefinitionWarning, match=advice) as caught:
        spec = FileArrival(**{"url": "/in", **options})
    assert [doubt.keys for doubt in spec.doubts] == [tuple(options)]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "options",
    [
        {"pattern": ["*", "**/*.csv", "2027/**", "orders_[0-9]?.*"]},
        {"pattern": "*.tmp", "ignore": []},
        {"pattern": "**/*.csv", "suffix": "/a.csv", "recursive": False},
        {"prefix": "_t", "suffix": "tmp"},
        {"marker": "{name}.done"},
        {"marker": ".done"},
        {"url": "sftp://[::1]/in"},
        {"url": "s3://orders.json"},
    ],
)
def test_ordinary_filter_is_taken_without_a_word(options):
    with warnings.catch_warnings(action="error"):
        assert FileArrival(**{"url": "/in", **options}).doubts == []
