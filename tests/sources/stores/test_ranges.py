"""Listing in parallel, with obstore and a fake S3."""

import random
from types import SimpleNamespace

import pytest
from obstore.store import S3Store

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.stores.objects import ObjectStore
from tests.fakes.s3 import FakeS3


@pytest.fixture
def bucket():
    with FakeS3([f"in/day={n // 500:03}/{n:05}" for n in range(12_000)]) as bucket:
        keys = {"access_key_id": "dummy", "secret_access_key": "dummy", "region": "us-east-1"}
        native = S3Store("lake", endpoint=bucket.url, client_options={"allow_http": True}, **keys)
        bucket.store = ObjectStore(
            SimpleNamespace(native=lambda: native, starts_at_a_key=True, login="It"), "in"
        )
        yield bucket


def look(bucket):
    bucket.requests.clear()
    return [f"in/{path}" for path, _ in bucket.store.walk(bool)]


def starts(bucket):
    return sorted({each["start-after"] for each in bucket.requests if "start-after" in each})


def test_second_look_is_in_ranges_and_takes_few_more_requests(bucket):
    assert look(bucket) == bucket.keys
    assert (len(bucket.requests), starts(bucket)) == (12, [])
    assert look(bucket) == bucket.keys
    assert (len(bucket.requests), len(starts(bucket))) == (13, 3)


def test_each_key_is_listed_once_whatever_has_changed(bucket):
    chance = random.Random(1)
    for _ in range(2):
        look(bucket)
    for turn, kept in enumerate((11_000, 9000, 100, 0, 0)):
        dividers = set(starts(bucket))
        beside = {*(f"{key}0" for key in dividers), *(key[:-1] for key in dividers), "in/a", "in/z"}
        burst = {f"in/day={chance.randrange(3):03}/{turn}-{n}" for n in range(5000)}
        bucket.keys = sorted({*chance.sample(bucket.keys, kept), *beside, *burst} - dividers)
        assert look(bucket) == bucket.keys


def test_range_that_fails_fails_the_listing(bucket):
    look(bucket), look(bucket)
    bucket.failing = starts(bucket)[1]
    with pytest.raises(SourceError, match="403"):
        look(bucket)


def test_store_that_lists_out_of_order_is_listed_in_one_piece(bucket):
    bucket.keys.append("in/a")
    for _ in range(2):
        assert look(bucket) == bucket.keys
    assert starts(bucket) == []


def test_key_that_only_a_listing_in_one_piece_shows_is_found(bucket):
    look(bucket)
    bucket.keys.append("in/a")
    assert any("in/a" in look(bucket) for _ in range(20))
    assert look(bucket) == bucket.keys


@pytest.mark.parametrize("name", ["a#b", "é 漢", "100%25", "{x}+[y]~", '"*?|^`\\'])
def test_range_starts_at_exactly_its_key(bucket, name):
    bucket.keys = [f"in/{name}/{n:05}" for n in range(4000)]
    look(bucket)
    assert look(bucket) == bucket.keys
    assert starts(bucket) == [bucket.keys[3799]]
