# Receives syslog from many hosts, keeps all of it in a logstore, and copies what is urgent to files.
#
#   shardmill run job.yaml
#   logger --server 127.0.0.1 --port 5514 --tcp --priority daemon.err "disk is failing"
#   shardmill query job.yaml default '* | select host, program, count(*) as n group by 1, 2'
name: syslog-aggregator
source:
  type: syslog
  port: 5514
  # For other hosts to reach it, name the address to listen on and the networks that may send:
  # address: 0.0.0.0
  # allow: [10.0.0.0/8]
  origin: true                  # The sender's IP address goes into __source__.
  time: {field: __timestamp__}  # The time of arrival, because devices' clocks and zones differ.
rules: rules.dsl
targets:
  default: {type: logstore, path: stores/syslog}
  urgent: {type: files, path: out/urgent}
