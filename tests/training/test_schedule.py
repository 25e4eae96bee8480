import pytest

from pgn_hf.training.schedule import fit_to_data, training_arguments


@pytest.mark.parametrize(
    ("given", "rows", "validate", "save", "keeps_best"),
    [
        ({}, 20, 100, 100, True),
        ({}, 8000, 500, 500, True),
        ({}, 10**6, 1000, 1000, True),
        ({"save_steps": 5}, 20, 5, 5, True),
        ({"eval_steps": 7}, 20, 7, 7, True),
        ({"eval_steps": 7, "save_steps": 5}, 20, 7, 5, False),
        ({"save_strategy": "epoch"}, 20, "epoch", "epoch", True),
        ({"eval_strategy": "epoch", "save_steps": 5}, 20, "epoch", 5, False),
        ({"save_strategy": "no"}, 20, 100, "no", False),
        ({"eval_strategy": "no"}, 20, "no", 100, False),
        ({"save_strategy": "best"}, 20, 100, "best", True),
    ],
    ids=str,
)
def test_validating_and_saving_follow_each_other(given, rows, validate, save, keeps_best):
    args = training_arguments(given)
    fit_to_data(args, given, rows)
    assert (args.eval_steps if args.eval_strategy == "steps" else args.eval_strategy) == validate
    assert (args.save_steps if args.save_strategy == "steps" else args.save_strategy) == save
    assert args.load_best_model_at_end == keeps_best


@pytest.mark.parametrize(("given", "warmup"), [({"max_steps": 1}, 0), ({"max_steps": 300}, 15), ({}, 150)])
def test_warm_up_is_a_twentieth_rounded_down(given, warmup):
    args = training_arguments(given)
    fit_to_data(args, given, 16_000)
    assert args.warmup_steps == warmup


@pytest.mark.parametrize(
    ("steps_per_epoch", "epochs", "interval"), [(1, 300, 100), (200, 10, 400), (10_000, 5, 5000), (100_000, 2, 5000)]
)
def test_the_length_of_a_new_lstms_run_fits_the_data(steps_per_epoch, epochs, interval):
    for given, expected in ({"num_train_epochs": 3, "eval_steps": 7}, (3, 7)), ({}, (epochs, interval)):
        args = training_arguments(given)
        fit_to_data(args, given, 16 * steps_per_epoch, is_new=True)
        assert (args.num_train_epochs, args.eval_steps) == expected
