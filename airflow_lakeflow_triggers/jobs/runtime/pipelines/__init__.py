"""Runs a Lakeflow pipeline as batch queries on Spark Connect. Start reading at ``update.py``."""
