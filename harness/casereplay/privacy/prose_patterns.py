"""The patterns with which Presidio finds addresses and birth dates.

They are for the `regex` package, in verbose mode. `\\K` drops what was matched before it, so a cue is not replaced.
"""

_WORD = r"\p{L}[\p{L}'\u2019-]{0,30}"
_PROPER = rf"(?=\p{{Lu}}){_WORD}"
_STREET = r"(?i:street|st|road|rd|avenue|ave|lane|ln|terrace|crescent|boulevard|blvd|gardens|grove|mews)"
ADDRESSES = {
    "numbered street": rf"\b\d{{1,5}}[A-Za-z]?,?[ ](?:{_WORD}[ ]){{1,3}}{_STREET}\b",
    "named street": rf"\b(?:{_PROPER}[ ]){{1,3}}(?=\p{{Lu}})(?:{_STREET}|Cottage|Care[ ]Home)\b",
    "British postcode": r"\b[A-Z]{1,2}\d[A-Z\d]?[ ]\d[ABD-HJLNP-UW-Z]{2}\b",
}
_DATE = r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?(?:st|nd|rd|th)?[ ]\p{L}+[ ]\d{4}|\p{L}+[ ]\d\d?,?[ ]\d{4})"
BIRTH_DATES = {"date after a cue": rf"(?i)\b(?:born|birth(?:day|date)?|dob)\b[^\d.\n]{{0,20}}?\K\b{_DATE}\b"}
