"""What each metric counts in one row. The counts add up over rows, so any sample of rows is scored from one sum."""

import functools
import unicodedata
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
import regex
from nltk.stem.porter import PorterStemmer
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF

from ..text.sentences import sentence_spans
from ..text.words import UNSPACED, Span, shifted, word_spans, words

_UNSPACED = regex.compile(rf"(?=[{UNSPACED}])\X")
_NEW_NGRAMS = {"new_unigrams": 1, "new_bigrams": 2, "new_trigrams": 3}
_stem = functools.lru_cache(maxsize=100_000)(PorterStemmer().stem)


def scored_words(text: str) -> list[str]:
    """In lower case and without punctuation. On ASCII, what `rouge_score` gives."""
    return [word for word in words(_composed(text.lower())) if word[0].isalnum()]


def scored_sentences(text: str) -> list[Span]:
    """As in `rouge_score`, a line break ends a sentence too."""
    return [span for line in regex.finditer(".+", text) for span in shifted(sentence_spans(line[0]), line.start())]


def _stemmed_words(text: str) -> list[str]:
    return [_stem(word) if len(word) > 3 and word.isascii() else word for word in scored_words(text)]


_ROUGE = {
    stem: RougeScorer(["rouge1", "rouge2", "rougeL"], tokenizer=SimpleNamespace(tokenize=tokenize))
    for stem, tokenize in ((False, scored_words), (True, _stemmed_words))
}
_ROUGE_L = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=scored_words))
_ROUGE_LSUM = RougeScorer(["rougeLsum"], tokenizer=SimpleNamespace(tokenize=_stemmed_words))
# Only the rows' counts are used, and `effective_order` does not change them. It silences a warning.
_BLEU = {name: BLEU(tokenize=name, effective_order=True) for name in ("13a", "zh")}
_CHRF = CHRF()


def count_row(
    prediction: str, reference: str, source: str | None, oovs: Sequence[str], stem: bool = False
) -> dict[str, Sequence[float]]:
    """Each metric's counts. For all but BLEU and chrF, these are a numerator and a denominator."""
    prediction, reference = _composed(prediction), _composed(reference)
    counts: dict[str, Sequence[float]] = {
        name: (score.fmeasure, 1) for name, score in _ROUGE[stem].score(reference, prediction).items()
    }
    texts = reference, prediction
    by_sentence = ["\n".join(text[start:end] for start, end in scored_sentences(text)) for text in texts]
    counts["rougeLsum"] = _ROUGE_LSUM.score(*by_sentence)["rougeLsum"].fmeasure, 1

    # sacrebleu's `zh` cuts at Chinese characters only, so those of other scripts without spaces get spaces here.
    wanted, given = (_UNSPACED.sub(r" \g<0> ", text) for text in texts)
    bleu = _BLEU["13a" if (wanted, given) == texts else "zh"].sentence_score(given, [wanted])
    counts["bleu"] = bleu.sys_len, bleu.ref_len, *bleu.counts, *bleu.totals
    # sacrebleu has no public name for chrF's counts. Its own bootstrap uses this method and `score_counts`'s.
    counts["chrf"] = _CHRF._extract_corpus_statistics([prediction], [[reference]])[0]

    counts["exact_match"] = is_exact_match(prediction, reference), 1
    counts["oov_recall"] = _recalled_oovs(prediction, reference, oovs)
    written = scored_words(prediction)
    trigrams = _ngrams(written, 3)
    counts["repeated_trigrams"] = len(trigrams) - len(set(trigrams)), len(trigrams)
    source_words = scored_words(source or "")
    for name, size in _NEW_NGRAMS.items():
        ngrams, known = _ngrams(written, size), set(_ngrams(source_words, size))
        counts[name] = (0, 0) if source is None else (sum(ngram not in known for ngram in ngrams), len(ngrams))
    return counts


def score_counts(metric: str, totals: np.ndarray) -> float:
    """A score from 0 to 100, from counts summed over rows. NaN where there was nothing to count."""
    whole = list(map(round, totals.tolist()))
    if metric == "bleu":
        length, reference_length, *ngrams = whole
        # A perfect score comes back as 100.00000000000004.
        return min(100.0, BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, "exp").score)
    if metric == "chrf":
        return _CHRF._compute_score_from_stats(whole).score
    part, total = totals.tolist()
    return 100 * part / total if total else np.nan


def rouge_l(prediction: str, reference: str) -> float:
    return _ROUGE_L.score(reference, prediction)["rougeL"].fmeasure


def is_exact_match(prediction: str, reference: str) -> bool:
    return _composed(prediction).split() == _composed(reference).split()


def _recalled_oovs(prediction: str, reference: str, oovs: Sequence[str]) -> tuple[int, int]:
    pieces = {_composed(oov).strip() for oov in oovs} - {""}
    # The word `Ann` is not recalled by `Anna`, but the piece `Ł` of `Łódź` counts wherever it stands.
    found = [
        _has_whole(prediction, piece) or not _has_whole(reference, piece) for piece in pieces if piece in prediction
    ]
    return sum(found), len(pieces)


def _has_whole(text: str, piece: str) -> bool:
    """Whether `piece` is somewhere in `text` where it starts and ends outside any word."""
    inside = {index for start, end in word_spans(text) for index in range(start + 1, end)}
    starts = (index for index in range(len(text)) if text.startswith(piece, index))
    return any(inside.isdisjoint((start, start + len(piece))) for start in starts)


def _ngrams(tokens: list[str], size: int) -> list[tuple[str, ...]]:
    return list(zip(*(tokens[start:] for start in range(size)), strict=False))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
