"""`pgn-hf serve`: a pipeline behind the Hugging Face inference protocol. docs/deploying.md describes it."""
