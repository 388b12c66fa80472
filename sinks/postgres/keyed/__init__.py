"""The `postgres` target with a `key`: each key's row is its latest event, in whatever order the batches come."""
