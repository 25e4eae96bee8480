"""Each verb's `parse(argv)`. These import no large library, so that help and a mistyped flag answer at once."""
