"""What an AWS connection and a bucket's kind may ask for, on MinIO."""

import json

import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.storage import delta_location, open_store
from tests import servers
from tests.contract import places
from tests.fakes.relay import Relay
from tests.fakes.s3 import FakeS3
from tests.file_servers import make_certificate
from tests.watching.world import World

pytestmark = pytest.mark.servers


@pytest.fixture
def place(request):
    place = places.S3Delta(request)
    place.change()
    return place


def with_extra(endpoint, **extra):
    fields = servers.aws_connection(endpoint)
    return {**fields, "extra": fields["extra"] | extra}


def is_watched(place):
    return bool(World(place.spec()).wait(1))


def test_right_to_list_is_enough_beside_folder_markers_and_empty_files(place, connect):
    may_list = {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [f"arn:aws:s3:::{place.name}"]}
    keys = servers.aws_client("sts", place.server).assume_role(
        RoleArn="arn:aws:iam::000000000000:role/lister",
        RoleSessionName="test",
        Policy=json.dumps({"Version": "2012-10-17", "Statement": [may_list]}),
    )["Credentials"]
    login = {"login": keys["AccessKeyId"], "password": keys["SecretAccessKey"]}
    connect(with_extra(place.server, aws_session_token=keys["SessionToken"]) | login)
    for key in ("in/folder/", "in/flag"):
        place.put(key, b"")
    world = World(FileArrival(f"{place.url}/in", conn_id="it"))
    assert [change["path"] for run in world.wait(10) for change in run] == [f"{place.url}/in/flag"]
    assert world.health["error"] is None


def test_requester_pays_is_sent_with_every_request(place, connect):
    sent = []
    with Relay(place.server, lambda data: sent.append(data.lower()) or data) as relay:
        connect(with_extra(relay.url, service_config={"s3": {"requester_pays": True}}))
        assert is_watched(place)
        assert place.open().version() == 0
    assert sent
    assert all(b"x-amz-request-payer: requester" in data for data in sent)


def test_verify_is_followed_or_refused_by_name(place, connect, monkeypatch):
    certificate = make_certificate(place.folder)
    with Relay(place.server, certificate=certificate) as relay:
        connect(with_extra(relay.url, verify=False))
        assert is_watched(place)
        assert place.open().version() == 0
        connect(with_extra(relay.url, verify=str(certificate[0])))
        assert is_watched(place)
        with pytest.raises(SourceError, match=r'"it" has .* "verify".* SSL_CERT_FILE'):
            place.open()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        assert place.open().version() == 0


def test_machines_certificate_authority_is_trusted_without_giving_up_obstore(place, connect, monkeypatch):
    certificate = make_certificate(place.folder)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate[0]))
    with Relay(place.server, certificate=certificate) as relay:
        connect(with_extra(relay.url))
        assert is_watched(place)
        assert open_store(place.url, "it")._native


def test_proxy_is_used(place, connect, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    with Relay(place.server) as proxy:
        connect(with_extra("http://127.0.0.1:1", config_kwargs={"proxies": {"http": proxy.url}}))
        assert is_watched(place)
        assert place.open().version() == 0


def test_unsigned_requests_carry_no_identity(place, connect):
    place.make_public()
    extra = with_extra(place.server, config_kwargs={"signature_version": "unsigned"})["extra"]
    connect({"conn_type": "aws", "extra": extra})
    assert is_watched(place)
    assert place.open().version() == 0


@pytest.mark.parametrize(
    ("setting", "endpoint"),
    [
        ("use_fips_endpoint", "https://lake.s3-fips.us-east-2.amazonaws.com"),
        ("use_dualstack_endpoint", "https://s3.dualstack.us-east-2.amazonaws.com"),
    ],
)
def test_special_endpoint_is_kept_to(connect, setting, endpoint):
    """Nothing is sent: this shows only which client and which endpoint would be used."""
    connect(with_extra(None, region_name="us-east-2", config_kwargs={setting: True}))
    assert open_store("s3://lake/in", "it")._native is None
    assert delta_location("s3://lake/table", "it")[1]["aws_endpoint"] == endpoint


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"password": None}, "half of an access key"),
        (with_extra("http://127.0.0.1:1", config_kwargs={"client_cert": "/a.pem"}), '"client_cert"'),
        (with_extra("http://127.0.0.1:1", config_kwargs={"signature_version": "s3"}), '"signature_version"'),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(connect, fields, problem):
    connect(servers.aws_connection("http://127.0.0.1:1") | fields)
    with pytest.raises(SourceError, match=f'the connection "it" .*{problem}'):
        delta_location("s3://lake/table", "it")


def test_directory_bucket_is_listed_with_a_session_and_never_from_a_key(connect):
    with FakeS3(["in/b", "in/a"]) as bucket:
        connect(servers.aws_connection(bucket.url))
        store = open_store("s3://lake--use1-az4--x-s3/in", "it")
        assert list(dict(store.walk(bool))) == ["b", "a"]
        assert bucket.requests[-1]["x-amz-s3session-token"] == "the-session"
        assert store.list_from("a") is None
    with pytest.raises(SourceError, match="is a directory bucket"):
        delta_location("s3://lake--use1-az4--x-s3/table", "it")


@pytest.mark.parametrize("extra", [{}, {"verify": False}], ids=["obstore", "sdk"])
def test_large_bucket_is_listed_in_ranges_with_the_same_result(place, connect, monkeypatch, extra):
    from airflow_lakeflow_triggers.sources.stores import ranges

    monkeypatch.setattr(ranges, "RANGE_KEYS", 3)
    files = ["a-b", "a/1", "a/2", "a0", "b +c", "b/é", "b/漢", "c%2F", "c/d/e", "z"]
    for name in files:
        place.put(f"in/{name}")
    place.put("in/b/", b"")
    connect(with_extra(place.server, **extra))
    store = open_store(f"{place.url}/in", "it")
    first, second = (sorted(store.walk(bool)) for _ in range(2))
    assert (store._sdk_lister if extra else store._native_lister)._dividers
    assert store._sdk_lister._is_in_order
    assert store._native_lister._is_in_order
    assert [each for each in first if each[0] != "b"] == [each for each in second if each[0] != "b"]
    assert [path for path, _ in second if path != "b"] == files
