"""The `Generator`: prompts in, outputs out. A batch goes one way: tokenize, search, decode, repair, align, report."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from transformers import PreTrainedModel

from ..alignment.aligner import align_outputs, align_texts
from ..alignment.heads import alignment_heads
from ..alignment.pointing import Pointer
from ..alignment.restoration import restore_outputs
from ..alignment.sight import is_mostly_unknown
from ..alignment.trace import trace
from ..alignment.words import Alignment
from ..constraints.processor import ConstraintProcessor
from ..constraints.protocol import Constraint
from ..engine import turns
from ..engine.batches import in_batches
from ..engine.closing import EndWhenClosed, Listening, around_result
from ..engine.engine import Engine, stock_search
from ..engine.families import FAMILIES
from ..engine.replies import ReplyJob, can_schedule, write_replies
from ..engine.scheduler import Scheduler
from ..engine.scores import token_log_probabilities
from ..engine.stock_replies import Prefill, stock_replies
from ..loading.chat import THINKING
from ..loading.languages import any_target_language, languages
from ..loading.reading import prompt_length, read_prompts
from ..modeling.oov_maps import read_map
from ..modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from ..notes import Note, Tally, note
from ..output import Output
from ..text.edits import Edit
from ..text.prompt import Prompt
from .settings import Settings, resolve

OnBatch = Callable[[int], object] | None
"""Gets the number of inputs that each batch has finished."""
Inspect = Callable[[list[Output]], object] | None
"""Gets each batch's outputs while they still have the encoder's states, which make aligning and scoring cheap."""
Constraints = list[list[Constraint[Any]]]
"""For each prompt."""
Item = TypeVar("Item")

_WINDOW, _WINDOW_CHARACTERS = 512, 2**16
_BATCHES_A_WINDOW = 16
_LONGEST_NAME = 4
"""In words. An untrained head can copy so many unknown ones without understanding them."""
_ENDS = ("logits_processor", "stopping_criteria")
_OWN_STOPS = ("stop_strings", "stopping_criteria", "max_time")
_BROKEN = "\N{REPLACEMENT CHARACTER}"
_NO_TOKEN_LEFT = "Check that the settings don't ban every token, and that half precision gives no NaN."


class Generator:
    """The only caller of the engine. Tasks, `explain`, `evaluate` and the server all have a model write through it."""

    def __init__(self, model: PreTrainedModel, tokenizer: PointerGeneratorTokenizer, device: torch.device) -> None:
        self.model, self.tokenizer, self.device = model, tokenizer, device
        self.is_chat = not model.config.is_encoder_decoder
        """Whether the model is decoder-only, and so reads a prompt as a user's turn."""
        self._engine = Engine()

    def settings(self, layers: Sequence[Mapping[str, Any]], task_arguments: Collection[str] = ()) -> Settings:
        """A later layer of arguments wins."""
        return resolve(self.model, self.tokenizer, layers, task_arguments)

    def tally(self, settings: Settings) -> Tally:
        return Tally(max_source_length=settings.max_source_length, max_oovs=self.tokenizer.max_oovs)

    def length(self, text: str | Prompt, special: bool = True) -> int:
        """In tokens, with or without those that the tokenizer or its chat template adds."""
        turns.pause()  # Tasks ask this all the while that they cut a long text up.
        return prompt_length(self.tokenizer, Prompt(text) if isinstance(text, str) else text, special)

    def unreadable(self, text: str, name: str = "source", least_words: int = 0) -> list[Note]:
        """A note if most of the text is unknown to the model, and no training has taught it to copy such text."""
        if self.is_chat or self.model.config.max_target_length is not None:
            return []
        # Asking about the head reads its weights from the device, and most texts need no answer.
        if not (is_mostly_unknown(self.tokenizer, text, least_words) and self.model.head_is_untrained):
            return []
        fix = "Use a model that knows its language, or train this one on such texts."
        return [note("unreadable", f"The model can't read the {name}: its vocabulary lacks most of it. {fix}")]

    def windows(
        self, items: Iterable[Item], settings: Settings, characters: Callable[[Any], int] = len
    ) -> Iterator[list[Item]]:
        """Read ahead enough to sort a few batches by length, and no more, so that results keep coming."""
        most = settings.batch_size * _BATCHES_A_WINDOW if settings.batch_size else _WINDOW
        budget = _WINDOW_CHARACTERS * (1 if self.device.type == "cpu" else _BATCHES_A_WINDOW)
        window, size = list[Item](), 0
        for item in turns.paced(items):
            window.append(item)
            size += characters(item)
            if len(window) == most or (size >= budget and len(window) % (settings.batch_size or 1) == 0):
                yield window
                window, size = [], 0
        if window:
            yield window

    def read(self, prompts: Sequence[Prompt], settings: Settings) -> list[Output]:
        """For each prompt, an output with nothing written yet."""
        with languages(self.tokenizer, settings.src_lang, None):
            return read_prompts(self.tokenizer, prompts, settings.max_source_length)

    def write(
        self, prompts: Iterable[Prompt], settings: Settings, on_batch: OnBatch = None, inspect: Inspect = None
    ) -> Iterator[list[Output]]:
        """Each prompt's outputs, in order. Prompts of a like length share a batch."""
        for window in self.windows(prompts, settings, lambda prompt: len(prompt.text)):
            filled = [prompt for prompt in window if prompt.source.strip()]
            if on_batch:
                on_batch(len(window) - len(filled))
            written = iter(self._write_window(self.read(filled, settings), settings, on_batch, inspect))
            for prompt in turns.paced(window):
                yield next(written) if prompt.source.strip() else self._unwritten(prompt, settings)

    def align(self, prompts: Sequence[Prompt], texts: Sequence[str], settings: Settings) -> list[Alignment]:
        """Align texts from anywhere with the prompts' sources."""
        reads = self.read(prompts, settings)
        if scheduler := self._scheduler(settings, len(reads)):
            reads = [replace(each, prefill=(scheduler, None)) for each in reads]
        return align_texts(self.model, self.tokenizer, reads, texts)

    def align_outputs(self, outputs: Sequence[Output]) -> list[Alignment]:
        """Align the model's own outputs, as their texts are now."""
        return align_outputs(self.model, self.tokenizer, outputs)

    def pointer(self, output: Output) -> Pointer:
        """Where the model was reading as it chose each token of an output."""
        return Pointer(self.model, self.tokenizer, output)

    @torch.no_grad()
    def annotate(self, outputs: Sequence[Output], settings: Settings) -> None:
        """Strip their texts, and give them the trace and the alignment that the settings ask for."""
        for output in turns.paced(outputs):
            output.rewrite(output.text.strip())
            if settings.trace:
                output.trace = trace(self.model, self.tokenizer, output, settings.generation)
        if settings.align:
            for output, alignment in zip(outputs, self.align_outputs(outputs), strict=True):
                output.alignment = alignment

    def log_probabilities(
        self, outputs: Sequence[Output], instead: str | None = None, ends: Sequence[int] = ()
    ) -> list[float]:
        """Of each output, whatever constraint it was written under, or of a text in its place. Call it in `inspect`.

        A chat model may write any of the tokens `ends` for the last one.
        """
        targets = [output.ids for output in outputs]
        if instead is not None:
            with any_target_language(self.tokenizer):
                ids = self.tokenizer(text_target=instead, verbose=False)["input_ids"]
            targets = [[output.ids[0], *ids] for output in outputs]
        return list(map(sum, token_log_probabilities(self.model, outputs, targets, ends)))

    def token_log_probabilities(self, outputs: Sequence[Output]) -> list[list[float]]:
        """The same for each token that was written."""
        if all(output.log_probs for output in outputs):
            return [output.log_probs for output in outputs]
        return token_log_probabilities(self.model, outputs, [output.ids for output in outputs])

    def constraints(self, prompt: Prompt, settings: Settings, oov_map: str = "[]") -> list[Constraint[Any]]:
        return [rule(self.tokenizer, prompt.evidence, read_map(oov_map)) for rule in settings.rules]

    def _write_window(
        self, prompts: list[Output], settings: Settings, on_batch: OnBatch, inspect: Inspect
    ) -> list[list[Output]]:
        def finished(batch: list[Output], constraints: Constraints) -> list[Output]:
            self._finish(batch, constraints, settings)
            if inspect and batch:
                inspect(batch)
            return [replace(output, encoder_states=None, prefill=None) for output in batch]

        def run(rows: list[int]) -> list[Output]:
            constraints = [self.constraints(prompts[row].prompt, settings, prompts[row].oov_map) for row in rows]
            search = self._stock_replies if self.is_chat else self._search
            return finished(list(search([prompts[row] for row in rows], constraints, settings)), constraints)

        if prompts and (scheduler := self._scheduler(settings, len(prompts))):
            replies = self._replies(scheduler, prompts, settings)
            batches: Any = ((rows, finished(batch, constraints)) for rows, batch, constraints in replies)
        else:
            lengths, sizes = [len(prompt.source_ids) for prompt in prompts], self.model.sizes
            limits = self.device, settings.batch_size, sizes.layers * sizes.state_width
            batches = in_batches(run, lengths, settings.generation, *limits, self.is_chat and sizes.target_positions)
        outputs: list[list[Output]] = [[] for _ in prompts]
        with torch.no_grad(), closing(batches):
            for rows, written in batches:
                for number, output in enumerate(written):
                    outputs[rows[number // settings.sequences]].append(output)
                if on_batch:
                    on_batch(len(rows))
        return outputs

    def _finish(self, outputs: list[Output], constraints: Constraints, settings: Settings) -> None:
        """Each prompt's outputs stand in a run."""
        for output in turns.paced(outputs):
            output.notes += self._losses(output, settings)
        read = outputs[:: settings.sequences]
        turns.count(
            characters=sum(len(each.source) for each in read),
            prompt_tokens=sum(len(each.source_ids) for each in read),
            completion_tokens=sum(len(each.ids) - 1 for each in outputs),
        )
        # The constraints have the last word, so no repair can break what they promise.
        restore_outputs(self.model, self.tokenizer, outputs, settings.language, settings.restore)
        self.check(outputs, constraints, settings)

    def check(
        self, outputs: list[Output], constraints: Constraints, settings: Settings, are_drafts: bool = False
    ) -> None:
        """Let the constraints finish each text and report on it. Drafts were written, and annotated, without them."""
        texts = [output.text for output in outputs]
        held = [(output, each) for at, output in enumerate(outputs) for each in constraints[at // settings.sequences]]
        for output, constraint in held:
            text, notes = constraint.finish(output.text)
            # If the model chose to stop there, an unfinished value is an invented one.
            if not (are_drafts and notes) or output.has_note("output_cut"):
                output.rewrite(text)
                output.notes += notes
        changed = [output for output, text in zip(outputs, texts, strict=True) if output.text != text or not are_drafts]
        if changed:
            self.annotate(changed, settings)
        for output, constraint in held:
            notes, fields = constraint.report(output.text)
            output.notes += notes
            output.report |= fields

    def _processor(self, constraints: Constraints, settings: Settings) -> ConstraintProcessor | None:
        ngram_size = settings.generation["no_repeat_ngram_size"]
        return ConstraintProcessor(self.tokenizer, constraints, ngram_size) if settings.rules else None

    def _search(self, prompts: list[Output], constraints: Constraints, settings: Settings) -> Iterator[Output]:
        model, rows = self.model, {"input_ids": [prompt.source_ids for prompt in prompts]}
        batch = self.tokenizer.pad(rows, padding_side="right", return_tensors="pt", verbose=False).to(self.device)
        job = (
            model,
            batch["input_ids"],
            batch["attention_mask"],
            settings.generation,
            self._processor(constraints, settings),
        )
        keeps_attention = settings.tuned and settings.align and model.config.backbone_config.model_type in FAMILIES
        heads = alignment_heads(model, self.tokenizer) if keeps_attention else ()
        saves_memory = settings.batch_size is not None  # That is what a user sets it for.
        found = self._engine.search(*job, settings.int8, heads, saves_memory) if settings.tuned else stock_search(*job)
        for number, output in enumerate(self._decoded(prompts, found.sequences, settings)):
            output.encoder_states = found.encoder_states[number // settings.sequences, : len(output.source_ids)]
            if found.attention and output.ids[-1] in self.tokenizer.all_special_ids:  # Any other has yet to be read.
                output.attention = found.attention[number][: len(output.ids), : len(output.source_ids)]
            yield output

    def _scheduler(self, settings: Settings, prompts: int) -> Scheduler | None:
        is_asked = self.is_chat and settings.tuned and can_schedule(self.model, settings.generation, prompts)
        return self._engine.scheduler(self.model, settings.int8) if is_asked else None

    def _replies(
        self, scheduler: Scheduler, prompts: list[Output], settings: Settings
    ) -> Iterator[tuple[list[int], list[Output], Constraints]]:
        """As they finish: some prompts' numbers, their outputs and their constraints."""
        constraints = {}

        def jobs() -> Iterator[ReplyJob]:
            for row, prompt in enumerate(prompts):
                constraints[row] = self.constraints(prompt.prompt, settings, prompt.oov_map)
                yield ReplyJob(
                    prompt, self._processor([constraints[row]], settings), *self._ends([prompt], settings, 1)
                )

        start_id, generation = self.tokenizer.start_id, settings.generation
        for done in write_replies(scheduler, jobs(), start_id, generation, settings.batch_size):
            outputs = []
            for row, request in ((row, request) for row, requests in done.items() for request in requests):
                for ids, attention in request.replies():
                    (output,) = self._decoded([prompts[row]], [ids], settings)
                    output.prefill, output.log_probs = (scheduler, request.cache), request.log_probs
                    outputs.append(_as_reply(self.tokenizer, output, attention, settings))
            yield list(done), outputs, [constraints.pop(row) for row in done]

    def _stock_replies(self, prompts: list[Output], constraints: Constraints, settings: Settings) -> Iterator[Output]:
        generation, processor = settings.generation, self._processor(constraints, settings)
        with self._engine.stock_layers(self.model, settings.int8) if settings.tuned else nullcontext():
            prefill = Prefill(self.model, prompts)
            ends = zip(_ENDS, self._ends(prompts, settings, prefill.ids.shape[1]), strict=True)
            generation = generation.overridden({name: [*(generation[name] or []), *own] for name, own in ends})
            sequences, attention = stock_replies(prefill, self.tokenizer.start_id, generation, processor)
        for number, output in enumerate(self._decoded(prompts, sequences, settings)):
            output.prefill = prefill, number // settings.sequences
            yield _as_reply(self.tokenizer, output, attention[number], settings)

    def _ends(self, reads: list[Output], settings: Settings, start: int) -> tuple[list[Any], list[Any]]:
        """The logits processors and the stopping criteria by which a task or a listener ends these replies."""
        prompts, listen = (
            [each.prompt for each in reads],
            (settings.generation["num_beams"] or 1) == 1 and settings.listen,
        )
        closers = [EndWhenClosed(self.tokenizer, prompts)] if settings.closings else []
        return closers, [Listening(self.tokenizer, prompts, listen, start)] if listen else []

    def _decoded(self, prompts: list[Output], sequences: list[list[int]], settings: Settings) -> Iterator[Output]:
        tokenizer = self.tokenizer
        for number, sequence in enumerate(sequences):
            prompt = prompts[number // settings.sequences]
            ids = _unpadded(sequence, settings.generation.end_ids, tokenizer.pad_token_id)
            yield prompt.written(tokenizer.decode(ids, source_oovs=prompt.oov_map, skip_special_tokens=True), ids)

    def _losses(self, output: Output, settings: Settings) -> Iterator[Note]:
        generation, written, slots = settings.generation, output.ids[1:], self.tokenizer.max_oovs
        if output.is_cut:
            start, end = output.read
            yield note(
                "source_cut",
                f"Only the {'last' if start else 'first'} {end - start:,} of the source's {len(output.source):,} "
                f"characters were read: max_source_length is {settings.max_source_length} tokens.",
            )
        yield from self.unreadable(output.source, least_words=_LONGEST_NAME)
        if slots and self.tokenizer.unk_token_id in output.source_ids:
            yield note("too_many_oovs", f"The source has more than {slots} OOVs. The rest can't be copied.")
        # An end token that the limit has forced doesn't show that the model was done.
        has_ended = output.ids[-1] in generation.end_ids and generation["forced_eos_token_id"] is None
        is_full = self.is_chat and len(output.source_ids) + len(written) == self.model.sizes.target_positions
        if is_full and not has_ended:
            yield note(
                "output_cut",
                f"The output was cut at {len(written)} tokens, where the model's context ends. Shorten the source.",
            )
        elif len(written) >= (generation.longest_output or 0) and not has_ended:
            yield note("output_cut", f"The output was cut at {len(written)} tokens. Raise max_new_tokens for more.")
        elif not (output.text.strip() or self.tokenizer.unk_token_id in written):
            yield note("no_output", f"The model wrote nothing. {_NO_TOKEN_LEFT}")
        elif output.ids[-1] not in generation.end_ids and not (
            settings.listen or any(generation[name] for name in _OWN_STOPS)
        ):
            yield note("no_output", f"The model stopped short, after {len(written)} tokens. {_NO_TOKEN_LEFT}")

    def _unwritten(self, prompt: Prompt, settings: Settings) -> list[Output]:
        """The outputs for an empty source, with the fields of any other."""
        reports = [constraint.report("").fields for constraint in self.constraints(prompt, settings)]
        unaligned = Alignment(prompt.source, "", [], [], np.zeros((0, 0)))
        return [Output(prompt, report=dict(ChainMap(*reports)), alignment=unaligned) for _ in range(settings.sequences)]


def _as_reply(
    tokenizer: PointerGeneratorTokenizer, output: Output, attention: np.ndarray, settings: Settings
) -> Output:
    """Without the model's thinking, and what it says around a task's result."""
    output.attention = attention[: len(output.ids)]
    if output.text.endswith(_BROKEN):  # With byte fallback, a character that is cut spoils its whole run of bytes.
        texts = tokenizer.batch_decode([output.ids[:-cut] for cut in (1, 2, 3)], skip_special_tokens=True)
        if len(whole := max((text.rstrip(_BROKEN) for text in texts), key=len)) > len(output.text.rstrip(_BROKEN)):
            output.rewrite(whole + _BROKEN)
    if thinking := THINKING.match(output.text):
        output.edit([Edit(0, thinking[0], "")])
    if settings.closings:
        around = around_result(output.text, output.prompt)
        output.edit([Edit(start, output.text[start:end], "") for start, end in around])
    return output


def _unpadded(sequence: list[int], end_ids: list[int], pad_id: int) -> list[int]:
    for position, id_ in enumerate(sequence):
        if position and id_ in end_ids:
            return sequence[: position + 1]
    while len(sequence) > 2 and sequence[-1] == pad_id:
        sequence = sequence[:-1]
    return sequence
