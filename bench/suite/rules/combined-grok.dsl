e_regex("message", grok("%{COMBINEDAPACHELOG}"))
e_drop_fields("message")
