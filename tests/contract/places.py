"""Each thing that can be watched, behind one interface: a spec, a way to change it, and a way to break it."""

import json
from datetime import UTC, datetime
from itertools import count
from uuid import uuid4

import httpx

from airflow_lakeflow_triggers import FileArrival, ModelUpdate, SqlChange, Table, TableUpdate
from airflow_lakeflow_triggers.hooks.storage import delta_location
from tests import servers
from tests.file_servers import PASSWORD, USER
from tests.support import append_rows, write


class Place:
    """``change()`` returns a mark that ``mark()`` finds in the change it causes. ``noise()`` must fire nothing."""

    good = bad = None

    def __init__(self, request):
        self.name, self.numbers = f"t{uuid4().hex[:12]}", count(1)
        self.server = request.getfixturevalue(self.needs)
        self.folder = request.getfixturevalue("tmp_path")
        self.set_up()
        if self.good:
            request.getfixturevalue("connect")(self.good)

    def restart_server(self):
        """Restart the server, if it is one that holds sessions."""


class Files(Place):
    def spec(self, **options):
        return FileArrival(f"{self.url}/in", conn_id="it", **options)

    def change(self):
        self.put(key := f"in/{next(self.numbers)}.csv")
        return f"{self.url}/{key}"

    def noise(self):
        for key in ("in-sibling/a.csv", "input.csv", "in/_temporary/a.csv"):
            self.put(key)

    def mark(self, change):
        return change["path"]


class Local(Files):
    needs = "tmp_path"

    def set_up(self):
        self.url = str(self.folder)

    def put(self, key, data=b"x"):
        write(self.folder / key, data.decode())


class OnFileServer(Local):
    """Files are written straight into the folder that the server serves."""

    user = USER

    def set_up(self):
        self.folder = self.server.files / self.name
        self.folder.mkdir()
        self.url = f"{self.scheme}://127.0.0.1{self.path()}"
        self.good = self.connection()
        self.bad = {**self.good, "password": "wrong-pass-hunter2"}

    def path(self):
        return self.folder

    def extra(self):
        return {}

    def connection(self, **extra):
        place = {"conn_type": self.conn_type, "host": "127.0.0.1", "port": self.server.port}
        return {**place, "login": self.user, "password": PASSWORD, "extra": self.extra() | extra}

    def spec(self, **options):
        return super().spec(settle=0, **options)

    def restart_server(self):
        self.server.restart()


class Sftp(OnFileServer):
    needs, scheme, conn_type = "openssh", "sftp", "sftp"

    def extra(self):
        return {"host_key": self.server.host_key, "look_for_keys": False}


class Ftp(OnFileServer):
    needs, scheme, conn_type, user = "vsftpd", "ftp", "ftp", "anonymous"


class Ftps(Ftp):
    needs, scheme = "vsftpd_tls", "ftps"

    def extra(self):
        return {"verify": str(self.server.certificate)}


class Smb(OnFileServer):
    needs, scheme, conn_type = "samba", "smb", "samba"

    def path(self):
        return f"/drop/{self.name}"


class S3(Files):
    needs = "minio"

    def set_up(self):
        self.url, self.client = f"s3://{self.name}", servers.aws_client("s3", self.server)
        self.good, self.bad = (
            servers.aws_connection(self.server),
            servers.aws_connection(self.server, "wrong-hunter2"),
        )
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, data=b"x"):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def make_public(self):
        anyone = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": "s3:*",
            "Resource": f"arn:aws:s3:::{self.name}*",
        }
        policy = {"Version": "2012-10-17", "Statement": [anyone]}
        self.client.put_bucket_policy(Bucket=self.name, Policy=json.dumps(policy))


class Moto(S3):
    """Unlike MinIO, it takes every key that S3 does. It checks no credentials."""

    needs = "moto"

    def set_up(self):
        super().set_up()
        self.bad = None


class S3Events(Moto):
    def set_up(self):
        super().set_up()
        self.sqs = servers.aws_client("sqs", self.server)
        self.queue = self.sqs.create_queue(QueueName=self.name)["QueueUrl"]
        arn = self.sqs.get_queue_attributes(QueueUrl=self.queue, AttributeNames=["QueueArn"])["Attributes"][
            "QueueArn"
        ]
        events = {
            "QueueConfigurations": [{"QueueArn": arn, "Events": ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"]}]
        }
        self.client.put_bucket_notification_configuration(Bucket=self.name, NotificationConfiguration=events)

    def spec(self, **options):
        return super().spec(queue=self.queue, **options)

    def messages(self):
        counts = self.sqs.get_queue_attributes(QueueUrl=self.queue, AttributeNames=["All"])["Attributes"]
        return int(counts["ApproximateNumberOfMessages"]) + int(
            counts["ApproximateNumberOfMessagesNotVisible"]
        )


class Azure(Files):
    needs = "azurite"

    def set_up(self):
        from azure.storage.blob import BlobServiceClient

        self.url = f"abfss://{self.name}@shoplake.dfs.core.windows.net"
        self.client = BlobServiceClient.from_connection_string(self.server).create_container(self.name)
        self.good = {"conn_type": "wasb", "extra": {"connection_string": self.server}}
        self.bad = {
            "conn_type": "wasb",
            "extra": {"connection_string": self.server.replace(servers.AZURE_KEY, "aHVudGVyMg==")},
        }

    def put(self, key, data=b"x", **options):
        self.client.upload_blob(key, data, overwrite=True, **options)

    def delete(self, key):
        self.client.delete_blob(key)


class AzureEvents(Azure):
    """Azurite has no Event Grid, so this writes the events, as Event Grid's documentation shows them."""

    def set_up(self):
        from azure.storage.queue import QueueClient, TextBase64EncodePolicy

        super().set_up()
        self.queue = QueueClient.from_connection_string(
            self.server, self.name, message_encode_policy=TextBase64EncodePolicy()
        )
        self.queue.create_queue()

    def spec(self, **options):
        return super().spec(queue=self.queue.url, **options)

    def put(self, key, data=b"x"):
        super().put(key, data)
        subject = f"/blobServices/default/containers/{self.name}/blobs/{key}"
        self.queue.send_message(
            json.dumps({"eventType": "Microsoft.Storage.BlobCreated", "subject": subject, "data": {}})
        )

    def messages(self):
        return self.queue.get_queue_properties().approximate_message_count


class Gcs(Files):
    needs = "gcs"

    def set_up(self):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import storage

        self.url = f"gs://{self.name}"
        self.bucket = storage.Client(
            "p", AnonymousCredentials(), client_options={"api_endpoint": self.server}
        ).create_bucket(self.name)
        self.good = {
            "conn_type": "google_cloud_platform",
            "extra": {"is_anonymous": True, "endpoint_url": self.server},
        }

    def put(self, key, data=b"x"):
        self.bucket.blob(key).upload_from_string(data)

    def delete(self, key):
        self.bucket.blob(key).delete()


class Delta:
    def spec(self, **options):
        return TableUpdate(f"{self.url}/table", conn_id="it", **options)

    def open(self):
        from deltalake import DeltaTable

        url, options = delta_location(f"{self.url}/table", "it")
        return DeltaTable(url, storage_options=options)

    def change(self):
        url, options = delta_location(f"{self.url}/table", "it")
        append_rows(url, storage_options=options)
        return self.open().version()

    def noise(self):
        self.open().optimize.compact()

    def mark(self, change):
        return change["version"]


class LocalDelta(Delta, Local):
    pass


class S3Delta(Delta, S3):
    pass


class AzureDelta(Delta, Azure):
    pass


class Iceberg(Place):
    needs = "postgres"

    def set_up(self):
        import pyarrow
        from pyiceberg.catalog import load_catalog

        properties = {"type": "sql", "uri": self.server.url, "warehouse": f"file://{self.folder}"}
        self.good = {"conn_type": "generic", "extra": properties}
        self.bad = {
            "conn_type": "generic",
            "extra": {**properties, "uri": self.server.url.replace("postgres@", "nobody:hunter2@")},
        }
        self.catalog, self.rows = load_catalog("lake", **properties), pyarrow.table({"id": [1]})
        self.catalog.create_namespace(self.name)
        self.table = self.catalog.create_table(f"{self.name}.t", self.rows.schema)

    def spec(self, **options):
        return TableUpdate(Table(name=f"{self.name}.t", catalog="lake"), conn_id="it", **options)

    def change(self):
        self.table.append(self.rows)
        return self.table.current_snapshot().snapshot_id

    def noise(self):
        """Commit what a compaction does. pyiceberg cannot compact."""
        from pyiceberg.table.snapshots import Operation, Summary
        from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate

        last = self.table.current_snapshot()
        fields = {
            "snapshot_id": last.snapshot_id // 2,
            "parent_snapshot_id": last.snapshot_id,
            "sequence_number": last.sequence_number + 1,
        }
        new = last.model_copy(
            update={**fields, "summary": Summary(Operation.REPLACE, **{"added-data-files": "1"})}
        )
        updates = (
            AddSnapshotUpdate(snapshot=new),
            SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=new.snapshot_id),
        )
        self.catalog.commit_table(self.table, (), updates)
        self.table.refresh()

    mark = Delta.mark


class Sql(Place):
    needs = "postgres"

    def set_up(self):
        self.good = {
            "conn_type": "postgres",
            "host": "127.0.0.1",
            "port": self.server.port,
            "login": "postgres",
        }
        self.bad = {**self.good, "login": "nobody", "password": "hunter2"}
        self.run = self.server.rows
        self.run(f"CREATE TABLE {self.name} (at timestamptz, other int)")

    def spec(self, **options):
        return SqlChange("it", table=self.name, column="at", **options)

    def change(self):
        self.run(f"INSERT INTO {self.name} (at) VALUES (%s)", now := datetime.now(UTC))
        return now

    def noise(self):
        self.run(f"UPDATE {self.name} SET other = 1")

    def mark(self, change):
        return datetime.fromisoformat(change["value"])


class MySql(Sql):
    needs = "mysql"

    def set_up(self):
        self.good = {
            "conn_type": "mysql",
            "host": "127.0.0.1",
            "port": self.server.port,
            "login": "root",
            "schema": "airflow",
            "extra": {"client": "mysql-connector-python"},
        }
        self.bad = {**self.good, "password": "hunter2"}
        self.run = self.server.rows
        self.run(f"CREATE TABLE {self.name} (at datetime(6), other int)")

    def mark(self, change):
        return super().mark(change).replace(tzinfo=UTC)


class Model(Place):
    needs = "mlflow"

    def set_up(self):
        self.name += " o'model"
        self.good = {"conn_type": "http", "host": self.server}
        self.post("registered-models/create")

    def post(self, endpoint, **fields):
        reply = httpx.post(
            f"{self.server}/api/2.0/mlflow/{endpoint}", json={"name": self.name, **fields}, timeout=60
        )
        return reply.raise_for_status().json()

    def spec(self, **options):
        return ModelUpdate(self.name, conn_id="it", **options)

    def change(self):
        return int(self.post("model-versions/create", source="s3://models/a")["model_version"]["version"])

    def noise(self):
        self.post("registered-models/set-tag", key="a", value="b")

    mark = Delta.mark
