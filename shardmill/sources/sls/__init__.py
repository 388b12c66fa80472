"""The `sls` source. Each shard of the Logstore is a shard, and its cursors are the positions.

A cursor counts log groups, so the logs of one group share a position and are never parted.
"""
