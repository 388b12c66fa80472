format: 1
cases:
  - name: a row goes to both targets
    input: |
      {"__time__": 1772442000, "__revision__": 1, "path": "/", "requests": 20, "errors": 1, "p95_seconds": 0.3}
    partial: true
    expect:
      default: [{path: /, requests: 20}]
      prometheus: [{path: /, errors: 1}]
