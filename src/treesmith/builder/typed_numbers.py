"""Numbers as the user types them, which may be as the screen prints them: 7,500 or 1.25M."""

import re

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_EXPONENTS = {"M": "e6", "B": "e9", "T": "e12"}


def typed_number(text: str, subject: str) -> float:
    plain = text.strip()
    if _GROUPED.fullmatch(plain):
        plain = plain.replace(",", "")
    if "," in plain:
        raise ValueError(
            f"{subject} must be a number; got {text!r}. A comma groups thousands, as in 7,500, "
            "and decimals follow a point, as in 7.5."
        )
    try:
        return float(plain[:-1] + _EXPONENTS.get(plain[-1:], plain[-1:]))
    except ValueError:
        raise ValueError(f"{subject} must be a number; got {text!r}.") from None


def typed_answer(text: str, count: int) -> list[float]:
    """A regressor's answer, which has a number for each of its scores."""
    parts = re.split(r",\s+", text.strip()) if count > 1 else [text]
    if len(parts) != count:
        raise ValueError(
            f"The answer has {count} numbers, with a comma and a space between them, as in 900, 7,500; "
            f"got {text!r}."
        )
    return [typed_number(part, "An answer") for part in parts]
