"""Trigger specs: the one form that Python, job YAML and ADF JSON all parse into."""
