# Keeps every request for a week. `python make_log.py` writes ten minutes of traffic to try it on.
name: nginx-requests
source:
  type: files
  path: access.log
  time: {pattern: '\[([^\]]+)\]', format: '%d/%b/%Y:%H:%M:%S %z'}
rules: rules.dsl
on_miss: fail
targets:
  default: {type: logstore, path: stores/requests, retention: 7d}
