e_regex("message", r'^(?P<client>.*?) - (?P<user>.*?) \[(?P<time>.*?)\] "(?P<method>.*?) (?P<path>.*?) (?P<protocol>.*?)" (?P<status>.*?) (?P<bytes>.*?) "(?P<referer>.*?)" "(?P<agent>.*?)"')
e_drop_fields("message")
