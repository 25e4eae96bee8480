"""A translation pipeline whose model writes what a test says. All else is the real thing."""

from dataclasses import replace

import numpy as np
import tiny

from pgn_hf.alignment.words import Alignment
from pgn_hf.output import Output
from pgn_hf.tasks.translation.pipeline import TranslationPipeline
from pgn_hf.text.words import word_spans


class Scripted(TranslationPipeline):
    """`script` is a function of a source, or a dict where a list has the first output and then those of retries.

    The model attends to the source's words in their order, except when it writes a text that is known `by_heart`.
    """

    def __init__(self, script, by_heart=(), **options):
        super().__init__(*tiny.wrapped(), **{"prefix": ""} | options)
        self.script, self.by_heart, self.read = script, by_heart, []
        self.generator.write, self.generator.align = self.write, self.align

    def write(self, prompts, settings, on_batch=None, inspect=None):
        for prompt in prompts:
            source = prompt.text.removeprefix(settings.prefix)
            self.read.append(source)
            written = self.script(source) if callable(self.script) else self.script.get(source, source)
            if isinstance(written, list):
                written = written[min(self.read.count(source), len(written)) - 1]
            alignment = replace(_in_order(prompt.source, written), coverage=float(written not in self.by_heart))
            yield [Output(prompt, written, alignment=alignment)]

    def align(self, prompts, texts, settings):
        return [_in_order(prompt.source, text) for prompt, text in zip(prompts, texts, strict=True)]


def _in_order(source, output):
    read, written = word_spans(source), word_spans(output)
    attention = np.eye(len(read))[np.linspace(0, len(read) - 1, len(written)).round().astype(int)]
    return Alignment.from_tokens(source, output, read, written, attention)
