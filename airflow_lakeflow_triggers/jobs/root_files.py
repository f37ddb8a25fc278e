"""The files that mark a folder as a project."""

ROOT_FILES = ("databricks.yml", "databricks.yaml", "bundle.yml", "bundle.yaml")
SETTINGS_FILES = ("lakeflow.yml", "lakeflow.yaml")
PROJECT_FILES = (*ROOT_FILES, *SETTINGS_FILES)
