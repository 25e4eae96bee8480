"""Documents as units of text, and back: one module a format."""
