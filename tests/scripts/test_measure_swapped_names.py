import runpy
from pathlib import Path

import tiny

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts/measure_swapped_names.py"))


def test_the_last_name_that_was_read_is_swapped_wherever_it_stands_whole():
    assert SCRIPT["name_in"]("Town in Oslo, Viken, Norway", "Town of Viken near Oslo") == "Viken"
    assert SCRIPT["name_in"]("Town in Norway", "Town of Viken") is None
    assert SCRIPT["with_name"]("Oslo, Osloer (Oslo)", "Oslo", "京都") == "京都, Osloer (京都)"


def test_only_whole_names_count():
    rows = [["Łódź", "in Łódź", "in Łódź"], ["Łódź", "in Łódź.", "in ód."], ["Oslo", "in Osloo", "in Osloo"]]
    assert SCRIPT["cell"](rows) == "66.7 (33.3) of 3"


def test_a_saved_model_gets_a_row_of_the_table(tmp_path):
    model, tokenizer = tiny.wrapped(max_source_length=32)
    model.generation_config.max_new_tokens = 4
    for part in model, tokenizer:
        part.save_pretrained(tmp_path)
    measured = SCRIPT["measure"](str(tmp_path), tiny.SOURCES, 1)
    assert len(measured["outputs"]) == 3
    assert SCRIPT["table"]({"one": measured, "two": measured}, tiny.TARGETS).endswith("| +0.0 to +0.0 |")
