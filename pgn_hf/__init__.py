"""Pointer-generator networks as a Hugging Face Transformers plugin."""
