source: {format: csv}
target: {format: parquet}
files: [substations.csv]
