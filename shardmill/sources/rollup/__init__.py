"""The `rollup` source: the rows of a query for each window of time, over the events of a logstore."""
