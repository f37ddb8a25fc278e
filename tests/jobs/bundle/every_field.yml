bundle: {name: shop}
include: ["none/*.yml"]
workspace: {root_path: ~/shop}
run_as: {user_name: a@example.com}
permissions: [{level: CAN_RUN, group_name: g}]
sync: {paths: [.]}
presets: {name_prefix: "x ", tags: {a: b}}
variables:
  none: {description: Has no value}
  size: {type: complex, default: {num_workers: 1}}
targets:
  dev:
    mode: development
    default: true
    git: {branch: main}
    variables: {size: {num_workers: 2, instance_pool_id: p, aws_attributes: {zone_id: z}, spark_conf: {a: 1}}}
    resources: {jobs: {one: {tasks: [{task_key: a, max_retries: 1}]}}}
resources:
  schemas: {s: {name: sales}}
  jobs:
    one:
      name: One
      tags: {team: "${resources.schemas.s.name}"}
      queue: {enabled: false}
      git_source: {git_url: u}
      parameters: [{name: p, default: "{{job.id}}"}]
      health: {rules: [{metric: RUN_DURATION_SECONDS, op: GREATER_THAN, value: 1}]}
      email_notifications: {on_start: [a@example.com]}
      webhook_notifications: {on_failure: [{id: w}]}
      job_clusters: [{job_cluster_key: c, new_cluster: "${var.size}"}]
      triggers:
        - {file_arrival: {url: /in, events: [created]}, overrides: {job_parameters: {p: q}}}
        - {table_update: {table_names: [/t], condition: ANY_UPDATED}, pause_status: UNPAUSED}
        - {periodic: {interval: 1, unit: DAYS}}
        - {schedule: {repeat_interval: FREQ=DAILY, start: "2027-01-01", timezone_id: UTC}}
        - {sql_change: {conn_id: db, table: t, column: c}}
        - {model: {conn_id: m, securable_name: a.b, condition: MODEL_CREATED}}
      tasks:
        - {task_key: a, job_cluster_key: c, libraries: [{whl: /a.whl}], notebook_task: {notebook_path: a, base_parameters: {k: v}}}
        - {task_key: b, depends_on: [{task_key: a}], condition_task: {op: EQUAL_TO, left: a, right: b}}
        - task_key: c
          depends_on: [{task_key: b, outcome: true}, {task_key: a}]
          for_each_task: {inputs: "[1]", task: {task_key: d, sql_task: {file: {path: a.sql}}}}
        - {task_key: e, run_job_task: {job_id: "${resources.jobs.two.id}"}}
    two:
      trigger:
        tumbling_window: {start: "2027-01-01", size: 1h, depends_on: [{offset: -1h}, {job: other}]}
      description: "${bundle.git.branch}"
      environments: [{environment_key: e, spec: {dependencies: [rich]}}]
      tasks: [{task_key: a, environment_key: e, dbt_task: {commands: [dbt run]}}]
