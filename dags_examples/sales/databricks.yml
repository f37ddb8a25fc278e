bundle:
  name: sales

resources:
  pipelines:
    clean_sales:
      name: clean_sales
      catalog: main
      schema: shop
      serverless: true
      libraries:
        - file:
            path: src/pipeline.sql

  jobs:
    nightly_sales:
      schedule:
        quartz_cron_expression: 0 0 2 * * ?
        timezone_id: UTC
      tasks:
        - task_key: clean
          pipeline_task:
            pipeline_id: ${resources.pipelines.clean_sales.id}
        - task_key: summarise
          depends_on:
            - task_key: clean
          notebook_task:
            notebook_path: src/summarise.py

    best_seller:
      trigger:
        table_update:
          table_names: [main.shop.revenue]
      tasks:
        - task_key: announce
          notebook_task:
            notebook_path: src/announce.py
