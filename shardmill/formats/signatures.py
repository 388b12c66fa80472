"""What a file's first bytes say that it is, if it is not lines of text."""

import re

MAGIC_BYTES = 7
ARCHIVES = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",
    b"\xfd7zXZ\x00": "xz",
    **{b"BZh%d1AY" % level: "bzip2" for level in range(1, 10)},
}
PARQUET = b"PAR1\x15"
"""The magic number, and the first byte of what follows it."""
_UNREADABLE = {
    b"PK\x03\x04": "it is a ZIP archive or a workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0\xa1\xb1": "it is a workbook or another Office file; save it as CSV",
    PARQUET: "it is a Parquet file; set 'format: parquet' in the job's source",
    **{magic: f"it is compressed; unpack it with `{tool} -dc`" for magic, tool in ARCHIVES.items()},
}
_INDENTED_JSON = re.compile(rb'\s*(?:\[\s*?\n\s*\{|(?:\[\s*)?\{\r?\n[ \t]+")')


def refuse_other_kinds(head: bytes, *, is_json: bool) -> None:
    """Raise ValueError for a file whose lines would only be read as nonsense, or fail one by one."""
    for magic, cause in _UNREADABLE.items():
        if head.startswith(magic):
            raise ValueError(cause)
    if is_json and _INDENTED_JSON.match(head):
        raise ValueError("it is JSON spread over lines, not one object a line; set 'format: json' in the job's source")
