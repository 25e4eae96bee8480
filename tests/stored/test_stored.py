"""Every release must open the checkpoints of every earlier one. Never edit them, or their expected outputs."""

import json
import shutil
from pathlib import Path

import pytest
from stored.store import EXPECTED, outputs
from stored.store_chat import chat_outputs
from stored.store_records import records_outputs

from pgn_hf.modeling.format_version import FORMAT_VERSION

FOLDERS = sorted(Path(__file__).parent.glob("v*/*"))


@pytest.mark.filterwarnings("ignore:.*outputs were cut")
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_stored_checkpoint_gives_its_stored_outputs(folder, tmp_path):
    # As it was saved, with its copy of the code, in whose place the package's own classes run.
    saved = shutil.copytree(folder, tmp_path / folder.name)
    for code in folder.parents[1].glob(f"{folder.parent.name}-code.zip"):
        shutil.unpack_archive(code, saved)
    stored = json.loads((folder / EXPECTED).read_text(encoding="utf-8"))
    expected = stored["outputs"] | {"losses": pytest.approx(stored["outputs"]["losses"], rel=1e-4)}
    assert outputs(saved, stored["inputs"]) == expected


@pytest.mark.filterwarnings("ignore:.*outputs were cut")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_chat_checkpoint_gives_its_stored_outputs(version):
    folder = Path(__file__).with_name(f"chat-v{version}")
    stored = json.loads((folder / EXPECTED).read_text(encoding="utf-8"))
    expected = stored["outputs"] | {"losses": pytest.approx(stored["outputs"]["losses"], rel=1e-4)}
    assert chat_outputs(folder, stored["inputs"]) == expected


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_checkpoint_of_records_gives_its_stored_results(version):
    folder = Path(__file__).with_name(f"records-v{version}")
    stored = json.loads((folder / EXPECTED).read_text(encoding="utf-8"))
    assert records_outputs(folder, stored["inputs"]) == stored["outputs"]


def test_each_format_version_is_stored():
    assert {folder.parent.name for folder in FOLDERS} == {f"v{number + 1}" for number in range(FORMAT_VERSION)}
