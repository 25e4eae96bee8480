"""A translation pipeline whose model writes what a test says. All else, alignment included, is the real thing."""

import tiny

from pgn_hf.output import Output
from pgn_hf.tasks.translation.pipeline import TranslationPipeline


class Scripted(TranslationPipeline):
    """`script` is a function of a source, or a dict where a list has the first output and then those of retries."""

    def __init__(self, script, **options):
        super().__init__(*tiny.wrapped(), **{"prefix": ""} | options)
        self.script, self.read = script, []
        self.generator.write = self.write

    def write(self, prompts, settings, on_batch=None, inspect=None):
        for prompt in prompts:
            source = prompt.text.removeprefix(settings.prefix)
            self.read.append(source)
            written = self.script(source) if callable(self.script) else self.script.get(source, source)
            if isinstance(written, list):
                written = written[min(self.read.count(source), len(written)) - 1]
            yield [Output(prompt, written)]
