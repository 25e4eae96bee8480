"""Runs the exported pointer-generator in this folder. It needs only onnxruntime, numpy and tokenizers.

python run.py TEXT ...       prints an output a line, in UTF-8
python run.py < texts.txt    reads a text a line, in UTF-8
"""

import argparse
import json
import re
import signal
import sys
import unicodedata
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import tokenizers

MAX_CHARACTERS = 1_000_000
WITHOUT_SPACE = re.compile(r"[\S\x1c-\x1f]+")
"""`re` alone counts those four control characters as white space."""


# Text to extended ids and back. A piece that the vocabulary would lose is an OOV, and gets a slot: an id past the end.


class Piece(NamedTuple):
    """A token and its span of the text. An OOV has no id."""

    id: int | None
    start: int
    end: int


class Source(NamedTuple):
    ids: list[int]
    oovs: list[str]
    """The text of each slot."""
    is_cut: bool


class Backend:
    """A tokenizer.json, in the tokenizers library before or after 1.0. From 1.0 on, it decodes only ids."""

    def __init__(self, spec: dict[str, Any], split_special_tokens: bool = False) -> None:
        self.spec, self.split_special_tokens = spec, split_special_tokens
        loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(spec | {"padding": None, "truncation": None}))
        if hasattr(loaded, "compile"):
            loaded, options = loaded.compile(), {"encode_special_tokens": split_special_tokens}
        else:
            loaded.encode_special_tokens, options = split_special_tokens, {}
        self.encode = partial(loaded.encode, add_special_tokens=False, **options)
        self.decode = partial(loaded.decode, skip_special_tokens=False)
        self.name = loaded.id_to_token
        self.added = tuple(token["content"] for token in spec["added_tokens"])

    def join(self, ids: list[Any], copied: dict[int, str]) -> str:
        """`copied` has the tokens of some positions. A vocabulary of just this text's tokens gives them ids."""
        if not copied:
            return self.decode(ids)
        tokens = [copied.get(at) or self.name(id_) for at, id_ in enumerate(ids)]
        vocab = {token: id_ for id_, token in enumerate(dict.fromkeys(tokens))}
        model = {"type": "WordLevel", "vocab": vocab, "unk_token": tokens[0]}
        spec = {"version": "1.0", "added_tokens": [], "model": model, "decoder": self.spec["decoder"]}
        return Backend(spec).decode([vocab[token] for token in tokens])

    def words(self, text: str) -> list[str]:
        """What the pre-tokenizer cuts a text into."""
        ids = self._in_bytes.encode(text).ids
        spelt = (bytes([id_]) if id_ < 256 else f"{self.added[id_ - 256]}\0".encode() for id_ in ids)
        return b"".join(spelt).decode().split("\0")[:-1]

    @cached_property
    def _in_bytes(self) -> "Backend":
        """The same tokenizer, with a model that spells out each word's bytes and then a NUL."""
        vocab = {f"<0x{byte:02X}>": byte for byte in range(256)}
        model = {"type": "BPE", "vocab": vocab, "merges": [], "byte_fallback": True, "end_of_word_suffix": "\0"}
        added = [token | {"id": id_} for id_, token in enumerate(self.spec["added_tokens"], 256)]
        changes = {"model": model, "added_tokens": added, "post_processor": None, "decoder": None}
        return Backend(self.spec | changes, self.split_special_tokens)


class SlotTokenizer:
    """A copy of pgn_hf's `PieceFinder` and `Joiner`, which need Transformers."""

    def __init__(self, saved: str, settings: dict[str, Any]) -> None:
        self.settings = SimpleNamespace(**settings)
        self.patterns = {name: re.compile(pattern) for name, pattern in self.settings.patterns.items()}
        self.backend = Backend(json.loads(saved), self.settings.split_special_tokens)
        self.reads_words = self.backend.spec["model"]["type"] in ("WordLevel", "WordPiece")

    def encode(self, text: str) -> Source:
        s, encoded = self.settings, self.backend.encode(text)
        spans = encoded.offsets if hasattr(encoded, "offsets") else self.spans(text, encoded.ids)
        pieces = [Piece(id_, *span) for id_, span in zip(encoded.ids, spans, strict=True)]
        if s.max_oovs and not self._spells(pieces, text):
            pieces = self._lost_words(text, pieces) or self._lost_pieces(text, pieces)
        room = s.max_source_length - len(s.before) - len(s.after)
        kept = pieces[-room:] if s.truncation_side == "left" else pieces[:room]
        oovs = list(dict.fromkeys(text[start:end] for id_, start, end in kept if id_ is None))[: s.max_oovs]
        # Past the last slot, an OOV can still share that of another spelling.
        slots = {oov: s.first_oov_id + slot for slot, oov in enumerate(oovs)}
        alike = {self._key(oov): id_ for oov, id_ in reversed(slots.items())}
        ids = [
            slots.get(text[start:end], alike.get(self._key(text[start:end]), s.unk_id)) if id_ is None else id_
            for id_, start, end in kept
        ]
        return Source(s.before + ids + s.after, oovs, len(pieces) > room)

    def decode(self, ids: list[int], oovs: list[str]) -> str:
        s = self.settings
        ids = [id_ for id_ in ids if id_ not in s.special_ids and not s.size <= id_ < s.first_oov_id]
        copied = {at: oovs[id_ - s.first_oov_id] for at, id_ in enumerate(ids) if id_ >= s.first_oov_id}
        return self._join(ids, copied, s.clean_up)

    def _join(self, ids: list[Any], copied: dict[int, str], clean_up: bool = False) -> str:
        """`copied` has the text of some positions. No decoder may alter it, so a noncharacter stands in meanwhile."""
        s, stand_in = self.settings, "\uffff"
        if s.tokens_are_text:
            text, copied = self.backend.join(ids, copied), {}
        else:
            text = self.backend.join(ids, dict.fromkeys(copied, stand_in))
        if clean_up:
            text = re.sub(r" (?=n't|'m|'s|'ve|'re)", "", re.sub(r" (?=[.?!,])", "", text).replace(" ' ", "'"))
        between = text.split(stand_in, len(copied))
        text = "".join(before + oov for before, oov in zip(between, [*copied.values(), ""], strict=False))
        if not s.adds_spaces or not (characters := len(self.patterns["cjk"].findall(text))):
            return text
        # Undo the spaces that decoding puts between Chinese characters, and in Chinese text around punctuation.
        words = len(self.patterns["word"].findall(text))
        return self.patterns["not_between_words" if characters > words or words == 1 else "between_cjk"].sub("", text)

    def _key(self, text: str) -> str:
        """What a round trip must keep of a text: all but compatibility forms, white space and, if uncased, case."""
        return "".join(self._folded(text).split())

    def _folded(self, text: str) -> str:
        text = unicodedata.normalize("NFKD", text)
        return unicodedata.normalize("NFKD", text.casefold()) if self.settings.uncased else text

    def _spells(self, tokens: list[Piece], text: str) -> bool:
        ids = [token.id for token in tokens]
        return set(ids).isdisjoint(self.settings.lost_ids) and self._key(self._join(ids, {})) == self._key(text)

    def _lost_words(self, text: str, tokens: list[Piece]) -> list[Piece]:
        """In a vocabulary of words, the OOVs are mostly whole tokens. Empty if these aren't."""
        s = self.settings
        if not s.tokens_are_text or s.split_oovs:
            return []
        oovs = {at: text[start:end] for at, (id_, start, end) in enumerate(tokens) if id_ in s.lost_ids}
        are_words = all(oov.split() == [oov] for oov in oovs.values())
        if not are_words or self._key(self._join([token.id for token in tokens], oovs)) != self._key(text):
            return []
        return [token._replace(id=None) if at in oovs else token for at, token in enumerate(tokens)]

    def _lost_pieces(self, text: str, tokens: list[Piece]) -> list[Piece]:
        """Make an OOV of each stretch of tokens that doesn't decode to its text."""
        s = self.settings
        pieces: list[Piece] = []
        for cluster, start, end in self._clusters(text, tokens):
            if self._spells(cluster, text[start:end]):
                pieces += cluster
                continue
            if cluster and self._spells(cluster, text[start : cluster[-1].end]):
                pieces += cluster
                cluster, start = [], cluster[-1].end
            for word in WITHOUT_SPACE.finditer(text, start, end):
                self._add_oov(pieces, text, *word.span(), cluster)
                cluster = []
        if not s.split_oovs:
            return pieces
        parts = self.patterns["oov_part"].finditer
        return [
            Piece(id_, *span)
            for id_, start, end in pieces
            for span in ([part.span() for part in parts(text, start, end)] if id_ is None else [(start, end)])
        ]

    def _clusters(self, text: str, tokens: list[Piece]) -> Iterator[tuple[list[Piece], int, int]]:
        """Cut the text between tokens that can be judged apart. Unclaimed characters join the last cluster."""
        cluster: list[Piece] = []
        start = reach = 0
        for token in tokens:
            if token.start > reach or (token.start == reach and not self._continues(token.id)):
                yield cluster, start, token.start
                cluster, start = [], token.start
            cluster.append(token)
            reach = max(reach, token.end)
        yield cluster, start, len(text)

    def _add_oov(self, pieces: list[Piece], text: str, start: int, end: int, replaced: list[Piece]) -> None:
        """Where the vocabulary has a token for a space, neighbours make one OOV, and that token comes before it."""
        if not self._key(text[start:end]):
            return
        space, last = self.settings.space_id, pieces[-1] if pieces else Piece(-1, -1, -1)
        if space is not None and last.id is None and last.end == start:
            start = pieces.pop().start
        elif space is not None and last.id != space:
            first = self.backend.name(replaced[0].id) if replaced else ""
            if text[start - 1].isspace() if start else first.startswith(("▁", "Ġ")):
                pieces.append(Piece(space, start, start))
        pieces.append(Piece(None, start, end))

    def _continues(self, id_: int | None) -> bool:
        return self.settings.adds_spaces and self.backend.name(id_).startswith("##")

    def spans(self, text: str, ids: list[int]) -> Iterator[tuple[int, int]]:
        """From 1.0 on, the library gives no offsets. This follows the tokens' letters through the text's."""
        folded = [self._folded(character) for character in text]
        letters, owners = "".join(folded), [at for at, each in enumerate(folded) for _ in each] + [len(text)]
        at = 0
        for group, spelling in self._spellings(text, ids):
            first = at = self._skip(letters, at, spelling[:1])
            if group == [self.settings.unk_id] and not letters.startswith(spelling, at) and not self.reads_words:
                # Among subwords, `<unk>` stands for a run of unknown characters.
                while at < len(letters) and (at == first or self._is_unknown(text, owners[at])):
                    at += 1
            else:
                for letter in spelling:
                    at = self._skip(letters, at, letter)
                    at += at < len(letters) and (letters[at] == letter or not letter.isspace())
            # A token for a bare space shares the character after it.
            last = max(first, at - 1)
            is_empty = at == first and group != [self.settings.space_id]
            yield from [(owners[first], min(owners[last] + (not is_empty), len(text)))] * len(group)

    def _spellings(self, text: str, ids: list[int]) -> Iterator[tuple[list[int], str]]:
        """Each token and its folded text. The bytes of one character come together."""
        unk_id = self.settings.unk_id
        words = iter(self.backend.words(text) if self.reads_words and unk_id in ids else ())
        group: list[int] = []
        for number, id_ in enumerate(ids, 1):
            group.append(id_)
            spelling = self.backend.decode(group)
            if self._continues(id_):
                spelling = spelling.removeprefix("##")
            elif (word := next(words, None)) and id_ == unk_id:
                spelling = word
            if self.reads_words or not spelling.endswith("\ufffd") or number == len(ids):
                yield group, self._folded(spelling)
                group = []

    def _skip(self, letters: str, at: int, wanted: str) -> int:
        """Past the spaces, accents and control characters that the tokenizer drops."""
        while at < len(letters) and letters[at] != wanted and not self._written(letters[at]):
            at += 1
        return at

    def _is_unknown(self, text: str, at: int) -> bool:
        return self._written(text[at]) == [self.settings.unk_id] and not text.startswith(self.backend.added, at)

    def _written(self, character: str) -> list[int]:
        """Its ids, without those that only say how words are spaced."""
        return [id_ for id_ in self.backend.encode(character).ids if self.backend.decode([id_]).strip(" ")]


# The search, with the results of Transformers' `generate`. Greedy decoding is a search with one beam.
# pgn_hf's own search needs torch, so this folder has to carry a second one.


class Beam(NamedTuple):
    ids: list[int]
    """They start with the decoder's start token."""
    score: float = 0.0
    coverage: Any = 0.0
    """The pointer's weight on each source position so far."""


class Search:
    """One source's hypotheses. It is over when `beams` is empty."""

    def __init__(self, source_ids: list[int], settings: dict[str, Any]) -> None:
        self.source_ids, self.settings = source_ids, SimpleNamespace(**settings)
        self.best = Beam([self.settings.decoder_start_token_id])
        self.beams = [self.best]
        self.finished: list[Beam] = []
        self.unused_slots = np.setdiff1d(np.arange(self.settings.vocab_size, self.settings.extended_size), source_ids)

    def advance(self, log_probs: np.ndarray, pointer: np.ndarray) -> list[int]:
        """Take a step, with one row for each beam. Returns the row that each new beam continues."""
        s, length = self.settings, len(self.beams[0].ids)
        # Enough that `num_beams` of them go on, even if each beam's best tokens are the end tokens.
        wanted = 1 if s.num_beams == 1 else s.num_beams * max(2, 1 + len(s.eos_token_id))
        candidates = []
        for row, (beam, scores) in enumerate(zip(self.beams, log_probs, strict=True)):
            self._apply_rules(beam.ids, scores)
            coverage = beam.coverage + pointer[row]
            excess = np.maximum(coverage - 1, 0).sum() - np.maximum(beam.coverage - 1, 0).sum()
            base = beam.score - s.coverage_penalty * excess
            best = [scores.argmax()] if wanted == 1 else np.argpartition(scores, -min(wanted, len(scores)))[-wanted:]
            possible = (int(id_) for id_ in best if scores[id_] > -np.inf)
            candidates += [(Beam([*beam.ids, id_], base + scores[id_], coverage), row) for id_ in possible]

        going_on = []
        for rank, (beam, row) in enumerate(sorted(candidates, key=lambda each: -each[0].score)[:wanted]):
            if beam.ids[-1] not in s.eos_token_id and length < s.max_new_tokens:
                going_on.append((beam, row))
            elif rank < s.num_beams:
                self.finished.append(beam._replace(score=beam.score / length**s.length_penalty))
        self.finished = sorted(self.finished, key=lambda beam: -beam.score)[: s.num_beams]
        if going_on and len(self.finished) == s.num_beams:
            hoped_length = s.max_new_tokens if s.early_stopping == "never" and s.length_penalty > 0 else length
            hope = going_on[0][0].score / hoped_length**s.length_penalty
            if s.early_stopping is True or hope <= self.finished[-1].score:
                going_on = []
        self.beams = [beam for beam, _ in going_on[: s.num_beams]]
        self.best = (self.finished or self.beams or [self.best])[0]
        return [row for _, row in going_on[: s.num_beams]]

    def _apply_rules(self, ids: list[int], scores: np.ndarray) -> None:
        s, source, written = self.settings, self.source_ids, len(ids) - 1
        scores[list(set(ids))] *= s.repetition_penalty
        words = list(s.bad_words_ids)
        for size, text in (s.no_repeat_ngram_size, ids), (s.encoder_no_repeat_ngram_size, source):
            words += [text[at : at + size] for at in range(len(text) - size + 1)] if size else []
        scores[[word[-1] for word in words if len(word) == 1 or ids[1 - len(word) :] == word[:-1]]] = -np.inf
        if written < s.min_new_tokens:
            scores[s.eos_token_id] = -np.inf
        for position, forced in (0, s.forced_bos_token_id), (s.max_new_tokens - 1, s.forced_eos_token_id):
            if forced and written == position:
                scores[:] = -np.inf
                scores[forced] = 0
        scores[s.suppress_tokens + (s.begin_suppress_tokens if written == len(s.forced_bos_token_id) else [])] = -np.inf
        scores[self.unused_slots] = -np.inf
        if s.limit_slot_repeats:
            # An untrained head may write a slot once more than the source has it, but not straight after itself.
            slots = {id_ for id_ in ids if id_ >= s.first_oov_id}
            scores[[slot for slot in slots if ids.count(slot) + (slot in ids[-2:]) > source.count(slot)]] = -np.inf
        if s.renormalize_logits and (top := scores.max()) > -np.inf:
            scores -= top + np.log(np.exp(scores - top).sum())


# The graphs. README.md describes their inputs and outputs.


class Graph:
    def __init__(self, path: Path, **options: Any) -> None:
        try:
            self.session = onnxruntime.InferenceSession(path, **{"providers": ["CPUExecutionProvider"]} | options)
        except Exception as error:  # ONNX Runtime's errors have no narrower base.
            raise OSError(f"Cannot load {path}. Copy the whole folder again. ({error})") from error
        self.names = [output.name for output in self.session.get_outputs()]

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.session.run(None, inputs), strict=True))


class Model:
    """`Model(folder)(texts)` gives `{"generated_text": ..., "notes": [...]}` for each text."""

    def __init__(self, folder: str | Path = Path(__file__).parent, **options: Any) -> None:
        """`options` are those of `onnxruntime.InferenceSession`, such as `sess_options` and `providers`."""
        folder = Path(folder)
        self.settings = json.loads((folder / "settings.json").read_bytes())
        self.tokenizer = SlotTokenizer((folder / "tokenizer.json").read_text("utf-8"), self.settings["tokenizer"])
        self.encoder, self.decoder = (Graph(folder / name, **options) for name in ("encoder.onnx", "decoder.onnx"))

    def __call__(self, texts: list[str], batch_size: int = 8) -> list[dict[str, Any]]:
        if isinstance(texts, str):
            texts = [texts]
        for number, text in enumerate(texts, 1):
            if not isinstance(text, str):
                raise ValueError(f"Text {number} is {text!a:.40}, which is not a string.")
            if found := re.search("[\0\ud800-\udfff]", text):
                what = "a NUL" if found[0] == "\0" else "a stray byte"
                raise ValueError(f"Text {number} has {what} at character {found.end()}. Give plain text in UTF-8.")
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"Text {number} has more than {MAX_CHARACTERS:,} characters. Split it up.")
        results: list[dict[str, Any]] = [{"generated_text": "", "notes": []} for _ in texts]
        order = sorted((row for row, text in enumerate(texts) if text.strip()), key=lambda row: -len(texts[row]))
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            before, _, after = self.settings["prefix"].partition("{context}")
            sources = [self.tokenizer.encode(before + texts[row] + after) for row in rows]
            for row, source, ids in zip(rows, sources, self.generate([each.ids for each in sources]), strict=True):
                results[row]["generated_text"] = self.tokenizer.decode(ids, source.oovs).strip()
                results[row]["notes"] += [
                    {"kind": kind, "message": message, "span": None} for kind, message in self._losses(source, ids)
                ]
        return results

    def generate(self, sources: list[list[int]]) -> list[list[int]]:
        """Extended ids in, extended ids out."""
        searches = [Search(ids, self.settings["search"]) for ids in sources]
        encoded = self.encode(sources)
        inputs = dict(encoded)
        owners = list(range(len(sources)))  # The source of each row.
        while owners:
            inputs["token"] = np.array([beam.ids[-1] for search in searches for beam in search.beams], np.int64)
            step = self.decoder(inputs)
            parents: list[int] = []
            for owner in dict.fromkeys(owners):
                rows = slice(first := owners.index(owner), first + owners.count(owner))
                parents += [
                    first + row for row in searches[owner].advance(step["log_probs"][rows], step["pointer"][rows])
                ]
            kept = slice(None) if parents == list(range(len(owners))) else parents
            inputs |= {name: state[kept] for name, state in next_state(step).items()}
            if (new_owners := [owners[row] for row in parents]) != owners:
                owners = new_owners
                inputs |= {name: encoded[name][owners] for name in encoded if name.startswith("source.")}
        return [search.best.ids for search in searches]

    def encode(self, sources: list[list[int]]) -> dict[str, np.ndarray]:
        lengths = np.array([len(ids) for ids in sources])
        mask = np.arange(lengths.max()) < lengths[:, None]
        input_ids = np.full(mask.shape, self.tokenizer.settings.pad_id, np.int64)
        input_ids[mask] = np.concatenate(sources)
        return self.encoder({"input_ids": input_ids, "attention_mask": mask.astype(np.int64)})

    def _losses(self, source: Source, ids: list[int]) -> Iterator[tuple[str, str]]:
        text, search = self.tokenizer.settings, self.settings["search"]
        if source.is_cut:
            yield "source_cut", f"Only {text.max_source_length} tokens of the source were read."
        if text.max_oovs and text.unk_id in source.ids:
            yield "too_many_oovs", f"The source has more than {text.max_oovs} OOVs. The rest can't be copied."
        if text.unk_id in ids[1:]:
            yield "letter_missing", "The model wrote something that its vocabulary lacks, which is left out."
        if len(ids) > search["max_new_tokens"] and (
            search["forced_eos_token_id"] or ids[-1] not in search["eos_token_id"]
        ):
            yield "output_cut", f"The output was cut at {len(ids) - 1} tokens."


def next_state(step: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix("next."): state for name, state in step.items() if name.startswith("next.")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="put -- before texts that start with a dash")
    texts = parser.parse_args().texts
    if not texts and sys.stdin.isatty():
        parser.error("give a text, or a file on standard input")
    texts = texts or [line.decode("utf-8-sig", "surrogateescape") for line in sys.stdin.buffer.read().splitlines()]
    try:
        results = Model()(texts)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # A reader that has all that it wants (`head`) is no error.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    for number, result in enumerate(results, 1):
        print(" ".join(lines := result["generated_text"].splitlines()))
        if len(lines) > 1:
            result["notes"].append({"message": "The output's line breaks are written as spaces."})
        for note in result["notes"]:
            print(f"warning: text {number}: {note['message']}", file=sys.stderr)


if __name__ == "__main__":
    main()
