"""Translation, summarization and extraction, each built on the parts of the `pointer-generator` pipeline."""
