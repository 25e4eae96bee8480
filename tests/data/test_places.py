import pytest

from pgn_hf.data.places import replacing_in


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_files_enter_a_folder_only_once_all_are_whole(tmp_path):
    for name in ("weights", "shard", "notes"):
        (tmp_path / name).write_text("old")
    before, stale = contents(tmp_path), [tmp_path / "weights", tmp_path / "shard"]
    with pytest.raises(KeyboardInterrupt), replacing_in(tmp_path, stale) as drafts:
        (drafts / "weights").write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == before

    with replacing_in(tmp_path, stale) as drafts:
        (drafts / "weights").write_text("new")
        (drafts / "inner").mkdir()
        (drafts / "inner/more").write_text("new")
    assert contents(tmp_path) == {"weights": "new", "inner/more": "new", "notes": "old"}


def test_a_link_in_the_folder_is_replaced_and_not_what_it_leads_to(tmp_path):
    (tmp_path / "cached").write_text("old")
    (folder := tmp_path / "model").mkdir()
    (folder / "weights").symlink_to(tmp_path / "cached")
    with replacing_in(folder) as drafts:
        (drafts / "weights").write_text("new")
    assert contents(tmp_path) == {"cached": "old", "model/weights": "new"}
