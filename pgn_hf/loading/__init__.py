"""Names and folders to a model and a tokenizer."""
