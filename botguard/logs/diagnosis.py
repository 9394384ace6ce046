"""Why a file gave no request."""

import re

from botguard.logs.parser import MAX_LINE_BYTES
from botguard.model.text import printable

_CAUSES = {
    r"\d{4}/\d\d/\d\d [\d:]{8} \[[a-z]+\]|^\[\w{3} \w{3} [ \d]\d [\d:.]+ \d{4}\] \[": (
        "this is an error log, not an access log"
    ),
    "^(?:\udcff\udcfe|\udcfe\udcff)|^(?:[^\0]\0){8}": (
        "this is UTF-16 text. Convert it with: iconv -f UTF-16 -t UTF-8"
    ),
    "^PK\3\4|^.{250,260}ustar": "this is a zip or tar archive. Unpack it first",
    "[\0-\10]": "this is not a text file, nor one compressed once with gzip, bzip2, xz or zstd",
    "\r": "its lines end in CR alone. Convert it with: tr '\\r' '\\n'",
    r"^\[\s*(?:\{|$)": "this is one JSON array. Put each object on a line with: jq -c '.[]'",
}


def why_unparsed(first_line: str) -> str:
    for sign, cause in _CAUSES.items():
        if re.search(sign, first_line, re.DOTALL):
            return cause
    return (
        f"no line fits the log format. The first is:\n  {printable(first_line, 300)}\n"
        "Give the log_format from nginx's configuration with --format, in single quotes."
        f" Lines over {MAX_LINE_BYTES // 1024} KiB are skipped."
    )
