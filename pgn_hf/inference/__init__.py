"""Text in, text out: settings, and the `pointer-generator` pipeline."""
