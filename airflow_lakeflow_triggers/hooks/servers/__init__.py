"""Logging in to SFTP, FTP and SMB servers, with a connection that means what it does to its Airflow provider."""
