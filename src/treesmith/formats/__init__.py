"""Models as files and as other systems' programs."""
