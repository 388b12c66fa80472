"""The `stdout` target. Workers hand finished batches to the command's own process, which alone prints."""

from sinks.stdout.target import Stdout

__all__ = ["Stdout"]
