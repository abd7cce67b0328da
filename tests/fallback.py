"""The one way in which tests make a metric run as Python."""


def uncompiled(values):
    """The same array. A metric that passes its rows through this runs as Python: a formula has no bytes."""
    values.tobytes()
    return values
