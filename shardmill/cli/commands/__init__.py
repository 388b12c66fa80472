"""The subcommands. main.py lists them.

Each command imports what it needs inside its function, so that `--help` and the other commands start quickly.
"""
