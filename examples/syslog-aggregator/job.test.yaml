format: 1
cases:
  - name: an error is stored and copied, and a debug message is dropped
    input: |
      <27>1 2026-03-02T10:01:00Z db1 smartd 77 - - disk is failing
      <31>Mar  2 10:01:01 db1 chronyd[78]: polling time.example.com
    dropped: 1
    partial: true
    expect:
      default: [{host: db1, program: smartd, severity: err, message: disk is failing}]
      urgent: [{program: smartd}]
