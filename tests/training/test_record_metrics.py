from datetime import date

from pgn_hf.training.record_metrics import record_report


def test_pairs_are_counted_by_field_and_a_row_without_a_field_can_have_a_spurious_value():
    references = [{"shop": "A & B", "total": 9, "items": [{"name": "tea"}, {"name": "tea"}]}, {"day": "2020-01-02"}, {}]
    predictions = [
        {"shop": "A&\nB", "total": 9.0, "items": [{"name": "Tea"}, {"name": "tea"}], "day": None},
        {"day": date(2020, 1, 2), "items": []},
        {"shop": "C", "total": 0},
    ]
    report = record_report(predictions, references)
    fields = report.pop("fields")
    assert report == {"rows": 3, "precision": 57.14, "recall": 80, "f1": 66.67, "labels": 5, "values": 7, "spurious": 2}
    assert {name: (each["f1"], each["spurious"]) for name, each in fields.items()} == {
        "day": (100, 0),
        "items.name": (50, 0),
        "shop": (66.67, 1),
        "total": (66.67, 1),
    }
    assert record_report([{}], [{"shop": "A"}])["precision"] is None
