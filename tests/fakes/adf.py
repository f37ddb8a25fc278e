"""A fake Azure Data Factory and its sign-in service, over TLS on loopback, for the real SDK to talk to."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

from tests.fakes.http import serve
from tests.fakes.tls import loopback_certificate

FACTORY = "/subscriptions/s/resourceGroups/g/providers/Microsoft.DataFactory/factories/f/"
SECRET = "dummy-client-secret"


class FakeAdf:
    """``after_start`` holds the replies that replace those to the next requests that start a run."""

    def __init__(self):
        self.url, self.runs, self.after_start, self.refusals = "", [], [], []

    @property
    def started(self):
        return [(run["pipelineName"], run["sent"]) for run in self.runs]

    def __call__(self, method, path, fields):
        if not path.startswith(FACTORY):
            return self.sign_in(path, fields)
        if self.refusals:
            return self.refusals.pop(0)
        match method, path.removeprefix(FACTORY).split("/"):
            case "POST", ["pipelines", name, "createRun"]:
                run = self.start(name, fields)
                return self.after_start.pop(0) if self.after_start else {"runId": run["runId"]}
            case "POST", ["queryPipelineRuns"]:
                [wanted] = fields["filters"]
                runs = [run for run in self.runs if run["pipelineName"] in wanted["values"]]
                page = int(fields.get("continuationToken", 0))
                more = {"continuationToken": str(page + 1)} if runs[page + 1 :] else {}
                return {"value": runs[page : page + 1], **more}
            case "GET", ["pipelineruns", run_id]:
                return self.runs[int(run_id) - 1]
        return 404, {}

    def start(self, name, parameters, **fields):
        parameters = {key: value for key, value in parameters.items() if key != "api-version"}
        now = datetime.now(UTC).isoformat()
        run = {
            "runId": str(len(self.runs) + 1),
            "pipelineName": name,
            "sent": parameters,
            "parameters": {
                key: value if isinstance(value, str) else json.dumps(value)
                for key, value in parameters.items()
            },
            "invokedBy": {"name": "Manual", "invokedByType": "Manual"},
            "runStart": now,
            "lastUpdated": now,
            "status": "Succeeded",
            **fields,
        }
        self.runs.append(run)
        return run

    def sign_in(self, path, fields):
        if path.endswith("openid-configuration"):
            tenant = f"{self.url}/t"
            return {
                "issuer": f"{tenant}/v2.0",
                "authorization_endpoint": f"{tenant}/authorize",
                "token_endpoint": f"{tenant}/token",
            }
        if fields.get("client_secret") != SECRET:
            return 401, {
                "error": "invalid_client",
                "error_description": f"Invalid secret {fields.get('client_secret')}",
            }
        return {"access_token": "dummy-access", "token_type": "Bearer", "expires_in": 3600}

    def connection(self, password=SECRET, **extra):
        names = {"subscriptionId": "s", "tenantId": "t", "resource_group_name": "g", "factory_name": "f"}
        extra = {**names, "authority": self.url, "resource_manager_url": self.url, **extra}
        return json.dumps(
            {"conn_type": "azure_data_factory", "login": "dummy", "password": password, "extra": extra}
        )


@contextmanager
def fake_adf(folder):
    """Yield the fake, and the certificate that its clients must be given as REQUESTS_CA_BUNDLE."""
    fake = FakeAdf()
    tls, certificate = loopback_certificate(folder)
    with serve(fake, tls) as port:
        fake.url = f"https://127.0.0.1:{port}"
        yield fake, str(certificate)
