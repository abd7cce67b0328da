"""When two pieces of text are spellings of one word."""

import re
import unicodedata

_TYPOGRAPHY = str.maketrans("‘’“”–—−", "''\"\"---")
_YES_OR_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def word_key(text: str) -> str:
    """The same for spellings that differ in case, spacing, typography or a closing period."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(text.casefold().split()).removesuffix(".")


def name_key(name: str) -> str:
    """The same for `PassengerId`, `passenger_id` and `Passenger ID`."""
    return re.sub(r"[ _]", "", word_key(name))


def yes_or_no(text: str) -> bool | None:
    return _YES_OR_NO.get(word_key(text))
