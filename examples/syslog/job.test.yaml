format: 1
cases:
  - name: a failed login names its user and where it came from
    input: "<38>Mar  2 10:00:04 web1 sshd[812]: Failed password for invalid user admin from 203.0.113.9 port 50122 ssh2"
    expect:
      logins:
        - __time__: 1772442004
          host: web1
          program: sshd
          pid: 812
          facility: auth
          severity: info
          message: Failed password for invalid user admin from 203.0.113.9 port 50122 ssh2
          result: failed
          method: password
          user: admin
          client: 203.0.113.9
          internal: false

  - name: errors are urgent, and debug messages are dropped
    input: |
      <3>Mar  2 10:01:00 db1 kernel: sda: write error
      <31>Mar  2 10:01:01 db1 chronyd[77]: polling time.example.com
      <78>Mar  2 10:01:02 db1 CRON[901]: (root) CMD (backup)
    dropped: 1
    partial: true
    expect:
      urgent: [{program: kernel, pid: null, severity: err}]
      default: [{program: CRON}]

  - name: a December message that is read in January belongs to the year before
    clock: 2027-01-01T00:10:00Z
    input: "<78>Dec 31 23:59:00 db1 CRON[902]: (root) CMD (backup)"
    partial: true
    expect:
      default: [{__time__: 1798757940}]
