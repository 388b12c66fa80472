e_regex(
    "message",
    r"^(?P<severity>[IWE])(?P<time>\d{8} [\d:]{8})\.\d+ (?P<pid>\d+) (?P<caller>[\w.]+:\d+)\] "
    r"account (?P<account>\d+): (?P<summary>.*)(?:\n(?P<stack>[\s\S]+))?",
)
e_drop(e_search('summary: "health check"'))
e_dict_map({"I": "INFO", "W": "WARNING", "E": "ERROR"}, "severity", "severity")
e_set("time", dt_totimestamp(dt_strptime(v("time"), "%Y%m%d %H:%M:%S")))
e_if(
    e_has("stack"),
    e_compose(
        e_regex("stack", r"panic: (.+)\ngoroutine (\d+) \[\w+\]:\n(\S+)\(0x.*\n\t(\S+)", ["panic", "goroutine", "function", "location"]),
        e_set("cause", op_if(str_startswith(v("panic"), "runtime error"), "runtime", "program")),
    ),
)
e_drop_fields("message", "pid")
