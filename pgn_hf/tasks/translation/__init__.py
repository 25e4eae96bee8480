"""Translation, sentence by sentence, with all that the source says literally kept. See docs/translation.md."""
