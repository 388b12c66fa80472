"""The `shardmill` command, made to print the CPU time of the producer's loop, which leaves out start-up and exit."""

import os
import sys
import time
from typing import Any

from producer.loop import Producer
from producer.planning.references import ReferencePolicy
from shardmill.cli.main import main

_run = Producer.run


def _timed_run(*arguments: Any) -> Any:
    began = time.process_time()
    try:
        return _run(*arguments)
    finally:
        print(f"producer CPU seconds: {time.process_time() - began}", file=sys.stderr)


if __name__ == "__main__":
    Producer.run = _timed_run  # type: ignore[method-assign]
    if os.environ.get("WITHOUT_REFERENCES"):
        ReferencePolicy.allows = lambda *_: False  # type: ignore[method-assign]
    main()
