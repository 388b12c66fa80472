e_regex(
    "message",
    grok(
        r"%{HTTPDERROR_DATE:time} %{UUID:request_id} %{IPV4:remote} %{USER:user} %{WORD:operation} %{NOTSPACE:bucket} "
        r"%{URIPATH:key} %{POSINT:status} %{INT:size}B %{NUMBER:seconds}s %{QUOTEDSTRING:agent}"
    ),
)
e_keep(op_ne(v("operation"), "HEAD"))
e_if(op_eq(v("user"), "-"), e_set("user", "anonymous"))
e_set("agent", str_strip(v("agent"), '"'), "extension", str_lower(op_index(str_rpartition(v("key"), "."), 2)))
e_set("status_class", op_add(op_slice(v("status"), 0, 1), "xx"))
e_set("network", op_if(ip_cidrmatch("10.0.0.0/8", v("remote")), "internal", "external"))
e_drop_fields("message")
