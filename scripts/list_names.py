"""Writes pgn_hf/text/names.txt: the words that are common, and names all the same. It takes a minute on a CPU.

The word lists of `wordfreq` have no capitals, so they can't tell `london` from `sales`. A cased vocabulary can, but not
in German or in a script without capitals. So a linear classifier learns from XLM-R's embeddings of the words whose case
tells, and of CLDR's places, and then labels all of its words. BERT's vocabulary adds the rarer English names.

names_en.txt has the words that BERT and RoBERTa know only with a capital. Some are ordinary words of another language.
"""

import json
from pathlib import Path

import regex
import torch
from babel import Locale
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from wordfreq import available_languages, top_n_list, word_frequency

MULTILINGUAL, ENGLISH, LARGER = "FacebookAI/xlm-roberta-base", "google-bert/bert-base-cased", "FacebookAI/roberta-base"
LEAD = 1.5
"""A name's log-probability with a capital is this much above that without."""
SURE = -1.0
"""The logit from which a word is listed. It is under 0 because some names are among the words labelled ordinary."""
WORD = regex.compile(r"[\p{L}\p{M}]{2,}")
UNSPACED = regex.compile(r"[\p{Han}\p{Katakana}\p{Thai}]")


def main() -> None:
    pieces = json.loads(Path(hf_hub_download(MULTILINGUAL, "tokenizer.json")).read_text("utf-8"))["model"]["vocab"]
    with safe_open(hf_hub_download(MULTILINGUAL, "model.safetensors"), "pt") as weights:
        embeddings = weights.get_tensor("roberta.embeddings.word_embeddings.weight")
    rows = {
        word: row
        for row, (piece, _) in reversed(list(enumerate(pieces)))
        if WORD.fullmatch(word := piece.removeprefix("▁")) and (word != piece or UNSPACED.match(word))
    }
    scores = {word: pieces[row][1] for word, row in rows.items()}
    english = set(Path(hf_hub_download(ENGLISH, "vocab.txt")).read_text("utf-8").split())
    floor = min(scores.values())

    def lead(word: str) -> float:
        return scores.get(word, floor) - scores.get(word.lower(), floor)

    def may_be_a_name(word: str) -> bool:
        is_capitalized = word.istitle() and len(word) > 2 and (word.lower() not in scores or lead(word) > LEAD)
        return word.lower() == word.upper() or (is_capitalized and word.lower() not in english)

    # Words of both kinds in every script, so that the classifier can go by neither case nor script.
    labels = {word: False for language in available_languages() for word in top_n_list(language, 3000)}
    labels |= {each: False for word in rows if word.istitle() and lead(word) < 0 for each in (word, word.lower())}
    labels |= {word: True for word in (english | places()) & rows.keys() if may_be_a_name(word)}
    labels = {word: label for word, label in sorted(labels.items()) if word in rows}
    classifier = fitted(embeddings[[rows[word] for word in labels]], torch.tensor([*labels.values()]).float())
    logits = dict(zip(rows, classifier(embeddings[[*rows.values()]])[:, 0].tolist(), strict=True))

    names = {word for word in rows.keys() | english if may_be_a_name(word) and logits.get(word, SURE) >= SURE}
    larger = json.loads(Path(hf_hub_download(LARGER, "vocab.json")).read_text("utf-8"))
    names -= {word for word in english - rows.keys() if f"Ġ{word.lower()}" in larger}  # Such as `Luckily`.
    names |= set(filter(UNSPACED.match, places()))
    names |= {name for code, name in Locale("en").territories.items() if code.isalpha()}
    common = {word.casefold() for word in names if WORD.fullmatch(word)}
    write("names.txt", common)
    write("names_en.txt", english_names(english | {word[1:] for word in larger if word[0] == "Ġ"}) - common)


def english_names(vocabulary: set[str]) -> set[str]:
    """A rarer word is taken for a name without any list."""
    capitalized = {word.lower() for word in vocabulary if regex.fullmatch("[A-Z][a-z]{2,}", word)}
    return {word for word in capitalized - vocabulary if word_frequency(word, "en") >= 1e-7}


def write(name: str, words: set[str]) -> None:
    (Path(__file__).parents[1] / "pgn_hf/text" / name).write_text("\n".join([*sorted(words), ""]), "utf-8")


def places() -> set[str]:
    locales = [Locale.parse(language) for language in available_languages() if language != "sh"]
    countries = {name for locale in locales for code, name in locale.territories.items() if code.isalpha()}
    return countries | {zone["city"] for locale in locales for zone in locale.time_zones.values() if "city" in zone}


def fitted(inputs: torch.Tensor, labels: torch.Tensor) -> torch.nn.Module:
    torch.manual_seed(0)
    classifier = torch.nn.Linear(inputs.shape[1], 1)
    optimizer = torch.optim.LBFGS(classifier.parameters(), max_iter=60)

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = torch.nn.functional.binary_cross_entropy_with_logits(classifier(inputs)[:, 0], labels)
        value = value + 1e-4 * classifier.weight.square().sum()  # Some of the labels are wrong.
        value.backward()
        return value

    optimizer.step(loss)
    return classifier


if __name__ == "__main__":
    main()
