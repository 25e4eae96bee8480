"""One training run: from the user's flags and files to a saved, scored and uploaded checkpoint."""

import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets
from transformers import set_seed
from transformers.utils import logging

from ..data.pairs import Pairs
from ..data.places import WriteError, replacing, staging, writing
from ..loading.models import load
from ..tasks.generation import PointerGeneratorPipeline
from . import output_dir, resuming
from .arguments import LSTM, RunArguments, training_arguments
from .card import CardArguments, build_card
from .decoding import named_settings, set_decoding
from .encoding import encode_splits
from .facts import describe_origin, describe_start, describe_training
from .hub import has_users_words, take_destination
from .lstm import TRAINING_DEFAULTS, LstmArguments
from .models import starting_model
from .output_dir import CARD_NAME, FACTS_NAME, KEPT_NAME, PLOT_NAME
from .plot import plot_curves
from .schedule import fit_to_data, total_steps
from .scoring import predict, score
from .splits import read_splits
from .trainer import build_trainer, fit_to_model, run_trainer

Facts = dict[str, Any]


class TrainingRun:
    """`given` has the settings of Trainer that the user gave, and `say` gets the lines of progress."""

    def __init__(
        self,
        run: RunArguments,
        lstm: LstmArguments,
        card: CardArguments,
        given: dict[str, Any],
        say: Callable[[str], None],
    ) -> None:
        self.run, self.lstm, self.card, self.say = run, lstm, card, say
        self.given = (TRAINING_DEFAULTS if run.model == LSTM else {}) | given
        self.destination = take_destination(self.given, run.overwrite)
        self.args = training_arguments(self.given)
        self.folder = Path(self.args.output_dir)
        logging.disable_progress_bar()
        if self.args.disable_tqdm or self.args.process_index:
            datasets.disable_progress_bars()
        if self.args.process_index:  # Every process reads the same rows, and would say the same of them.
            warnings.simplefilter("ignore", UserWarning)
            self.say, self.destination = lambda _: None, None

    def train(self, splits: dict[str, dict[str, Any]]) -> Facts | None:
        """Train, save and score. `splits` are those of `read_splits`. The main process returns the run's facts."""
        run, args, folder = self.run, self.args, self.folder
        files = [split.get(key) for split in splits.values() for key in ("path", "target_path")]
        output_dir.check_place(folder, [run.model, self.lstm.embeddings, *files])
        checkpoint = resuming.find_checkpoint(folder, run, args.resume_from_checkpoint)
        if checkpoint:
            self.card.go_on_from(resuming.card_flags(folder, checkpoint), folder / CARD_NAME, run.overwrite_output_dir)
        pairs, data_facts = read_splits(splits, run, self.say)
        decoding = named_settings(args.generation_config)
        if run.resume or checkpoint:
            self.say(f"Resuming from {checkpoint}." if checkpoint else "No checkpoint to resume from.")

        goes_on = checkpoint is not None and checkpoint.resolve().parent == folder.resolve()
        is_in_place = run.model != LSTM and Path(run.model).is_dir() and Path(run.model).resolve() == folder.resolve()
        # By the time of a resumed run, `model` may be its result, and adapters would be merged into it twice.
        name = str(folder / KEPT_NAME) if is_in_place and goes_on and (folder / KEPT_NAME).is_dir() else run.model
        set_seed(args.seed)
        model, tokenizer = starting_model(name, run, self.lstm, pairs["train"].rows)
        fit_to_model(args, self.given, run, model)
        fit_to_data(args, self.given, len(pairs["train"].rows), is_new=run.model == LSTM)
        self._open_repo(has_users_words(model, tokenizer))
        encoded = encode_splits(pairs, tokenizer, model, run.max_target_length)
        origin = describe_origin(run, self.lstm, args, model, pairs, decoding)

        if checkpoint == folder:
            if finished := resuming.finished_facts(folder, origin, run.overwrite_output_dir):
                return self._finish(finished, self._pipeline(*load(folder)), pairs["validation"])
            checkpoint = None
        if checkpoint and resuming.check_checkpoint(checkpoint, origin, total_steps(args, len(pairs["train"].rows))):
            args.num_train_epochs, args.max_steps = 0, -1  # Trainer would take one more step, and so only loads.

        set_decoding(model, args, decoding, int(encoded["train"].lengths("labels").min()))
        facts = describe_start(origin, data_facts, encoded, args) | {"card": self.card.flags()}
        if args.should_save:
            self._rehearse(facts, self._pipeline(model, tokenizer), pairs["validation"].first(1))
        use_cache = getattr(model.config, "use_cache", True)  # Trainer switches it off.
        trainer = build_trainer(run, args, model, tokenizer, encoded, pairs)
        trainer.add_callback(resuming.OriginCallback(origin | {"card": self.card.flags()}))
        if args.should_save and not goes_on:
            self._make_room(is_in_place)
        model = run_trainer(trainer, checkpoint)
        model.config.use_cache = use_cache
        if not args.should_save:
            return None

        pipe = self._pipeline(model, tokenizer)
        facts |= describe_training(trainer, is_resumed=checkpoint is not None)
        # Save first: scoring can take long, and an interruption must not cost the model.
        with output_dir.replacing_result(folder, facts) as drafts:
            pipe.save_pretrained(drafts)
            plot_curves(facts["log_history"], drafts / PLOT_NAME)
        return self._finish(facts, pipe, pairs["validation"])

    def upload(self, facts: Facts) -> None:
        if self.destination:
            self.destination.upload(self.folder, [*facts["files"], FACTS_NAME])
            self.say(f"Uploaded to {self.destination.repo_id}.")

    def _pipeline(self, model: Any, tokenizer: Any) -> PointerGeneratorPipeline:
        return PointerGeneratorPipeline(model=model.eval(), tokenizer=tokenizer, device=self.args.device)

    def _open_repo(self, has_users_words: bool) -> None:
        if destination := self.destination:
            destination.has_users_words = has_users_words
            destination.create()
            destination.check()
            is_kept_private = has_users_words and destination.private is None
            why = ", which is private, since the vocabulary has the data's words" if is_kept_private else ""
            self.say(f"The model will go to {destination.repo_id}{why}.")

    def _make_room(self, is_in_place: bool) -> None:
        for earlier in output_dir.checkpoints(self.folder):  # Trainer would mix them with the new ones.
            shutil.rmtree(earlier)
        if is_in_place:
            output_dir.keep_model(self.folder)
            self.say(f"This run will replace its own `model`. A copy of that is in {self.folder / KEPT_NAME}.")

    def _rehearse(self, facts: Facts, pipe: PointerGeneratorPipeline, row: Pairs) -> None:
        """Try the end of the run before its first step, and keep none of it."""
        with warnings.catch_warnings(action="ignore"):  # They would be about an untrained model's output.
            with _trying("Saving", "Check the model's generation_config.json."), staging(self.folder) as drafts:
                with writing(self.folder, only_room=True):
                    pipe.save_pretrained(drafts)
                names = [path.name for path in drafts.iterdir()]
            for path in (self.folder / name for name in (*names, CARD_NAME, PLOT_NAME, FACTS_NAME)):
                if path.is_dir():
                    raise IsADirectoryError(f"{path} is a folder, where this run must write a file. Move it.")
            with _trying("Decoding", "Correct the model's settings with `generation_config`."):
                scores = score(predict(pipe, row, quiet=True, tuned=False), row, pipe.tokenizer, resamples=1)
                build_card(self.folder.name, facts | {"scores": scores}, pipe, self.card)

    def _finish(self, facts: Facts, pipe: PointerGeneratorPipeline, validation: Pairs) -> Facts | None:
        """Score the saved model and write its card."""
        if not self.args.should_save:
            return None
        predictions = predict(pipe, validation, quiet=self.args.disable_tqdm, batch_size=self.args.eval_batch_size)
        facts["scores"] = score(predictions, validation, pipe.tokenizer)
        card = build_card(self.folder.resolve().name, facts, pipe, self.card, self.destination)
        with replacing(self.folder / CARD_NAME) as draft:
            card.save(draft)
        facts |= {"card": self.card.flags(), "files": sorted({*facts["files"], CARD_NAME})}
        output_dir.write_json(self.folder / FACTS_NAME, facts)
        return facts


@contextmanager
def _trying(step: str, fix: str) -> Iterator[None]:
    try:
        yield
    except WriteError:
        raise
    except Exception as error:  # A bad setting can surface as anything, deep in `generate`.
        reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise ValueError(f"{step} would fail after the training, so none was started. {fix} ({reason})") from error
