"""The functions that DuckDB calls in Python, because SQL cannot compute them or only slowly.

The translated SQL calls one as `python_NAME`. It is the function of that name in a module here, or else SPL's.
"""
