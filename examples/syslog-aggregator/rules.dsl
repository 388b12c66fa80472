e_drop(v("severity") == "debug")

# Some devices do not give their name.
e_set("host", v("__source__"), mode="fill")
e_drop_fields("priority", "__timestamp__", "__tag__:__path__")

e_if(e_match("severity", "emerg|alert|crit|err"), e_coutput("urgent"))
