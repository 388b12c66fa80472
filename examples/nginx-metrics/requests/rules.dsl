# nginx's combined format, followed by $request_time.
e_regex("message", r'^(?P<client>\S+) \S+ \S+ \[[^\]]+\] "(?P<method>\S+) (?P<path>[^ ?]+)[^"]*" (?P<status>\d+) (?P<bytes>\d+) .* (?P<seconds>[\d.]+)$')
e_drop_fields("message")
