e_drop(e_search("channel == monitor"))
e_json("guest", fmt="full", sep="_")
e_set(
    "hotel", json_select(v("stay"), "hotel.code"),
    "city", json_select(v("stay"), "hotel.city"),
    "nights", json_select(v("stay"), "nights"),
    "room_type", json_select(v("stay"), "rooms[0].type"),
)
e_set("booked", dt_parsetimestamp(v("booked")), "weekday", dt_prop(v("booked"), "weekdayname"))
e_set(
    "guest_contact_email", regex_replace(v("guest_contact_email"), r"^(.{2})[^@]*", replace=r"\1***"),
    "guest_document_number", op_add("******", op_slice(v("guest_document_number"), 6, 9)),
)
e_if(v("request"), e_set("request", regex_replace(v("request"), r"\+\d[\d ]{7,}\d", replace="[phone]")))
e_drop_fields("guest", "stay", "guest_document_kind")
