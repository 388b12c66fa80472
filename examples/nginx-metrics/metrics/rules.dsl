e_coutput("prometheus")
