"""Between node objects and a model, and the answers that a user fixed."""
