"""Uploads to the Hub that carry no token, local path or pickle."""

import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import httpx

from ..loading.damage import MODEL_FILES

# `training_args.bin` is a pickle with `hub_token` in it. Trainer's state and TensorBoard's logs hold local paths.
PRIVATE_FILES = ("*.bin", "*.pt", "*.pth", "*.pkl", "trainer_state.json", "*.tfevents.*")
_FLAGS = ("hub_model_id", "hub_token", "hub_private_repo", "hub_revision", "hub_strategy", "hub_always_push")


@dataclass
class Destination:
    """Where `pgn-hf train --push-to-hub` sends its finished folder."""

    repo_id: str
    private: bool | None = None
    revision: str | None = None
    token: str | None = field(default=None, repr=False)

    def create(self) -> None:
        """Before training, so that a bad name or token costs no run. This adds the user's name to a bare `repo_id`."""
        api = HfApi(token=self.token)
        fix = "Check `hub_model_id` and the network, and log in with `hf auth login` and a token that may write."
        with _explained(f"Cannot create {self.repo_id} on the Hub. {fix}"):
            self.repo_id = api.create_repo(self.repo_id, private=self.private, exist_ok=True).repo_id
            if self.private and not api.model_info(self.repo_id).private:
                raise ValueError(
                    f"{self.repo_id} exists and is public, which `hub_private_repo` can't change. "
                    "Make it private on the Hub, or choose another `hub_model_id`."
                )
            if self.revision is not None:
                api.create_branch(self.repo_id, branch=self.revision, exist_ok=True)
            if self._old_model(api):
                warnings.warn(
                    f"{self.repo_id} holds a model already. This run will replace it, and the repo's history keep it. "
                    "To push elsewhere, stop now and give `hub_model_id`.",
                    stacklevel=2,
                )

    def upload(self, folder: Path, files: Iterable[str]) -> None:
        """Only the named files go: the folder also has checkpoints, and whatever the user keeps there."""
        fix = f"The model is safe in {folder}. To try again, repeat the command with `resume`."
        with _explained(f"The upload to {self.repo_id} failed. {fix}"):
            api = HfApi(token=self.token)
            api.upload_folder(
                repo_id=self.repo_id,
                folder_path=folder,
                allow_patterns=list(files),
                delete_patterns=self._old_model(api),
                revision=self.revision,
                commit_message="Upload the trained model and its card",
            )

    def _old_model(self, api: HfApi) -> list[str]:
        """The files that would be loaded with the new model's, if they stayed. Those in subfolders are not."""
        files = api.list_repo_files(self.repo_id, revision=self.revision)
        return [file for file in files if "/" not in file and any(map(Path(file).match, MODEL_FILES))]


def take_destination(given: dict[str, Any]) -> Destination | None:
    """Take the Hub's settings out of Trainer's. It would push a card of its own, and pickle the token."""
    settings = {name: given.pop(name) for name in _FLAGS if name in given}
    if not given.pop("push_to_hub", False):
        if settings:
            raise ValueError(f"`{next(iter(settings))}` goes with `push_to_hub`.")
        return None
    if settings.get("hub_strategy", "end") != "end" or settings.get("hub_always_push"):
        raise ValueError("`push_to_hub` uploads once, at the end. Drop `hub_strategy` and `hub_always_push`.")
    return Destination(
        settings.get("hub_model_id") or Path(given["output_dir"]).resolve().name,
        settings.get("hub_private_repo"),
        settings.get("hub_revision"),
        settings.get("hub_token"),
    )


def prepare_trainer_push(folder: Path, step: int) -> None:
    """Trainer is about to upload all of `folder`. Keep its private files back, and add what a model needs to load."""
    folder.mkdir(parents=True, exist_ok=True)
    ignore_file = folder / ".gitignore"
    lines = ignore_file.read_text(encoding="utf-8").splitlines() if ignore_file.exists() else []
    lines += [pattern for pattern in PRIVATE_FILES if pattern not in lines]
    ignore_file.write_text("\n".join(lines) + "\n", encoding="utf-8")
    # In mid-run, Trainer takes the weights and configs from the checkpoint, but not the code or a collator's tokenizer.
    for path in folder.glob(f"checkpoint-{step}/*"):
        if path.is_file() and not any(map(path.match, (*PRIVATE_FILES, "*.safetensors", "README.md"))):
            shutil.copy(path, folder)


@contextmanager
def _explained(message: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, HFValidationError, OSError) as error:
        raise OSError(f"{message} ({' '.join(str(error).split())})") from error
