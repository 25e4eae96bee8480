from translators import texts, translated


def test_no_lines_are_joined():
    lines = ["The bus was late, and so we walked home through", "the park, where it started to rain."]
    assert texts("\n".join(lines), "text") == lines


def test_bullets_and_indentation_stay_outside():
    source = "Steps\n\n\t1. open the door of the old house and\n\t- go in \n"
    assert texts(source, "text") == ["Steps", "open the door of the old house and", "go in"]
    assert translated(source, "text") == source.upper()
