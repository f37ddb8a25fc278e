import pytest

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall

BUNDLE = {
    "databricks.yml": """
        bundle: {name: shop}
        include: [resources/*.yml]
        variables: {catalog: {default: main}}
        targets:
          dev:
            resources:
              pipelines:
                etl:
                  configuration: {limit: 10}
                  libraries: [{notebook: {path: extra/book}}]
    """,
    "resources/etl.yml": """
        resources:
          pipelines:
            etl:
              catalog: ${var.catalog}
              target: shop_${bundle.target}
              root_path: ../src
              photon: true
              configuration:
                bundle.sourcePath: /Workspace/${workspace.file_path}/src
              libraries:
                - glob: {include: ../src/tables/**}
              environment:
                dependencies: ["--editable ${workspace.file_path}"]
          jobs:
            nightly:
              tasks:
                - task_key: refresh
                  pipeline_task:
                    pipeline_id: ${resources.pipelines.etl.id}
    """,
    "extra/book.py": "",
    "src/tables/a.sql": "CREATE MATERIALIZED VIEW a AS SELECT 1 AS n",
    "src/tables/deep/b.py": "",
    "src/tables/README.md": "",
}


def call_of(project):
    plan = project.entries[0].plan
    return TaskCall(plan, plan.steps["refresh"], {"ti": None, "dag_run": None})


@pytest.mark.parametrize("ids", [{}, {"pipelines.etl": "abc"}])
def test_own_runner_is_given_the_pipeline_as_the_target_has_it(read, tmp_path, ids):
    project = read(BUNDLE, runners={"pipeline_task": print}, ids=ids)
    pipeline = call_of(project).pipeline
    assert not project.all_findings
    assert (pipeline.key, pipeline.catalog, pipeline.schema) == ("etl", "main", "shop_dev")
    assert pipeline.configuration == {"bundle.sourcePath": f"{tmp_path}/src", "limit": "10"}
    assert pipeline.sources == tuple(
        tmp_path / name for name in ("src/tables/a.sql", "src/tables/deep/b.py", "extra/book.py")
    )
    assert (pipeline.root_path, pipeline.dependencies) == (tmp_path / "src", (f"--editable {tmp_path}",))
    assert pipeline.fields["photon"] is True


def test_own_runner_needs_no_definition_until_it_asks_for_one(read):
    job = {"tasks": [{"task_key": "refresh", "pipeline_task": {"pipeline_id": "abc"}}]}
    project = read({"job.yml": {"resources": {"jobs": {"j": job}}}}, runners={"pipeline_task": print})
    assert not project.all_findings
    with pytest.raises(LakeflowError, match="defines no pipeline for this task"):
        _ = call_of(project).pipeline
