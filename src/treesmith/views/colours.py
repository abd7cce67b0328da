"""The colours of classes and of a regressor's values, the same in pictures and pages."""

import colorsys

INK, MUTED, BORDER, NEUTRAL, WHITE = "#1d2733", "#5f6b7a", "#c9d0d9", "#aab3bf", "#ffffff"

GREYS = (INK, NEUTRAL)  # for the rarer and the commoner of two classes

# Orange and blue come first because nearly every kind of colour blindness tells them apart.
_PALETTE = ("#e8833a", "#2f74d0", "#2a9d78", "#c8497f", "#8460c9", "#c9a416", "#2aa9c9", "#96623c")
_ORANGE, _BLUE, _PALE_BLUE, _DEEP_BLUE = _PALETTE[0], _PALETTE[1], "#5cc2b0", "#33349e"
_GOLDEN_TURN = 0.381966  # successive hues stay as far apart as they can


def class_colour(position: int) -> str:
    if position < len(_PALETTE):
        return _PALETTE[position]
    lightness = (0.36, 0.5, 0.62)[position % 3]
    channels = colorsys.hls_to_rgb(position * _GOLDEN_TURN % 1, lightness, 0.55)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def value_colour(value: float, low: float, high: float) -> str:
    """Darker for larger values; if the range holds both signs, orange below zero and blue above."""
    if low < 0 < high:
        return blend(NEUTRAL, _ORANGE if value < 0 else _BLUE, abs(value) / max(-low, high))
    return blend(_PALE_BLUE, _DEEP_BLUE, place_in_range(value, low, high))


def place_in_range(value: float, low: float, high: float) -> float:
    # Halves, because the difference of two finite floats can overflow.
    return (value / 2 - low / 2) / (high / 2 - low / 2) if low / 2 < high / 2 else 1.0


def blend(start: str, end: str, amount: float) -> str:
    channels = zip(bytes.fromhex(start[1:]), bytes.fromhex(end[1:]), strict=True)
    return "#" + bytes(round(first + (last - first) * amount) for first, last in channels).hex()
