"""The `postgres_changes` source: copies PostgreSQL tables, and then follows their changes by logical replication."""
