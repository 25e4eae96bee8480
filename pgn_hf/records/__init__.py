"""Schemas, and records whose values are spans of a text. Nothing here knows a model."""
