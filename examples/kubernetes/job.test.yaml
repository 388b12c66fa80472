format: 1
cases:
  - name: the parts of a line are joined before its JSON is read
    input: |
      2026-03-02T09:00:04.05Z stdout P {"level":"info","msg":"order pla
      2026-03-02T09:00:04.06Z stdout F ced","order":7}
    expect:
      default:
        - {__time__: 1772442004, stream: stdout, level: info, msg: order placed, order: 7}

  - name: a traceback stays whole, although a line of the other stream comes in between
    input: |
      2026-03-02T09:00:03.71Z stderr F Traceback (most recent call last):
      2026-03-02T09:00:03.72Z stdout F 10.42.0.1 "GET /healthz HTTP/1.1" 200 2
      2026-03-02T09:00:03.73Z stderr F KeyError: 'sku'
    dropped: 1
    partial: true
    expect:
      errors:
        - message: "Traceback (most recent call last):\nKeyError: 'sku'"

  - name: debug records are dropped
    input:
      - {namespace: shop, stream: stdout, message: '{"level":"debug","msg":"price list refreshed"}'}
    dropped: 1
