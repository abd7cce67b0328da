"""Build a tree interactively: in a browser, or in a notebook. Both speak the same JSON to one editor."""
