"""Prints the samples of `tap`."""

import msgspec

from shardmill.cli.views.terminal import Terminal
from shardmill.ledger.tap import TapSample


def print_sample(sample: TapSample) -> None:
    terminal = Terminal()
    terminal.line((f"{sample.host} {sample.shard}", "dim"))
    terminal.line(("  read: ", "bold"), sample.record)
    for target, events in sample.targets.items():
        for event in msgspec.json.decode(events, type=list[msgspec.Raw]):
            terminal.line((f"  to {target}: ", "bold green"), bytes(event).decode())
    if sample.failure:
        terminal.line(("  failed: ", "bold red"), sample.failure)
    elif not sample.targets:
        terminal.line(("  dropped", "bold yellow"))
