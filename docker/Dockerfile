# Build from the repository's root: docker build --file docker/Dockerfile .
ARG AIRFLOW_VERSION=3.4.1
FROM apache/airflow:${AIRFLOW_VERSION}-python3.14

ARG EXTRAS=amazon
COPY --chown=airflow pyproject.toml README.md LICENSE /tmp/package/
COPY --chown=airflow airflow_lakeflow_triggers /tmp/package/airflow_lakeflow_triggers
# The base image sets AIRFLOW_VERSION. Naming it keeps pip from replacing Airflow.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" "/tmp/package[${EXTRAS}]"

ENV AIRFLOW__DAG_PROCESSOR__DAG_IMPORTER_CONFIGS='["airflow_lakeflow_triggers.dags.importer.LakeflowImporter"]'
