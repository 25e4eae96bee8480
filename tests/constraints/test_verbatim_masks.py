"""The guard against an independent reading of the rule, on every kind of tokenizer. No model is involved."""

import math
import random
import re

import pytest
import tiny
import torch
import transformers
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from pgn_hf import PointerGeneratorTokenizer, VerbatimLogitsProcessor, build_word_tokenizer

VALUES = ["1987", "19", "3.5", "2,200.5", "A-19", "v2.13.0", "5mg", "１９８７", "８", "7", "B12", "1-2-3", "é5"]
WORDS = ["cat", "cats", "a", "A", "dog", "the mat", "北京", "京", "Łódź"]
TERMS = ["cat", "the mat", "北京", "B12", "a dog"]
PIECES = "19 ▁19 87 987 ▁1987 3. .5 ▁3.5 ▁. ▁, ▁.5 -19 7- 9) (1 1-2 ,200 5m mg ▁A A- at ▁c cats ▁v2 -a -- .. 7,"
CORPUS = [" ".join([*VALUES[:7], *WORDS[:6], PIECES]).replace("▁", ""), "北 京 ８ , . - 1 2 3"] * 3
SPECIAL = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}


def unigram(clean_up=False, byte_fallback=False):
    pieces = [*SPECIAL.values(), *PIECES.split(), *"▁0123456789.,-_/()ABvcatsdoghemé"]
    pieces += [f"<0x{byte:02X}>" for byte in range(256)] if byte_fallback else []
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=2, byte_fallback=byte_fallback))
    backend.normalizer = None if byte_fallback else normalizers.NFKC()
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    if byte_fallback:
        backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    return transformers.TokenizersBackend(tokenizer_object=backend, clean_up_tokenization_spaces=clean_up, **SPECIAL)


def trained_bpe(byte_level):
    options = (
        {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()} if byte_level else {"end_of_word_suffix": "</w>"}
    )
    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(False) if byte_level else pre_tokenizers.WhitespaceSplit()
    backend.decoder = decoders.ByteLevel() if byte_level else decoders.BPEDecoder()
    size = 310 if byte_level else 80
    backend.train_from_iterator(
        CORPUS, trainers.BpeTrainer(vocab_size=size, special_tokens=[*SPECIAL.values()], show_progress=False, **options)
    )
    return transformers.TokenizersBackend(tokenizer_object=backend, **SPECIAL)


def wordpiece():
    parts = [*"0123456789abvcsemg", "19", "87", "cat", "dog", "the", "mat"]
    tokens = ["[PAD]", "[SEP]", "[UNK]", "[CLS]", "[MASK]", *"北京.,-/(", *parts, *(f"##{part}" for part in parts)]
    return transformers.BertTokenizer(vocab={token: id_ for id_, token in enumerate(tokens)}, do_lower_case=True)


BUILDERS = {
    "unigram": unigram,
    "clean-up": lambda: unigram(clean_up=True),
    "byte-fallback": lambda: unigram(byte_fallback=True),
    "byte-level": lambda: trained_bpe(byte_level=True),
    "word-ends": lambda: trained_bpe(byte_level=False),
    "byt5": lambda: transformers.ByT5Tokenizer(extra_ids=0),
    "wordpiece": wordpiece,
    "words": lambda: build_word_tokenizer(CORPUS, segment="char"),
    "spaces": lambda: build_word_tokenizer(CORPUS, segment="space"),
}


@pytest.fixture(scope="module", params=[*BUILDERS, "marian"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def tokenizer(kind, tmp_path_factory):
    backbone = tiny.marian_tokenizer(tmp_path_factory.mktemp("m")) if kind == "marian" else BUILDERS[kind]()
    return PointerGeneratorTokenizer(backbone, len(backbone) + 2, max_oovs=0 if "byt" in kind else 16)


def sentences(parts, gaps=(" ", " ", ", ", " (", "京", ". ")):
    pairs = st.lists(st.tuples(st.sampled_from(gaps), st.sampled_from(parts)), min_size=1, max_size=6)
    return pairs.map(lambda pairs: "".join(gap + part for gap, part in pairs).strip())


def plain(text):
    return re.sub(r"\d", lambda digit: str(int(digit[0])), text)


def numbers(text):
    """By value, but for a version."""
    found = re.findall(r"\d+(?:[.,]\d+)*", plain(text))
    return {
        each if each.count(".") > 1 or each.count(",") > 1 else float(re.sub(r",(?=\d{3})", "", each).replace(",", "."))
        for each in found
    }


def identifiers(text):
    """Those that begin with a letter."""
    chains = re.findall(r"[A-Za-zé\d]+(?:(?:[-_/]|(?<=\d)[.,](?=\d))[A-Za-zé\d]+)*", plain(text))
    return {chain for chain in chains if chain[0].isalpha() and re.search(r"\d", chain)}


def terms(text):
    edge = r"[^\W_北京]"
    patterns = {term: rf"(?<!{edge}){term}(?!{edge})" if term.isascii() else term for term in TERMS}
    return {term for term, pattern in patterns.items() if re.search(pattern, plain(text), re.IGNORECASE)}


def end_id(tokenizer):
    return tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id


def random_outputs(tokenizer, guard, source, seed, rows=16, steps=14):
    """Ids drawn at random from those that the guard allows, mostly the source's own and its kind. All have ended."""
    own = tokenizer(source + " 1 9 8 7 .5,-3 cat the mat 北京 ８", verbose=False)["input_ids"]
    weights = torch.ones(max([len(tokenizer) + 1, *tokenizer(source)["input_ids"]]) + 1)
    weights[[id_ for id_ in own if id_ < len(weights)]] = len(weights) / 10
    weights[end_id(tokenizer)] = 1e-6
    ids, ended = torch.full((rows, 1), tokenizer.pad_token_id), torch.zeros(rows, dtype=torch.bool)
    generator = torch.Generator().manual_seed(seed)
    while not ended.all():
        assert ids.shape[1] < 200
        if ids.shape[1] == steps:
            weights[end_id(tokenizer)] = 1e9
        chosen = torch.multinomial(guard(ids, weights.log().expand(rows, -1)).softmax(1), 1, generator=generator)
        ids = torch.cat([ids, chosen.masked_fill(ended[:, None], tokenizer.pad_token_id)], 1)
        ended |= chosen[:, 0] == end_id(tokenizer)
    return ids


@settings(max_examples=4)
@given(source=sentences(VALUES + WORDS), seed=st.integers(0, 999))
@example(source=" ".join(VALUES + WORDS[1::2]), seed=0)
def test_no_path_through_the_masks_breaks_the_rule(kind, tokenizer, source, seed):
    guard = VerbatimLogitsProcessor(tokenizer, [source], terms=TERMS)
    ids = random_outputs(tokenizer, guard, source, seed)
    texts = tokenizer.batch_decode(ids, sources=[source], skip_special_tokens=True)
    if kind == "wordpiece":
        source, decoded, texts = source.lower(), texts, [text.lower() for text in guard.finish(texts)]
        assert [plain(text).replace(" ", "") for text in texts] == [plain(t).lower().replace(" ", "") for t in decoded]
    else:
        assert guard.finish(texts) == texts
    for text in texts:
        assert numbers(text) <= numbers(source), text
        assert identifiers(text) <= identifiers(source), text
        assert terms(text) <= terms(source), text


def refused_at(guard, ids, width):
    for length in range(1, len(ids)):
        if guard(torch.tensor([ids[:length]]), torch.zeros(1, width))[0, ids[length]] == -math.inf:
            return length
    return None


def accepts(tokenizer, source, output, **settings):
    labels = tokenizer(source, text_target=output, add_special_tokens=False, verbose=False)["labels"]
    ids = [tokenizer.pad_token_id, *labels, end_id(tokenizer)]
    return refused_at(VerbatimLogitsProcessor(tokenizer, source, **settings), ids, tokenizer.first_oov_id + 16) is None


@settings(max_examples=8)
@given(parts=st.lists(st.sampled_from(VALUES + WORDS), min_size=1, max_size=6), seed=st.integers(0, 999))
def test_any_order_of_the_sources_parts_is_let_through(kind, tokenizer, parts, seed):
    if kind == "word-ends":  # A slot has no end mark, and runs into the next word.
        parts = [part for part in parts if not tokenizer.find_oovs(part)] or ["a"]
    output = " ".join(random.Random(seed).choices(parts, k=4))
    assert accepts(tokenizer, " ".join(parts), output, terms=["cat", "the mat", "北京", "B12"])


@pytest.fixture(scope="module")
def byte_level():
    return PointerGeneratorTokenizer(BUILDERS["byte-level"]())


@pytest.fixture(scope="module", params=["clean-up", "byte-level"])
def spelling_tokenizer(request):
    backbone = BUILDERS[request.param]()
    return PointerGeneratorTokenizer(backbone, max_oovs=16)


@pytest.mark.parametrize(
    ("source", "allowed", "refused"),
    [
        ("1987", ["1987.", "(1987)", "１９８７", "1987-1987", "1987-gad"], ["198", "19870", "987", "1987.1", "A1987"]),
        ("3.5", ["3.5, 3.5"], ["35", "3", "5", "3.", "3,5", "3.55", "3. 5"]),
        ("京都于１９８７年", ["1987年", "京都于１９８７"], ["１９８", "1987８"]),
        ("２０２１年", ["２０２１年", "2021"], ["２０２", "２００"]),
        ("12，15", ["12", "15", "12,15"], ["1215", "12.15", "15,12"]),
        ("A-1042", ["A-1042.", "1042", "A 1042", "A-B"], ["B-1042", "A-104", "A1042", "a-1042", "A-1042-B", "BA-1042"]),
        ("v2.13.0", ["v2.13.0.", "2.13.0"], ["v2.13", "v2.13.1", "v2", "13"]),
        ("2021-03-04", ["2021", "2021-03-04"], ["2021-04-03", "2021-3-4"]),
        ("5 mg", ["5 mg", "5mg", "5 men", "5 to"], ["5 m", "5 t"]),
        ("5mg", ["5 mg", "5mg/dose"], ["5g", "5m"]),
        ("a", ["a cat-dog, a.", ""], ["0", "a1"]),
    ],
)
def test_cases(spelling_tokenizer, source, allowed, refused):
    assert [text for text in allowed + refused if accepts(spelling_tokenizer, source, text)] == allowed


@pytest.mark.parametrize(
    ("source", "allowed", "refused"),
    [
        ("take .5 mg", [".5 mg", "0.5 mg", "0.5 milligrams", "see p.0.5"], ["5 g", "5 mg", ".5 g", "5"]),
        ("5 mg", ["5mg", "5", "five milligrams", "5 mg/day", "No.5"], ["5 g", "5 ml", ".5 mg", "one gram"]),
        ("it is -5", ["-5", "at −5", "minus 5", "minus five"], ["5", "five", "is 5"]),
        ("5 and 7", ["5-7", "5 -7", "- 5", "5 to 7"], ["-5", "is -7", "minus 5", "5%", "$5", "5 million"]),
        ("from 8% to 9%", ["8%-9%", "8 percent", "9 per cent", "8", "8 to 9%"], ["8 kg", "$8"]),
        ("5 million", ["5,000,000", "5000000", "five million", "5m"], ["5 billion", "5", "5 cats", "five billion"]),
        ("5,000,000", ["5 million", "five million"], ["5 thousand", "a million"]),
        ("twelve", ["12", "Twelve", "12th", "one of them", "a second"], ["thirteen", "13", "twelve hundred", "two"]),
        ("25 and 205", ["twenty-five", "two hundred and five"], ["twenty", "twenty-six", "five", "two hundred"]),
        ("20 and 5", ["twenty or five"], ["twenty five", "twenty-one"]),
        ("€19 million in 2019, and $5", ["19 million euros", "in 2019 $5", "€19m"], ["$19 million", "€19", "€5"]),
        ("EUR 19", ["€19", "19 euros"], ["USD 19", "19 dollars"]),
        ("a tenant, 8 percentage points", ["tenant", "8 percentage points"], ["ten", "8 percent", "8%"]),
        ("up 5% or 5.5", ["5 percent", "5%"], ["5 percentage points", "5 basis points", "5% points"]),
        ("1/2 cup", ["1/2 cup", "0.5 cups", "half a cup"], ["2 cups", "1 cup", "two"]),
        ("1 egg, 2 cups, 24/7", ["1-2", "24/7"], ["1/2 cups"]),
        ("1 1/2 cups, 1/4 mile", ["1 1/2 cups", "1.5 cups", "1/4 mile"], ["1/2 cups", "1 1/4"]),
        ("a rate of 1e-5", ["1e-5", "0.00001"], ["1e5", "5", "1"]),
        ("at 4 pm", ["4pm", "4:00 pm", "4 p.m.", "4"], ["4 am", "16:00"]),
        (
            "一万二千人，增长8%",
            ["12000人", "1.2万", "百分之八", "一些", "四川"],
            ["一万三千", "12人", "三人", "百分之九"],
        ),
        ("3.5亿元，2019年到2020年", ["350,000,000", "三亿五千万", "2019年-2020年"], ["3.5万", "3.5亿美元", "3.5"]),
        ("a cat", ["a tenant", "often", "millionaire", "the first half"], ["ten", "cent vingt", "one hundred"]),
        ("bis 2022 um -0,8 %", ["bis 2022 -0,8 %", "minus 0,8 Prozent"], ["um 0,8 %"]),
        ("5 miles in 1922", ["5 milestones", "5 Miles", "1922 T. S. Eliot"], ["5 miles per hour", "1922 m euros"]),
        ("between one hundred and two hundred", ["between one hundred and two hundred"], ["one hundred and two"]),
        ("Es sind nicht mehr als zwölf", ["12", "zwölf"], ["dreizehn", "zwölf Millionen"]),
    ],
)
def test_values_are_read_while_decoding_and_in_a_finished_text(byte_level, source, allowed, refused):
    tokenizer, texts = byte_level, allowed + refused
    assert [text for text in texts if accepts(tokenizer, source, text)] == allowed
    finished = VerbatimLogitsProcessor(tokenizer, source).finish(texts)
    assert [text for text, kept in zip(texts, finished, strict=True) if text == kept] == allowed


def test_a_translation_has_its_own_words_for_a_scale(byte_level):
    tokenizer = byte_level
    allowed, refused = ["5 Milliarden", "50亿", "5 miliardów"], ["5 million", "5万", "6 Milliarden"]
    assert [text for text in allowed + refused if accepts(tokenizer, "5 billion", text, separators=True)] == allowed
    assert accepts(tokenizer, "Es sind nicht mehr als 5 Milliarden", "5 billion", separators=True)


def test_separators_may_change_but_not_digits(spelling_tokenizer):
    allowed, refused = ["2.200,5", "2200,5", "2,200.5", "3,5"], ["22005", "2.200,6", "22,005", "220,05", "35", "2.200"]
    texts = allowed + refused
    assert [text for text in texts if accepts(spelling_tokenizer, "2,200.5 3.5", text, separators=True)] == allowed
    assert [text for text in texts if accepts(spelling_tokenizer, "2,200.5 3.5", text)] == ["2,200.5"]


@pytest.mark.parametrize(
    ("source", "allowed", "refused"),
    [
        ("at 4 pm", ["16.00", "16:00", "16", "16h", "4"], ["17.00", "16.30", "16:30", "1600"]),
        ("7:45 p.m.", ["19.45", "19:45", "19h45", "7.45"], ["19.00", "18:45"]),
        ("um 19.45 Uhr", ["7:45 pm", "7:45pm", "7.45 pm", "19:45"], ["8:45", "7:45am"]),
        ("16:00", ["4 pm", "4pm", "4:00"], ["5 pm"]),
        ("下午4点", ["16:00", "4 pm"], ["5"]),
        ("4 cats cost 19.45", ["4", "19,45"], ["16", "4.00", "7", "7.45"]),
    ],
)
def test_a_time_may_be_on_either_clock(byte_level, source, allowed, refused):
    tokenizer, texts = byte_level, allowed + refused
    assert [text for text in texts if accepts(tokenizer, source, text, separators=True)] == allowed


@pytest.mark.parametrize(
    ("source", "allowed", "refused"),
    [
        ("a dog", ["a dog", "the dog", "scat", "ca t"], ["cat", "a cat.", "the mat", "the  mat"]),
        ("The Mat", ["the mat"], ["cat"]),
        ("cats", ["cats"], ["cat", "cat s", "cat."]),
        ("北 a 京", ["京 北"], ["北 京"]),
    ],
)
def test_terms(spelling_tokenizer, source, allowed, refused):
    assert [text for text in allowed + refused if accepts(spelling_tokenizer, source, text, terms=TERMS)] == allowed


@pytest.mark.parametrize(
    ("clean_up", "tokens", "at"),
    [
        (True, ["▁", "3", "▁.", "5"], 4),
        (True, ["▁", "3", "▁", ".", "5"], 5),
        (False, ["▁", "3", "▁.", "▁", "5"], None),
        (False, ["▁", "3", "<unk>", "5"], 4),
    ],
)
def test_digits_that_decoding_joins_are_one_number(clean_up, tokens, at):
    tokenizer = unigram(clean_up)
    ids = tokenizer.convert_tokens_to_ids(["<pad>", *tokens, "</s>"])
    assert refused_at(VerbatimLogitsProcessor(tokenizer, "3 and 5"), ids, len(tokenizer)) == at


def test_a_number_is_not_begun_that_the_vocabulary_cannot_finish():
    tokenizer = build_word_tokenizer(["19 1987 cat"], segment="space")
    scores = VerbatimLogitsProcessor(tokenizer, "1987")(torch.tensor([[0]]), torch.zeros(1, len(tokenizer)))
    assert scores[0, tokenizer.convert_tokens_to_ids(["19", "1987", "cat"])].tolist() == [-math.inf, 0, 0]


def test_a_token_that_is_a_whole_numeral_is_stopped_unless_the_source_lengthens_it():
    pieces = [*SPECIAL.values(), "▁ten", "▁t", *"▁tena"]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=2))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, **SPECIAL)
    ids = tokenizer.convert_tokens_to_ids(["<pad>", "▁ten", *"ant", "</s>"])
    found = [refused_at(VerbatimLogitsProcessor(tokenizer, each), ids, len(tokenizer)) for each in ("a", "a tenant")]
    assert found == [1, None]


PHRASES = "5|19|7|3.5|1987|five|twenty|one|hundred|million|and|m|mg|g|b|miles|per hour|euros|percent|%|$|€|USD|minus|pm"
PHRASES += "|am|A|men|三|十|万|八|人|年|百分之|-|.|,|:|("


@pytest.mark.parametrize(
    "source",
    [
        "The dose of 5 mg fell to -7 in 1987, and one of the twenty had 3.5 miles of A-19.",
        "It was €19 million or $5 at 7 pm, and 3.5% of the rest.",
        "1987年，三十人增长8%，共3.5万元。",
    ],
)
def test_what_the_masks_allow_of_signs_scales_and_units_the_reader_finds_right(byte_level, source):
    guard, draw, texts = VerbatimLogitsProcessor(byte_level, source), random.Random(0), []
    (constraint,) = guard.constraints_of(1)[0]
    for _ in range(150):
        text, place = "", constraint.start
        for _ in range(20):
            more, after = draw.choice(["", " ", " "]) + draw.choice(PHRASES.split("|")), place
            for id_ in byte_level(more, add_special_tokens=False)["input_ids"]:
                after = after and constraint.choices(after).allowed[id_] and constraint.step(after, id_)
            if after:
                text, place = text + more, after
                texts += [text] if constraint.choices(place).allowed[byte_level.eos_token_id] else []
    assert sum(bool(numbers(text)) for text in texts) > 100
    assert [text for text in texts if constraint.report(text).notes] == []


def test_wordpiece_values_get_the_sources_spacing_back():
    guard = VerbatimLogitsProcessor(wordpiece(), "3.5 on March 5, 1987")
    assert guard.finish(["a 3. 5 cat", "北京5,1987"]) == ["a 3.5 cat", "北京5, 1987"]
