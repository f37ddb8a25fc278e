"""A fake Databricks workspace. Requests must survive a trip through the vendor SDK's models, which also write the replies."""

from inspect import signature

from databricks.sdk.service import jobs

MODELS = {
    "tasks": jobs.SubmitTask,
    "environments": jobs.JobEnvironment,
    "git_source": jobs.GitSource,
    "run_as": jobs.JobRunAs,
    "access_control_list": jobs.JobAccessControlRequest,
}


class FakeDatabricks:
    """``refusals`` are the replies to the next requests. Cancelled runs do not end while ``cancels_slowly``."""

    def __init__(self, deployed=None):
        self.deployed = deployed or {}
        self.runs, self.cancelled, self.faults = [], [], []
        self.result_of = lambda request: "SUCCESS"
        self.refusals, self.cancels_slowly = [], False

    def __call__(self, method, path, fields):
        if self.refusals:
            return self.refusals.pop(0)
        match path.removeprefix("/api/2.2/jobs/"):
            case "runs/submit":
                return self.start(jobs.JobsAPI.submit, fields)
            case "run-now":
                return self.start(jobs.JobsAPI.run_now, fields)
            case "runs/get":
                return self.run(int(fields["run_id"])).as_dict()
            case "runs/cancel":
                self.cancelled.append(fields["run_id"])
                return {}
            case "list":
                found = [jobs.BaseJob(job_id=n, settings=each) for n, each in self.deployed.items()]
                return jobs.ListJobsResponse(jobs=found).as_dict()
            case "get":
                return jobs.Job(settings=self.deployed[int(fields["job_id"])]).as_dict()
        self.faults.append(f"unknown path {path}")
        return 404, {}

    def start(self, method, request):
        self.faults += [
            f"unknown field {name}" for name in request.keys() - signature(method).parameters.keys()
        ]
        for name, model in MODELS.items():
            for part in (
                request[name] if isinstance(request.get(name), list) else filter(None, [request.get(name)])
            ):
                if model.from_dict(part).as_dict() != without_blanks(part):
                    self.faults.append(f"the SDK reads {part} as {model.from_dict(part).as_dict()}")
        tokens = [run["idempotency_token"] for run in self.runs]
        if request["idempotency_token"] not in tokens:
            self.runs.append(request)
        return {"run_id": [*tokens, request["idempotency_token"]].index(request["idempotency_token"]) + 1}

    def run(self, run_id):
        is_cancelled = run_id in self.cancelled and not self.cancels_slowly
        result = "CANCELED" if is_cancelled else self.result_of(self.runs[run_id - 1])
        life = jobs.RunLifeCycleState.TERMINATED if result else jobs.RunLifeCycleState.RUNNING
        state = jobs.RunState(life_cycle_state=life, result_state=result and jobs.RunResultState(result))
        return jobs.Run(run_id=run_id, state=state, run_page_url=f"https://workspace.invalid/run/{run_id}")


def without_blanks(value):
    if isinstance(value, dict):
        return {key: without_blanks(each) for key, each in value.items() if each not in ({}, [])}
    return value
