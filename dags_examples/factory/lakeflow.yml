# ADF has run every window that ended by this time.
cutover: 2026-01-01T00:00:00Z

connections:
  adf: azure_data_factory_default  # Its extra names the factory.

locations:
  shoplake: {conn_id: wasb_default}

# One pipeline has moved to Airflow. The others still run in the factory.
pipelines:
  ingest: {dag: ingest_sales}
  "*": adf
