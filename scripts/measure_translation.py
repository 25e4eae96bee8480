"""Measure `pointer-translation` beside the stock model. docs/benchmarks.md has the commands."""

import argparse
import json
import re
import resource
import time
import warnings
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import sacrebleu
import torch
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

import pgn_hf  # noqa: F401 (registers the pipeline)

# These patterns are the judge, so they share nothing with the product's.
PLACEHOLDER = re.compile(r"%\([^)]*\)[a-z]|%[sdr%]|\{[^{}]*\}")
TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
TERM = re.compile(r'<g id="(\d+)">(.*?)</g>')
EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RELATED = 0.5
"""The least cosine between a source's embedding and its translation's. The product has no such test."""


def stock(name, texts):
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    order, outputs = sorted(range(len(texts)), key=lambda row: len(texts[row])), {}
    for start in range(0, len(order), 32):
        rows = order[start : start + 32]
        batch = tokenizer(["translate English to German: " + texts[row] for row in rows], padding=True)
        ids = model.generate(**batch.convert_to_tensors("pt"), max_new_tokens=256)
        outputs |= zip(rows, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True)
    return [outputs[row] for row in range(len(texts))]


def texts_of(results):
    return [result["translation_text"] for result in results]


def kinds(results):
    return dict(Counter(note["kind"] for result in results for note in result["notes"]))


def chrf(outputs, targets):
    return round(sacrebleu.corpus_chrf(outputs, [targets]).score, 2)


def similarities(sources, *systems):
    model, tokenizer = AutoModel.from_pretrained(EMBEDDER), AutoTokenizer.from_pretrained(EMBEDDER)

    @torch.no_grad()
    def embedded(texts):
        batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        return (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)

    read = embedded(sources)
    return [torch.cosine_similarity(read, embedded(outputs)).tolist() for outputs in systems]


def everyday(translate, name, sources, _targets):
    """There are no references, so another model tells what is unrelated."""
    results, theirs = translate(sources), stock(name, sources)
    for_stock, for_ours = similarities(sources, theirs, texts_of(results))
    counts = Counter()
    for source, result, cosine in zip(sources, results, for_ours, strict=True):
        verdict = "noted" if result["notes"] else "unrelated" if cosine < RELATED else "translated"
        counts[verdict] += 1
        print(f"{verdict} {cosine:.2f} {source} -> {result['translation_text']}")
    print(f"stock: {sum(cosine < RELATED for cosine in for_stock)} of {len(sources)} unrelated\nours: {dict(counts)}")


def cost(translate, _name, sources, targets):
    """Run it on two versions to compare them. It needs no stock model."""
    translate("The first call measures 2 things.")
    start = time.process_time()
    results = translate(sources, markup="html" if all(map(TERM.search, sources)) else None)
    seconds, noted = time.process_time() - start, [row for row, result in enumerate(results) if result["notes"]]
    outputs, references = ([TAG.sub("", text) for text in side] for side in (texts_of(results), targets))
    print(f"{seconds:.1f} s of CPU, chrF without tags {chrf(outputs, references)}, notes in rows {noted}")
    print(kinds(results))


def catalogues(translate, name, sources, targets):
    def literal(text):
        return sorted(PLACEHOLDER.findall(text) + TAG.findall(text))

    results = translate(sources)
    for system, outputs in ("stock", stock(name, sources)), ("ours", texts_of(results)):
        kept = sum(literal(source) == literal(output) for source, output in zip(sources, outputs, strict=True))
        print(f"{system}: {kept} of {len(sources)} keep their placeholders and tags, chrF {chrf(outputs, targets)}")
    print(kinds(results))


def glossary(translate, name, sources, targets):
    plain, references = ([TAG.sub("", text) for text in side] for side in (sources, targets))
    entries = [
        {term: dict(TERM.findall(target))[number] for number, term in TERM.findall(source)}
        for source, target in zip(sources, targets, strict=True)
    ]
    results = [translate(text, glossary=own)[0] for text, own in zip(plain, entries, strict=True)]
    for system, outputs in ("stock", stock(name, plain)), ("ours", texts_of(results)):
        pairs = zip(outputs, entries, strict=True)
        found = [term.casefold() in output.casefold() for output, own in pairs for term in own.values()]
        bleu = sacrebleu.corpus_bleu(outputs, [references]).score
        print(f"{system}: {sum(found)} of {len(found)} terms are there letter for letter, BLEU {bleu:.1f}")
    print(kinds(results))


def markup(translate, _name, sources, targets):
    def tags(text):
        return sorted((each.tag, *each.attrib.items()) for each in ElementTree.fromstring(f"<p>{text}</p>").iter())

    plain, references = ([TAG.sub("", text) for text in side] for side in (sources, targets))
    results = translate(sources, markup="html")
    outputs = texts_of(results)
    same = sum(tags(source) == tags(output) for source, output in zip(sources, outputs, strict=True))
    print(f"{same} of {len(sources)} are well formed, with their source's tags")
    with_tags, without = [TAG.sub("", output) for output in outputs], texts_of(translate(plain))
    print(f"chrF without the tags {chrf(with_tags, references)}, of the plain text {chrf(without, references)}")
    print(kinds(results))


def growth(translate, _name, sources, _targets):
    """Each sentence gets a number of its own, so that none is translated only once."""
    short = sorted(sources, key=len)[:250]
    translate(short[:32])
    for count in 1_000, 10_000:
        text = "\n\n".join(f"{short[row % len(short)].rstrip('.')} ({row})." for row in range(count))
        start = time.process_time()
        translate(text, markup="markdown")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{count:,} paragraphs: {time.process_time() - start:.0f} s of CPU, peak {peak:,} MiB")


def main():
    jobs = {job.__name__: job for job in (everyday, cost, catalogues, glossary, markup, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("file", type=Path, help="JSON Lines with an English source and a German target, or a .txt")
    parser.add_argument("--model", default="google-t5/t5-small")
    arguments = parser.parse_args()
    lines, is_text = arguments.file.read_text(encoding="utf-8").splitlines(), arguments.file.suffix == ".txt"
    rows = [{"source": line, "target": None} if is_text else json.loads(line) for line in lines]
    warnings.simplefilter("ignore", UserWarning)
    translate = pipeline("pointer-translation", model=arguments.model, tgt_lang="de")
    jobs[arguments.job](translate, arguments.model, *([row[side] for row in rows] for side in ("source", "target")))


if __name__ == "__main__":
    main()
