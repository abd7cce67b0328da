"""Models for people to read: text, pictures and pages."""
