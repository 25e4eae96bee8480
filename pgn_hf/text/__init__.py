"""Words, sentences, names, numbers, languages and offsets. Nothing here knows a model."""
