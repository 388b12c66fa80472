e_split("parcels", output="parcel")
e_json("parcel")
e_drop_fields("parcels", "parcel")
e_set("code", str_upper(v("code")), "packed_on", dt_strftimestamp(v("packed_at"), "%Y-%m-%d"))
e_switch(
    ct_int(v("grams")) > 20000, e_set("class", "freight"),
    ct_int(v("grams")) > 2000, e_set("class", "parcel"),
    default=e_set("class", "letter"),
)
e_set("label", str_format("{}/{}", v("shipment"), v("code")), "packer", sha1_encoding(v("packer")))
