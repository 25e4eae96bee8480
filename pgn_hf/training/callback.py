"""The copy head's own curves and a safe push to the Hub, for any `Trainer`."""

import inspect
import shutil
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.utils import DEFAULT_IGNORE_PATTERNS, filter_repo_objects
from torch.utils.data import DataLoader, IterableDataset
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..data.places import replacing
from ..loading.damage import MODEL_FILES
from .hub import HubRepo, has_users_words
from .output_dir import CARD_NAME, matching
from .schedule import check_smoothing

# `training_args.bin` is a pickle with `hub_token` in it. Trainer's state and TensorBoard's logs hold local paths.
_PRIVATE_FILES = ("*.bin", "*.pt", "*.pth", "*.pkl", "trainer_state.json", "*.tfevents.*")
_NOT_UPLOADED = ("_*", "checkpoint-*", "training_args.bin", "trainer_state.json", "*.tfevents.*")
_WITHOUT_DATA = (CARD_NAME, "LICENSE*", ".gitignore", ".gitattributes", "*_results.json")


class PointerGeneratorCallback(TrainerCallback):
    """Add `p_gen` and an encoder-decoder's `coverage_loss`, as means over target tokens, to each training log.

    A callback never sees the model's outputs, so both come from one fixed batch of training rows, without dropout.
    Training goes exactly as it would without the callback.

    Before a push to the Hub, it adds the model's code and keeps back pickles, one of which holds the token.
    It refuses a push that would publish a vocabulary made from the data, or a file that is not the model's.

    Args:
        overwrite: Let the first push replace a model or a card that the repo has.
        upload: Patterns for further files of `output_dir` that may go to the Hub.
    """

    def __init__(self, *, overwrite: bool = False, upload: Sequence[str] = ()) -> None:
        self.overwrite, self.upload = overwrite, [upload] if isinstance(upload, str) else upload
        self._checked: TrainingArguments | None = None

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, *_args: Any, **kwargs: Any) -> None:
        model = kwargs["model"]
        head = [weight for name, weight in model.named_parameters() if "copy_head." in name]
        if not head:
            raise ValueError(f"{type(model).__name__} has no copy head. Wrap it with pgn_hf.add_copy_head first.")
        if not any(weight.requires_grad for weight in head):
            warnings.warn('The copy head is frozen. With peft, add modules_to_save=["copy_head"].', stacklevel=2)
        check_smoothing(args, model)
        if args.push_to_hub and state.is_world_process_zero:
            self._check_push(args, **kwargs)
        with torch.random.fork_rng(devices=[]):
            self._batch = _sample(kwargs["train_dataloader"], args.per_device_train_batch_size)

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        model, logs = kwargs["model"], kwargs["logs"]
        if "loss" not in logs:
            return
        batch = {name: value.to(args.device) for name, value in self._batch.items()}
        was_training = model.training
        model.eval()
        values = _measure(model, batch)
        model.train(was_training)
        logs.update(values)
        state.log_history[-1].update(values)  # Trainer has stored a copy of `logs` already.

    def on_push_begin(self, args: TrainingArguments, state: TrainerState, *_args: Any, **kwargs: Any) -> None:
        if not state.is_world_process_zero:
            return
        self._check_push(args, **kwargs)
        folder = Path(args.output_dir)
        folder.mkdir(parents=True, exist_ok=True)
        lines = _ignored(folder)
        with replacing(folder / ".gitignore") as draft:
            draft.write_text("\n".join([*lines, *_PRIVATE_FILES, ""]), encoding="utf-8")
        # In mid-run, Trainer takes a checkpoint's weights and configs, but not its code or a collator's tokenizer.
        checkpoint = folder / f"checkpoint-{state.global_step}"
        for path in checkpoint.glob("*"):
            if path.is_file() and not any(map(path.match, (*_PRIVATE_FILES, "*.safetensors", CARD_NAME))):
                shutil.copy(path, folder)
        if args.hub_strategy in ("checkpoint", "all_checkpoints"):
            # A checkpoint goes in a commit of its own, which is made even if the one with .gitignore has failed.
            (checkpoint / "training_args.bin").unlink(missing_ok=True)

    def _check_push(self, args: TrainingArguments, model: Any, **kwargs: Any) -> None:
        collator = getattr(kwargs["train_dataloader"], "collate_fn", None)
        tokenizer = kwargs["processing_class"] or getattr(collator, "tokenizer", None)
        if others := _other_files(Path(args.output_dir), model, tokenizer, self.upload):
            raise ValueError(
                f"Trainer uploads all of {args.output_dir}, and {others[0]} there is no part of the model. "
                f"Move it, start its name with _, or publish it with PointerGeneratorCallback(upload={others[:1]})."
            )
        if self._checked is args:  # The repo's model is this run's by now, and a lost connection mustn't stop it.
            return
        repo = HubRepo.of(vars(args), self.overwrite)
        repo.has_users_words = has_users_words(model, tokenizer)
        if args.push_to_hub:  # Trainer has made the repo, and this only gives its full name.
            repo.create()
        try:
            repo.check()
        except FileExistsError as error:
            raise FileExistsError(f"{error} That is PointerGeneratorCallback(overwrite=True).") from None
        self._checked = args


@torch.no_grad()
def _measure(model: Any, batch: dict[str, torch.Tensor]) -> dict[str, float]:
    scored = batch["labels"] != -100
    if model.config.is_encoder_decoder:
        output = model(**batch)
        return {"p_gen": output.p_gen[scored].mean().item(), "coverage_loss": output.coverage_loss.item()}
    # A decoder-only model predicts a label at the position before it, and needs no logits for the prompt.
    steps = scored[:, 1:].any(0).nonzero()[:, 0]
    return {"p_gen": model(**batch, logits_to_keep=steps).p_gen[scored[:, steps + 1]].mean().item()}


def _ignored(folder: Path) -> list[str]:
    """The user's own lines of .gitignore."""
    path = folder / ".gitignore"
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return [line for line in lines if line not in _PRIVATE_FILES]


def _other_files(folder: Path, model: Any, tokenizer: Any, allowed: Sequence[str]) -> list[str]:
    """Those that Trainer would upload and that may hold anything: rows, predictions, logs, a script."""
    files = [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*")) if path.is_file()]
    patterns = [*allowed, *_ignored(folder), *_NOT_UPLOADED, *DEFAULT_IGNORE_PATTERNS]
    code = [path.name for path in Path(inspect.getfile(type(model.config))).parent.glob("*.py")]
    vocabulary = getattr(getattr(tokenizer, "backbone_tokenizer", tokenizer), "vocab_files_names", {}).values()
    known = matching(files, (*MODEL_FILES, *code, *vocabulary, *_WITHOUT_DATA))
    return [file for file in filter_repo_objects(files, ignore_patterns=patterns) if file not in known]


def _sample(loader: DataLoader, size: int) -> dict[str, torch.Tensor]:
    """Collate rows from all over the data. Iterating over the loader itself would move its sampler on."""
    data: Any = loader.dataset
    if isinstance(data, IterableDataset):
        rows = list(islice(data, size))
    else:
        size = min(size, len(data))
        rows = [data[index * len(data) // size] for index in range(size)]
    return {name: value for name, value in loader.collate_fn(rows).items() if isinstance(value, torch.Tensor)}
