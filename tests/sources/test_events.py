import json
from base64 import b64encode
from datetime import timedelta
from types import SimpleNamespace

import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.sources.base import BEGINNING
from airflow_lakeflow_triggers.sources.events import EventSource, Message, objects_in
from airflow_lakeflow_triggers.sources.files import FileSource
from airflow_lakeflow_triggers.sources.opening import Opening
from airflow_lakeflow_triggers.sources.stores.local import LocalStore
from tests.watching.world import Folder

S3 = {"Records": [{"s3": {"bucket": {"name": "b"}, "object": {"key": "in/a+b%2B%C3%A9"}}}]}
SUBJECT = "/blobServices/default/containers/b/blobs/in/blobs/a b"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (S3, ["b/in/a b+é"]),
        ({"Type": "Notification", "Message": json.dumps(S3)}, ["b/in/a b+é"]),
        ({"detail": {"bucket": {"name": "b"}, "object": {"key": "in/a"}}}, ["b/in/a"]),
        ({"Event": "s3:TestEvent"}, []),
        ([{"type": "Microsoft.Storage.BlobDeleted", "subject": SUBJECT}], ["b/in/blobs/a b"]),
        (
            {
                "eventType": "Microsoft.Storage.BlobRenamed",
                "subject": SUBJECT,
                "data": {"sourceUrl": "https://a.invalid/b/in/o%20ld"},
            },
            ["b/in/blobs/a b", "b/in/o ld"],
        ),
        ({"eventType": "Microsoft.Storage.DirectoryRenamed", "subject": SUBJECT}, [None]),
    ],
)
def test_message_formats(body, expected):
    text = json.dumps(body)
    assert list(objects_in(text)) == list(objects_in(b64encode(text.encode()).decode())) == expected


def test_file_that_waits_for_its_marker_stays_unsettled_between_listings():
    spec, folder = FileArrival("s3://b/in", marker="_SUCCESS"), Folder()
    files = FileSource(Opening(spec.places[0], [spec], None), folder)
    folder.put("a")
    cursor = {**files.poll({}, BEGINNING).passed, **folder.files}
    folder.put("a", 10)
    for named in (["a"], []):
        found = files.poll(cursor, BEGINNING, only=named)
        assert (found.unsettled, found.withheld["the marker _SUCCESS"].total) == ({"a"}, 1)


def test_trickle_of_messages_from_a_fake_queue_does_not_keep_a_look_from_ending(tmp_path):
    sent = []

    def receive():
        sent.append(Message(str(len(sent)), "", json.dumps(S3)))
        return sent[-1:]

    spec = FileArrival(tmp_path)
    files = FileSource(Opening(spec.places[0], [spec], None), LocalStore(str(tmp_path)))
    source = EventSource(files, SimpleNamespace(receive=receive), "b/in", timedelta(1), lambda: len(sent) / 2)
    source.poll({}, BEGINNING)
    assert len(sent) == 1
