"""On moto's S3 and SQS: from a file to the user's code, and the requests of twenty DAGs on one folder."""

import json
import sys
import time

from benchmarks.latency import FLOOR, compare, floor
from benchmarks.live import running
from benchmarks.measure import report
from tests import servers
from tests.fakes.relay import Relay

DAGS = """
for name, queue in (("polled", None), ("queued", {queue!r})):
    with LakeflowDag(name, FileArrival(f"s3://lake/{{name}}", conn_id="s3", queue=queue)):
        note_the_time()
for number, folder in enumerate(["alone"] + ["shared"] * 20):
    with LakeflowDag(f"reader_{{number}}", FileArrival(f"s3://lake/{{folder}}", conn_id="s3", pattern=f"{{number}}-*")):
        work()
"""

if __name__ == "__main__":
    with servers.moto() as url, Relay(url) as relay:
        s3, sqs = (servers.aws_client(service, url) for service in ("s3", "sqs"))
        s3.create_bucket(Bucket="lake")
        queue = sqs.create_queue(QueueName="events")["QueueUrl"]
        arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
        events = {"QueueConfigurations": [{"QueueArn": arn, "Events": ["s3:ObjectCreated:*"]}]}
        s3.put_bucket_notification_configuration(Bucket="lake", NotificationConfiguration=events)

        def new_object(name):
            def land():
                s3.put_object(Bucket="lake", Key=f"{name}/{time.time_ns()}", Body=b"x")

            return name, land

        connection = json.dumps(servers.aws_connection(relay.url))
        with running(DAGS.format(queue=queue), FLOOR, python=sys.executable, AIRFLOW_CONN_S3=connection) as (
            airflow,
            _,
        ):
            for dag_id in ("polled", "queued", *(f"reader_{number}" for number in range(21))):
                airflow.watching(dag_id)
            relay.requests.clear()
            contestants = {
                "by events": new_object("queued"),
                "by polling": new_object("polled"),
                "limit: a run started over REST": floor(airflow),
            }
            compare("From an object on S3 to the user's code", contestants, 5)
            listings = {
                label: sum(f"prefix={folder}".encode() in line for line in relay.requests)
                for label, folder in {
                    "one DAG on a folder": "alone",
                    "twenty DAGs on another": "shared",
                }.items()
            }
    report("List requests meanwhile", listings, "requests")
