# Health checks are most of what a quiet pod logs.
e_drop(e_search('message: "GET /healthz"'))

# The members of a JSON line become fields, and keep their types.
e_if(str_startswith(v("message"), "{"), e_merge_json("message", drop_parsed=True))
e_drop(e_search("level == debug"))

e_if(e_search("stream == stderr"), e_output("errors"))
