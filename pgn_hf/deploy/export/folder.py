"""Writes the exported folder. Its files take their place only once they have passed the check."""

import json
import logging
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template
from transformers import PreTrainedModel

from ...data.places import replacing_in, writing
from ...inference.settings import resolve
from ...modeling.architecture import TappedArchitecture
from ...modeling.backbones import ARCHITECTURES
from ...modeling.tokenization_pointer_generator import PointerGeneratorTokenizer
from . import run
from .check import PROBES, Agreement, Reference
from .graphs import GRAPHS, OPSET, write_graphs
from .settings import search_settings, tokenizer_settings


def check_output_dir(folder: Path, overwrite: bool) -> None:
    """Only an earlier export is ever replaced: a checkpoint has a tokenizer.json and a README.md too."""
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Choose another `output_dir`.")
    entries = [path.name for path in folder.glob("*") if not path.name.startswith(".")]
    is_export = {*GRAPHS, "run.py"} <= set(entries)
    if entries and not (is_export and overwrite):
        hint = ", or `overwrite` to replace that export" if is_export else ""
        raise FileExistsError(f"{folder} is not empty (it has {min(entries)}). Choose another `output_dir`{hint}.")


def export(
    model: PreTrainedModel,
    tokenizer: PointerGeneratorTokenizer,
    folder: Path,
    options: Mapping[str, Any],
    *,
    int8: bool = False,
    texts: Sequence[str] = (),
    report: Callable[[str], object] = lambda stage: None,
) -> Agreement:
    """`options` are the pipeline's, and `texts` those to compare on. This puts the model in float32."""
    _check_model(model)
    model.float().eval()
    settings = resolve(model, tokenizer, [options])
    of_runner: dict[str, Any] = {
        "prefix": settings.prefix,
        "search": search_settings(model, settings.generation),
        "tokenizer": tokenizer_settings(tokenizer, settings),
    }
    saved_tokenizer = tokenizer.backbone_tokenizer.backend_tokenizer.to_str()
    with writing(folder), replacing_in(folder, stale=[folder / f"{graph}.data" for graph in GRAPHS]) as staging:
        reference = Reference(model, tokenizer, settings, [text for text in texts if text.strip()] or PROBES)
        reference.check_tokenizer(run.SlotTokenizer(saved_tokenizer, of_runner["tokenizer"]))
        (staging / "tokenizer.json").write_text(saved_tokenizer, "utf-8")
        (staging / "settings.json").write_text(json.dumps(of_runner, indent=2) + "\n", "utf-8")
        shutil.copyfile(run.__file__, staging / "run.py")

        report("Tracing the graphs")
        with _quiet():
            write_graphs(model, settings.generation, staging)
            if int8:
                from .int8 import quantize

                for graph in GRAPHS:
                    quantize(staging / graph)
        report("Comparing them with the torch model")
        exported = run.Model(staging)
        agreement = reference.compare(exported)
        agreement.check(int8)
        (staging / "README.md").write_text(_readme(exported, agreement, int8), "utf-8")
        del exported  # Windows can't move a file that is open.
    return agreement


def _check_model(model: PreTrainedModel) -> None:
    if not model.config.is_encoder_decoder:
        raise ValueError(
            "A decoder-only model can't be exported: the exported folder runs an encoder's and a decoder's graph, and "
            "no chat template. Deploy it with pgn-hf serve."
        )
    if model.config.no_copy:
        raise ValueError("This model was trained without a copy head. Export one that has a head, or use pgn-hf serve.")
    if not isinstance(model.architecture, TappedArchitecture):
        kinds = ", ".join(name for name, each in ARCHITECTURES.items() if isinstance(each, TappedArchitecture))
        raise ValueError(
            f"A {model.config.backbone_config.model_type!r} backbone can't be exported. "
            f"Deploy it with pgn-hf serve. These can: {kinds}."
        )


def _readme(exported: run.Model, agreement: Agreement, int8: bool) -> str:
    template = Path(__file__).with_name("README.md.jinja").read_text("utf-8")
    return Template(template, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True).render(
        encoder=exported.encoder.session,
        decoder=exported.decoder.session,
        search=exported.settings["search"],
        agreement=agreement,
        int8=int8,
        opset=OPSET,
        versions={name: version(name) for name in ("pgn_hf", "onnxruntime", "tokenizers")},
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantizer write pages about their own insides. The check tells whether all went well."""
    before, handler = logging.root.manager.disable, logging.NullHandler()
    logging.root.addHandler(handler)  # Without one, importing the quantizer turns on every library's INFO lines.
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
        logging.root.removeHandler(handler)
