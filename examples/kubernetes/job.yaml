# The container logs of a Kubernetes node, with what the containers wrote to stderr set apart.
# On a node, set `path` to /var/log/pods/*/*/*.log and run it with --follow.
name: node-logs
source:
  type: files
  path: pods/*/*/*.log*
  format: container
  # An indented line, or the last line of a Python traceback, belongs to the record before it.
  multiline: {start: '^(?!\s|\w+(Error|Exception): )'}
rules: rules.dsl
targets:
  default: {type: files, path: out/logs}
  errors: {type: files, path: out/errors}
