# Requests, errors and latency for each minute and path: in a logstore for a year, and in Prometheus.
# Start Prometheus with --web.enable-remote-write-receiver.
name: nginx-metrics
source:
  type: rollup
  path: ../requests/stores/requests
  every: 1m
  delay: 30s
  query: |
    * | select path, count(*) as requests, count_if(status >= 500) as errors,
          approx_percentile(seconds, 0.95) as p95_seconds
        group by path
rules: rules.dsl
targets:
  default: {type: logstore, path: stores/minutes, retention: 365d}
  # Prometheus cannot change a sample, so only the logstore gets the corrections for late events.
  prometheus: {type: prometheus, url: 'http://127.0.0.1:9090', prefix: nginx_, revisions: skip}
