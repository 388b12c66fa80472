"""`backfill --replace`."""
