"""Files that could be read in two ways, and fields that must come back as they were."""

import datetime
import decimal
import json
import warnings

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from results import open_results

from pgn_hf.data.reader import read_rows
from pgn_hf.documents.reader import document_format
from pgn_hf.jobs.inputs import Input

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def sources(tmp_path):
    def sources(name, content, **options):
        if name.endswith(".xlsx"):
            book = openpyxl.Workbook()
            for line in content.splitlines():
                book.active.append(line.split(","))
            book.save(tmp_path / name)
        else:
            (tmp_path / name).write_text(content, encoding="utf-8")
        return list(read_rows(tmp_path / name, **options).pairs()["source"])

    return sources


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.txt"])
@pytest.mark.parametrize(
    "content",
    [
        ",text,kind\n0,the cat sat,article\n1,the dog ran,post",
        "id,text,type,section\n1,the cat sat,post,news\n2,the dog ran,article,title",
        "text,type,section\nthe cat sat,text,title\nthe dog ran,source,target",
        "id,text,kind\n\na,the cat sat,article\n\nb,the dog ran,content\n",
        "id,text,,\n1,the cat sat,content,title\n2,the dog ran,content,title",
        "text,tags\nthe cat sat,a;content;title\nthe dog ran,b;article;title",
        "正文,类型,栏目\nthe cat sat,新闻,体育\nthe dog ran,内容,标题",
    ],
)
def test_a_later_row_never_beats_a_header(sources, name, content):
    assert sources(name, content) == ["the cat sat", "the dog ran"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("text,\ncat,article\ndog,post", "cat"),
        ("text,,\nthe cat,article,title\ndog,a,b", "the cat"),
        ("text,label\ntext,summary\ndog,x", "text"),
    ],
)
def test_a_first_row_that_could_be_one_is_an_error(sources, name, content, first):
    with pytest.raises(ValueError, match=r"2 could be data, or the header.*`source_columns`"):
        sources(name, content)
    assert sources(name, content, source_columns=["text"], repeated_headers="keep") == [first, "dog"]


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from(["text", "article", "title", "summary", "x", "7", ""]), min_size=2, max_size=2))
)
def test_no_labels_move_the_header(sources, labels):
    texts = [f"sentence number {number}" for number in range(len(labels) + 1)]
    lines = [f",{text},{','.join(row)}" for text, row in zip(texts, [*labels, ["x", "x"]], strict=True)]
    try:
        assert sources("a.csv", "\n".join([",text,kind,part", *lines])) == texts
    except ValueError as error:
        assert "line 2 could be data" in str(error)


@pytest.mark.parametrize(
    "content",
    [
        ",q,kind\n0,the cat sat,article\n1,the dog ran,post",
        "id,q,kind,part\n1,the cat sat,content,title\n2,the dog ran,article,title",
        "q,kind\n\nthe cat sat,article\n\nthe dog ran,post\n",
    ],
)
def test_a_row_does_not_stand_in_for_an_unknown_header(sources, content):
    with pytest.raises(ValueError, match=r"found no source column.*'q', 'kind'"):
        sources("a.csv", content)
    assert sources("a.csv", content, source_columns=["q"]) == ["the cat sat", "the dog ran"]


def test_rows_above_a_pair_of_usual_names_are_no_title(sources):
    with pytest.raises(ValueError, match=r"found no source column.*'q', 'a'"):
        sources("a.csv", "q,a\nthe cat,sat\ntext,summary\nthe dog,ran")


def test_a_context_is_the_source_if_nothing_else_is(sources):
    assert sources("a.csv", "question,context\nq,a") == sources("b.csv", "context,text\nq,a") == ["a"]


def test_a_row_does_not_stand_in_for_a_missing_target(sources):
    with pytest.raises(ValueError, match="found no target column"):
        sources("a.csv", "text,kind,part\na,post,news\nb,content,title\nc,post,news", need_target=True)


@pytest.mark.parametrize("title", ["Article", "Text\nMade in May", "Source,BBC", "Made,today,by,me", "Made,today,x\n"])
def test_a_title_is_still_no_header(sources, title):
    with pytest.warns(UserWarning, match="above the header"):
        assert sources("a.csv", f"{title}\nid,text,summary\n1,a,b\n") == ["a"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_facts_above_a_wider_table(sources, name):
    with pytest.warns(UserWarning, match="skipped 2 row"):
        assert sources(name, "Source,BBC,\nMade,today,\n,,\nid,text,kind\n1,a,post") == ["a"]


def test_a_first_row_that_could_be_the_header_is_named(sources):
    content = "Source,BBC\ntext,summary\na,b"
    with pytest.raises(ValueError, match="line 2 could be data, or the header"):
        sources("a.csv", content)
    with pytest.warns(UserWarning, match="above the header"):
        assert sources("a.csv", content, source_columns=["text"], target_column="summary") == ["a"]


@pytest.mark.parametrize(
    ("content", "taken", "other"),
    [
        ("source,title,body\nBBC,Rain,Wet", "BBC", "body"),
        ("source,title,story\nBBC News,Rain today,It rained all day in Leeds.", "BBC News", "story"),
        ("source,title" + "".join(f"\nThe Daily Post,Rain on day {n}" for n in range(3)), "The Daily Post", "title"),
        ("source,story\nThe New York Times,It rained all day long.", "The New York Times", "story"),
        ("source,标题,全文\n新华社,下雨,北京今天下了一整天的雨。", "新华社", "全文"),
        ("document,passage\na/very/long/name/of/a/file.pdf,It rained.", "a/very/long/name/of/a/file.pdf", "passage"),
        ("instruction,input,output\nName the capital of this country.,Peru,Lima", "Peru", "instruction"),
    ],
)
def test_a_likelier_column_is_named(sources, content, taken, other):
    with pytest.raises(ValueError, match=f"starts with '{taken}'.*`source_columns` '{other}' or"):
        sources("a.csv", content)
    assert sources("a.csv", content, source_columns=[other]) != [taken]


@pytest.mark.parametrize(
    "content",
    [
        "source,target\nIt rained.,Es hat den ganzen Tag geregnet und geregnet.",
        "text,url,kind\nIt rained.,https://example.org/a/long/link/to/the/story,weather",
        "text,generated_text\nIt rained.,Es hat den ganzen Tag geregnet.",
    ],
)
def test_a_plain_choice_of_column_is_silent(sources, content):
    assert sources("a.csv", content) == ["It rained."]


@pytest.mark.parametrize("separator", ";,|\t")
@pytest.mark.parametrize("header", ["source;target", "text;id", '"Text";"Summary"', "sep=;\ntext;id"])
def test_a_known_table_saved_as_text(sources, header, separator):
    assert sources("a.txt", f"{header}\na cat;1\na dog;2\n".replace(";", separator)) == ["a cat", "a dog"]


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("Frage;Antwort\na cat;1\na dog;2", "Frage"),
        ("问题,答案\na cat,1\na dog,2", "问题"),
        ("q\ta\na cat\t1\na dog\t2", "q"),
        ("text; summary\na cat; 1\na dog; 2", "text"),
        ("My data\ntext;id\na cat;1\na dog;2", "text"),
        ('{"q": "a cat"}\n{"q": "a dog"}', "q"),
    ],
)
def test_text_that_may_be_a_table_is_named(sources, content, column):
    with pytest.raises(ValueError, match=r"could be a table or plain text.*`source_columns`"):
        sources("a.txt", content)
    assert sources("a.txt", content, source_columns=["source"]) == content.splitlines()
    with warnings.catch_warnings(action="ignore"):
        assert sources("a.txt", content, source_columns=[column]) == ["a cat", "a dog"]


@pytest.mark.parametrize(
    "content",
    [
        "It rained, so we stayed; they left.\nHe came, she saw; we won.",
        "Yes, please\nNo, thanks",
        "Text, sound and film; all are content\nFirst, content; then, title",
        "We sell it.\nIt has sound, text, and film\nRed, green, and blue",
        "Read it; then write\nsource; target; and all between",
        "1,000 came\n2,000 left",
        "今天下雨了,我们在家。\n明天是晴天,我们出门。",
        "\tAn indented line.\n\tAnother one.",
        '"Stop," he said; she ran.\n"Go, now; run',
    ],
)
def test_sentences_are_lines(sources, content):
    assert sources("a.txt", content) == [line.strip() for line in content.splitlines()]


def test_a_ragged_table_saved_as_text_is_named(sources):
    with pytest.raises(ValueError, match="could be a table"):
        sources("a.txt", "id;text\n1;a; b")


def test_an_open_quote_in_long_lines(sources):
    lines = ['"' + "word " * 2000 + "end", *["word " * 2000 + "end"] * 20]
    assert sources("a.txt", "\n".join(lines)) == lines


def through(path, output):
    sources = Input(path).read()
    with open_results(output, overwrite=True) as results:
        for row, source in sources:
            results.write(row, source, {"generated_text": "b"})
    return output.read_text(encoding="utf-8-sig").splitlines()


def test_json_fields_come_back_as_they_were_spelled(tmp_path):
    fields = [
        '"id": 7, "ok": true, "x": null, "tags": ["a"], "meta": {"k": 1}',
        '"id": "7", "meta": {}, "meta.k": 2, "n": [3.10, 1e999, 0.12345678901234567890123, NaN]',
    ]
    (tmp_path / "a.jsonl").write_text("".join(f'{{{each}, "source": "a"}}\n' for each in fields))
    lines = through(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    assert lines == [f'{{{each}, "source": "a", "generated_text": "b"}}' for each in fields]
    assert through(tmp_path / "a.jsonl", tmp_path / "b.csv")[:2] == [
        "id,ok,x,tags,meta.k,source,n,generated_text",
        '7,true,,"[""a""]",1,a,,b',
    ]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a好"\\\n\u2028', max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("k.", max_size=2), inner, max_size=2),
    max_leaves=5,
)


@settings(max_examples=40)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), min_size=1, max_size=3))
def test_any_json_comes_back(tmp_path, rows):
    rows = [row | {"source": "a long enough source " * 9 + "a"} for row in rows]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    lines = through(tmp_path / "a.json", tmp_path / "b.jsonl")
    assert [repr(json.loads(line)) for line in lines] == [repr(row | {"generated_text": "b"}) for row in rows]


@pytest.mark.parametrize("meta", [None, pa.struct([("k", pa.float32())])])
def test_parquet_fields_come_back(tmp_path, meta):
    columns = {
        "id": [7, None],
        "tags": [["a"], []],
        "score": pa.array([0.1, float("nan")], pa.float32()),
        "price": [decimal.Decimal("3.10"), None],
        "day": [datetime.date(2024, 1, 2), None],
        "raw": [b"abc", None],
        "meta": pa.array([meta and {"k": 0.1}, None], meta),
        "source": ["a", "a"],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    first, second = through(tmp_path / "a.parquet", tmp_path / "b.jsonl")
    assert first.startswith('{"id": 7, "tags": ["a"], "score": 0.1, "price": 3.10, "day": "2024-01-02", "raw": "YWJj"')
    assert json.loads(first)["meta"] == (meta and {"k": 0.1})
    assert json.loads(second) == dict.fromkeys(columns) | {"tags": [], "source": "a", "generated_text": "b"}


FRAME = pd.DataFrame({"id": [7, 8], "text": ["0042", "北京 N/A"], "tags": [["a"], []]})


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("orient", [None, "index", "split", "records"])
def test_what_pandas_writes_as_json(tmp_path, name, orient):
    FRAME.to_json(tmp_path / name, orient=orient)
    expected = [row | {"source": row["text"], "generated_text": "b"} for row in FRAME.to_dict("records")]
    assert list(map(json.loads, through(tmp_path / name, tmp_path / "b.jsonl"))) == expected


@pytest.mark.parametrize("orient", [None, "index", "split", "table"])
def test_an_index_with_labels_is_kept(tmp_path, orient):
    FRAME.set_axis(["b", "a"]).to_json(tmp_path / "a.json", orient=orient, indent=2)
    table = read_rows(tmp_path / "a.json").table[:]
    assert (table["index"], table["text"]) == (["b", "a"], ["0042", "北京 N/A"])


@pytest.mark.parametrize(
    "content",
    [
        '{"text": {"0": 1, "1": null, "2": 3.10}}',
        '{"0": {"text": 1}, "1": {}, "2": {"text": 3.10}}',
        '{"columns": ["text"], "data": [[1], [null], [3.10]]}',
        '{"schema": {}, "data": [{"text": 1}, {}, {"text": 3.10}]}',
    ],
)
def test_numbers_in_one_object_keep_their_spelling(sources, content):
    assert sources("a.json", content) == ["1", "", "3.10"]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_table_in_one_object_may_be_longer_than_a_row(sources, indent):
    texts = [f"{number} " + "x" * 30_000 for number in range(120)]
    whole = pd.DataFrame({"text": texts}).to_json(indent=indent)
    assert sources("a.json", whole) == texts
    with pytest.raises(ValueError, match="broken JSON"):
        sources("a.json", whole[:-9])


@pytest.mark.parametrize("rows", [1, 2])
def test_a_nested_row_is_no_table(sources, rows):
    content = '{"text": {"en": "a", "de": "b"}}\n' * rows
    assert sources("a.json", content, source_columns=["text.de"]) == ["b"] * rows


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    "content",
    [
        "text\na\ntext\nb",
        ",text,kind\n0,a,x\n,text,kind\n0,b,x",
        "text,kind,id\na,x,1\nID,Text,Kind\n2,b,x",
        "id,text\n1,a\ntext,id\nid,text\n2,b",
    ],
)
def test_joined_tables(sources, name, content):
    with pytest.raises(ValueError, match=r"(line|row) 3 repeats the header.*`repeated_headers` skip"):
        sources(name, content)
    assert sources(name, content, repeated_headers="skip") == ["a", "b"]
    assert len(sources(name, content, repeated_headers="keep")) == content.count("\n")


def test_joined_tables_with_marks_and_titles(sources):
    with pytest.warns(UserWarning, match="above the header"):
        assert sources("a.csv", "\ufeffsep=;\nMy rows;\nid;text\n1;a\n" * 2, repeated_headers="skip") == ["a", "a"]


@pytest.mark.parametrize("content", ["source,target\na,b\ntext,summary\nc,d", "id,text,x\n1,a,b\nid,text,y\n2,c,d"])
def test_a_second_header_with_other_names_is_named(sources, content):
    with pytest.raises(ValueError, match="line 3 could head a second table"):
        sources("a.csv", content, repeated_headers="skip")
    assert sources("a.csv", content, repeated_headers="keep") == ["a", "text", "c"]


def test_a_text_that_is_like_its_header_stays(sources):
    assert sources("a.csv", "text\nText\nSource") == ["Text", "Source"]


@pytest.mark.parametrize(
    ("content", "format"),
    [
        (FRAME.to_json(), None),
        ('{"home": {"title": "a", "text": "b"}, "shop": {"title": "c", "text": "d"}}', "json"),
        ('{"input": {"short": "a", "long": "b"}, "errors": {"404": "c"}}', "json"),
        ('{"days": {"0": "Sunday", "1": "Monday"}}', "json"),
    ],
)
def test_a_file_of_interface_strings_is_no_table(tmp_path, content, format):
    (tmp_path / "a.json").write_text(content)
    assert document_format(tmp_path / "a.json") == format
