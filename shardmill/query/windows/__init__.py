"""Runs a query for each of many windows of time, with one DuckDB query for as many of them as it can."""
