import json
import random
import re

import lxml.etree
import polib
import pytest
from translators import hostile, rewrite, shouting

from pgn_hf.documents.lock import read_lock, write_lock
from pgn_hf.documents.reader import DocumentFile, parse
from pgn_hf.documents.units import Context
from pgn_hf.documents.updates import Update

TEXTS = {
    "bus": "The bus was late again this morning",
    "rain": "It rained on the way home from school",
    "door": "Please close the door behind you",
    "cake": "We baked a cake for her birthday",
    "moon": "Nobody has seen the far side of the moon",
}
# How each format writes a file, and one text under its key and number.
LAYOUTS = {
    "text": ("{}", "{text}\n"),
    "markdown": ("{}", "{number}. {text}\n\n"),
    "mdx": ("import A from 'a';\n\n{}", "<A>\n  {text}\n</A>\n\n"),
    "html": ("<html><body>{}</body></html>", "<p>{text}</p>"),
    "srt": ("{}", "{number}\n00:00:0{number},000 --> 00:00:0{number},900\n{text}\n\n"),
    "vtt": ("WEBVTT\n\n{}", "00:0{number}.000 --> 00:0{number}.900\n{text}\n\n"),
    "json": ('{{{}\n "z": 1}}', '\n "{key}": "{text}",'),
    "yaml": ("app:\n{}", "  {key}: {text}\n"),
    "android": ("<resources>{}</resources>", '<string name="{key}">{text}</string>\n'),
    "properties": ("{}", "{key}={text}\n"),
}


def file_of(format, texts):
    whole, each = LAYOUTS[format]
    return whole.format("".join(each.format(number=at, key=key, text=texts[key]) for at, key in enumerate(texts, 1)))


class Project:
    """A source, its target and its lock. `read` is what the last update gave the translator."""

    def __init__(self, folder, format, target=None, translator=shouting):
        self.lock, self.format, self.target, self.translator = folder / "lock", format, target, translator

    def update(self, source):
        target = self.target and DocumentFile(self.target, self.format, "target")
        record = read_lock(self.lock, "de").get("a")
        update = Update(DocumentFile(source, self.format, "source"), Context("de"), target, record)
        merged = update.merged(update.write([self.translator(unit) for unit in update.units]))
        write_lock(self.lock, "de", {"a": merged.record} if merged.record else {})
        self.target, self.read = merged.text or self.target, [unit.text for unit in update.units]
        return [finding.kind for finding in merged.findings]

    def edit(self, old, new):
        assert old in self.target
        self.target = self.target.replace(old, new)

    @property
    def texts(self):
        return [unit.text for unit in parse(self.target, self.format, name="target").units]


@pytest.mark.parametrize("format", LAYOUTS)
@pytest.mark.parametrize("seed", range(4))
def test_edits_stay_while_the_source_is_changed_and_shuffled(tmp_path, format, seed):
    project = Project(tmp_path, format)
    project.update(file_of(format, TEXTS))
    project.edit(TEXTS["bus"].upper(), "Der Bus kam zu spät")
    project.edit(TEXTS["door"].upper(), "Tür zu")

    texts = TEXTS | {"door": TEXTS["door"] + " now", "cake": "We baked a pie for her birthday", "new": "Cats sleep"}
    del texts["moon"]
    texts = dict(random.Random(seed).sample(list(texts.items()), len(texts)))
    assert project.update(file_of(format, texts)) == ["outdated"]
    assert sorted(project.read) == [texts["new"], texts["cake"]]
    edits = {"bus": "Der Bus kam zu spät", "door": "Tür zu"}
    assert project.texts == [edits.get(key, text.upper()) for key, text in texts.items()]

    before = project.target, project.lock.read_bytes()
    assert (project.update(file_of(format, texts)), project.read) == (["outdated"], [])
    assert (project.target, project.lock.read_bytes()) == before
    project.edit("Tür zu", "Tür zu, sofort")
    del texts["bus"]
    assert project.update(file_of(format, texts)) == ["edit_dropped"]
    assert "Tür zu, sofort" in project.texts


@pytest.mark.parametrize("format", LAYOUTS)
def test_a_target_with_no_lock_is_peoples_work(tmp_path, format):
    theirs = file_of(format, {key: f"Mein {key}" for key in TEXTS})
    project = Project(tmp_path, format, theirs)
    assert (project.update(file_of(format, TEXTS)), project.read, project.target) == ([], [], theirs)
    assert project.update(file_of(format, {"new": "Cats sleep"} | TEXTS | {"door": "Shut it"})) == ["outdated"]
    assert project.texts == ["CATS SLEEP", *(f"Mein {key}" for key in TEXTS)]


def test_paragraphs_that_cannot_be_paired_are_left_alone(tmp_path):
    project = Project(tmp_path, "markdown", "Eins\n")
    assert (project.update("One\n\nTwo\n"), project.target) == (["outdated"], "Eins\n")


def test_what_people_put_between_paragraphs_stays(tmp_path):
    project = Project(tmp_path, "markdown")
    project.update("# Start\n\nRun this:\n\n```\nsay hello\n```\n\nDone.\n")
    project.edit("say hello", "say hallo")
    project.edit("# START\n", "# Anfang\n\n> Von mir.\n")
    source = "# Start\n\nSee [above](#start).\n\nRun this:\n\n```\nsay hello\n```\n\nDone.\n"
    assert project.update(source) == ["outdated"]  # Both added a paragraph in one place.
    assert project.target == (
        '# <a id="start"></a>Anfang\n\n> Von mir.\n\nSEE [ABOVE](#start).\n\n'
        "RUN THIS:\n\n```\nsay hallo\n```\n\nDONE.\n"
    )
    assert project.update(source.replace("say hello", "wave")) == ["edit_dropped"]
    assert "Von mir" in project.target and "wave" in project.target


PAGE = "# Start\n\nThe bus was late.\n\nIt rained.\n\n```\nrun 1\nstop 1\n```\n\n"
PAGE += "- Close it.\n- Bake a cake.\n\nGood night.\n"
LIST = "<p>The bus was late.</p><ul><li>Close it.</li><li>Bake a cake.</li></ul>\n<script src=1></script>\n"
MORE = "night.\n", "night.\n\nCats sleep.\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("page", "edit", "change"),
    [
        (PAGE, ("the bus was late.\n\n", ""), MORE),
        (PAGE, ("# start\n\n", ""), MORE),
        (PAGE, ("# start", "Von mir.\n\n# start"), MORE),
        (PAGE, ("- bake a cake.\n", ""), ("- Close", "- Walk home.\n- Close")),
        (PAGE, ("late.\n\nit rained.", "late, und es regnete."), ("run 1", "run 2")),
        (PAGE, ("it rained.\n\n```\nrun 1", "```\nlauf 1"), MORE),
        (PAGE, ("rained.\n", "rained.\n\nVon mir.\n"), ("run 1", "run 2")),
        (PAGE, ("1\n```\n", "1\n```\n\n## Von mir\n"), ("run 1", "run 2")),
        (PAGE, ("stop 1", "halt 1"), ("run 1", "run 2")),
        (PAGE, ("- close it.\n- bake a cake.", "- bake a cake.\n- close it."), MORE),
        (LIST, ("</ul>\n", "</ul>\n<p>Von mir.</p>\n"), ("src=1", "src=2")),
        (LIST, ("<li>close it.</li>", ""), ("<ul>", "<ul id=a>")),
    ],
)
def test_an_edit_and_a_change_beside_it_both_stay(tmp_path, page, edit, change, newline):
    def lower(unit):
        return rewrite(unit, str.lower)

    project = Project(tmp_path, "html" if page is LIST else "markdown", translator=lower)
    project.update(page.replace("\n", newline))
    project.edit(*(text.replace("\n", newline) for text in edit))
    for source in page, page.replace(*change), page.replace(*change) + "\n":
        assert project.update(source.replace("\n", newline)) == []
        assert project.target == source.lower().replace(*edit).replace("\n", newline)
        assert set(project.read) <= {"Cats sleep.", "Walk home."}


@pytest.mark.parametrize(
    ("edit", "change", "kinds", "wanted"),
    [
        (("IT RAINED.\n\n", ""), ("rained", "snowed"), ["outdated"], "LATE.\n\nIT SNOWED.\n\n```"),
        (("IT RAINED.\n\n", ""), ("It rained.\n\n", ""), [], "LATE.\n\n```"),
        (("LATE.\n", "LATE.\n\nMeins.\n"), ("The bus was late.\n\n", ""), ["outdated"], "START\n\nMeins.\n\nIT"),
        (("NIGHT.\n", "NIGHT.\n\nKatzen.\n"), MORE, ["outdated"], "NIGHT.\n\nKatzen.\n\nCATS SLEEP.\n"),
        # A run was killed between writing the target and its lock.
        (("NIGHT.\n", "NIGHT.\n\nCATS SLEEP.\n"), MORE, [], "NIGHT.\n\nCATS SLEEP.\n"),
        (("run 1\n", "run 1\nwait\n"), ("run 1\n", "run 1\nwait\n"), [], "run 1\nwait\nstop"),
        (("run 1", "run 2"), ("run 1", "run 2"), [], "```\nrun 2\nstop"),
        (("run 1\n", "run 1\n# lauf\n"), ("```\nrun 1\nstop 1\n```\n\n", ""), ["edit_dropped"], "RAINED.\n\n- CLOSE"),
        (
            ("- CLOSE IT.\n- BAKE A CAKE.", "- BAKE A CAKE.\n- CLOSE IT."),
            ("a cake", "a big cake"),
            [],
            "- BAKE A BIG CAKE.\n- CLOSE IT.",
        ),
    ],
)
def test_an_edit_and_a_change_in_one_place(tmp_path, edit, change, kinds, wanted):
    project = Project(tmp_path, "markdown")
    project.update(PAGE)
    project.edit(*edit)
    assert project.update(PAGE.replace(*change)) == kinds
    assert wanted in project.target and project.target.count("CATS") <= 1


def test_a_last_line_without_its_end_is_no_conflict(tmp_path):
    project = Project(tmp_path, "markdown")
    project.update("One\n\nTwo")
    project.edit("TWO", "TWO\n\nMeins\n")
    assert (project.update("New\n\nOne\n\nTwo"), project.target) == ([], "NEW\n\nONE\n\nTWO\n\nMeins")
    assert (project.update("One\n\nTwo\n"), project.target) == ([], "ONE\n\nTWO\n\nMeins\n")


def test_an_outdated_paragraph_that_is_deleted_is_translated_again(tmp_path):
    project = Project(tmp_path, "markdown")
    project.update(PAGE)
    project.edit("IT RAINED.", "Es regnete.")
    source = PAGE.replace("rained", "snowed")
    assert project.update(source) == ["outdated"]
    project.edit("Es regnete.\n\n", "")
    project.update(source)
    assert (project.read, project.update(source)) == (["It snowed."], [])


@pytest.mark.parametrize("format", ["markdown", "html"])
@pytest.mark.parametrize("seed", range(20))
def test_nothing_is_lost_without_a_note_and_no_element_is_broken(tmp_path, format, seed):
    chance = random.Random(seed)
    kinds = {"markdown": ["{}\n\n", "## {}\n\n", "> {}\n\n", "```\n{}\n```\n\n"]}
    kinds["html"] = ["<p>{}</p>\n", "<h2>{}</h2>", "<div>\n<p>{}</p>\n</div>\n", "<pre>\n{}\n</pre>\n"]

    def element():
        return chance.choice(kinds[format]).format("".join(chance.choices("klmnoqstuwxyz", k=30)))

    def words(text):
        return re.findall(r"\w{30}", text.lower())

    source, project = [element() for _ in range(8)], Project(tmp_path, format, translator=lambda unit: unit)
    project.update("".join(source))
    theirs = list(source)
    for elements in theirs, source:
        elements.insert(chance.randrange(8), elements.pop(chance.randrange(8)))
        elements.pop(chance.randrange(8))
        elements.insert(chance.randrange(8), element())
    mine = set(words("".join(theirs))) - set(words(project.target))
    deleted = set(words(project.target)) - set(words("".join(theirs)))
    project.target = "".join(theirs)
    notes = project.update("".join(source))
    assert notes or set(words(project.target)) >= mine | set(words("".join(source))) - deleted
    if format == "html":
        lxml.etree.fromstring(f"<a>{project.target}</a>")
    else:
        assert not re.sub(r"(?:## |> )?\w+\n\n|```\n\w+\n```\n\n", "", project.target)


@pytest.mark.parametrize(
    ("format", "source", "target"),
    [
        ("json", '{"a": {"b": "One"}}', '{"a": {"b": "Eins","c": [1, {"d": "x"}]},"e": {"f": {"g": "y"}}}'),
        ("yaml", "en:\n  a:\n    b: One\n", "de:\n  a:\n    b: Eins\n    c: [x]\n  d:\n    e:\n    - y\n  f: 2\n"),
        (
            "android",
            '<resources>\n<string name="b">One</string>\n</resources>',
            '<resources>\n<string name="b">Eins</string>\n<bool name="b">true</bool>\n'
            '<string-array name="c"><item>x</item></string-array>\n</resources>',
        ),
        ("yaml", "a: One\nb: 1\n", "a: Eins # Meins\nb: 1\n"),
        ("yaml", "a: One\nb:\nc: 1\n", "a: Eins\nb: Meins\nc: 1\n"),
        ("properties", "a=One\n", "! Meins\na=Eins\n"),
    ],
)
def test_what_people_add_to_a_locale_file_stays_whole(tmp_path, format, source, target):
    project = Project(tmp_path, format)
    project.update(source)
    project.target = target
    assert (project.update(source + "\n"), project.target) == ([], target + "\n")


def test_keys_that_people_added_stay_and_empty_ones_are_filled(tmp_path):
    project = Project(tmp_path, "json", '{"mine": "Meins", "a": "", "list": ["Eins", "Zwei"], "n": 2}')
    project.update('{"a": "One", "list": ["First", "Second"], "n": 1}')
    assert project.update('{"a": "One", "list": ["New", "First", "Second"], "n": 1}') == []
    assert json.loads(project.target) == {"a": "ONE", "list": ["NEW", "Eins", "Zwei"], "n": 2, "mine": "Meins"}


@pytest.mark.parametrize(
    ("format", "whole", "comment", "entry"),
    [
        ("yaml", "app:\n{}", "  # {}\n", "  {0}: {0}\n"),
        ("properties", "{}", "# {}\n", "{0}={0}\n"),
        ("android", "<resources>\n{}</resources>", " <!-- {} -->\n", ' <string name="{0}">{0}</string>\n'),
    ],
)
def test_peoples_comments_stay_and_the_sources_follow_it(tmp_path, format, whole, comment, entry):
    project = Project(tmp_path, format, translator=lambda unit: unit)
    one, two, old, new, mine = *map(entry.format, ["one", "two"]), *map(comment.format, ["Old", "New", "Mine"])
    project.update(whole.format(old + one))
    project.edit(one, mine + one)
    assert project.update(whole.format(new + two + one)) == []
    assert project.target == whole.format(new + two + mine + one)


@pytest.mark.parametrize("format", ["json", "yaml", "android", "properties"])
def test_an_edit_follows_its_message_to_another_key(tmp_path, format):
    project = Project(tmp_path, format)
    project.update(file_of(format, {"a": "Open", "b": "Close"}))
    project.edit("OPEN", "Auf")
    project.edit("CLOSE", "Zu")
    assert project.update(file_of(format, {"c": "Closed", "d": "Open"})) == ["edit_dropped"]
    assert project.texts == ["CLOSED", "Auf"]


def test_an_edit_stays_as_fuzzy_when_its_msgid_is_reworded(tmp_path):
    template = f'msgid "{TEXTS["door"]}"\nmsgstr ""\n'
    project = Project(tmp_path, "po")
    project.update(template)
    project.edit(TEXTS["door"].upper(), "Tür zu")
    project.edit("#, fuzzy\n", "")
    for _ in range(2):
        assert (project.update(template.replace("you", "you!")), project.read) == (["outdated"], [])
        entry = polib.pofile(project.target)[0]
        assert (entry.msgid[-1], entry.msgstr, entry.fuzzy) == ("!", "Tür zu", True)


def test_a_catalogue_is_merged_as_msgmerge_would(tmp_path):
    def template(*msgids):
        return "".join(f'#: a.py:{line}\nmsgid "{msgid}"\nmsgstr ""\n\n' for line, msgid in enumerate(msgids))

    project = Project(tmp_path, "po")
    project.update(template("one", "two", "three", "four"))
    project.edit('#: a.py:0\n#, fuzzy\nmsgid "one"\nmsgstr "ONE"', '# Mine\n#: a.py:0\nmsgid "one"\nmsgstr "eins"')
    project.edit("TWO", "zwei")
    project.edit('"Language', '"Last-Translator: Ann\\n"\n"Language')
    assert (project.update(template("five", "four", "one")), project.read) == (["edit_dropped"], ["five"])
    catalogue = polib.pofile(project.target)
    assert catalogue.metadata["Last-Translator"] == "Ann"
    assert [(each.msgstr, each.fuzzy, each.tcomment, each.occurrences, each.obsolete) for each in catalogue] == [
        ("FIVE", True, "", [("a.py", "0")], False),
        ("FOUR", True, "", [("a.py", "1")], False),
        ("eins", False, "Mine", [("a.py", "2")], False),
        ("zwei", False, "", [], True),
    ]
    project.update(template("two"))
    assert [(each.msgid, each.obsolete) for each in polib.pofile(project.target)] == [("two", False), ("one", True)]


@pytest.mark.parametrize("format", ["markdown", "mdx", "html"])
@pytest.mark.parametrize("seed", range(10))
def test_what_we_wrote_is_never_taken_for_an_edit(tmp_path, format, seed):
    page = (
        '<p title=Hi><b>One</b> two <img alt="A cat"></p>\n\n# Head\n\n- *a* b ![c](d "e")\n\n![Alone](f) [g](#head)\n'
    )
    project = Project(tmp_path, format, translator=hostile(random.Random(seed)))
    project.update(page)
    assert (project.update(page + "\n<p>More</p>"), project.read) == ([], ["More"])
    assert not any(block.is_edited for block in read_lock(project.lock, "de")["a"].blocks)


@pytest.mark.parametrize(
    ("text", "message"), [("<<<<<<< HEAD", "is damaged"), ('{"language": "fr", "files": {}}', "into fr")]
)
def test_a_wrong_lock_is_refused(tmp_path, text, message):
    (tmp_path / "lock").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_lock(tmp_path / "lock", "de")
