"""The front end for SPL, the pipeline language. Importing it declares every instruction."""

from shardmill.rules.spl.instructions import extractors, fields, messages, pairs

__all__ = ["extractors", "fields", "messages", "pairs"]
