# bench/workloads.py describes the keys.

init-access: {init: true, data: access}
init-logfmt: {init: true, data: logfmt}
init-jsonl: {init: true, data: app}
init-vhosts: {init: true, data: vhosts}
init-w3c: {init: true, data: w3c}
init-cri: {init: true, data: cri}
init-docker: {init: true, data: docker}
init-apache-error: {init: true, data: apache-error}
init-alb: {init: true, data: alb}
init-elb: {init: true, data: elb}
init-vpc-flow: {init: true, data: vpc-flow}
init-syslog: {init: true, data: syslog}
init-syslog-iso: {init: true, data: syslog-iso}
init-syslog-5424: {init: true, data: syslog-5424}
init-csv: {init: true, data: orders}
init-csv-no-header: {init: true, data: orders-no-header}
init-parquet: {init: true, data: orders-parquet}
init-json-array: {init: true, data: app-array}
init-java: {init: true, data: logback}
init-timed-text: {init: true, data: timed}
init-plain-text: {init: true, data: plain}

example-nginx: {example: nginx, data: nginx}
example-kubernetes: {example: kubernetes, data: cri}
example-java: {example: java, data: logback}
example-syslog: {example: syslog, data: syslog}
example-json-masking: {example: json-masking, data: personal}
example-csv-enrichment: {example: csv-enrichment, data: orders}

json-in-text: {data: app, line_prefix: '%Y-%m-%dT%H:%M:%SZ web1 shop[311]: '}
masking: {data: app}
lazy-pattern: {data: access}
combined-grok: {data: access}
traces: {source: {multiline: {start: '^[IWE]\d{8} '}}}
grok: {}
enrich: {source: {format: csv}, target: {format: parquet}, files: [substations.csv]}
nested: {}
firewall: {}
shipments: {}
cdn: {}
queries: {}
