"""Parquet as a format of the sources `files` and `s3`."""
