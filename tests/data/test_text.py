import io
import sys

import pytest

from pgn_hf.data.text import MAX_ROW_CHARACTERS, read_lines

LINES = ["北京是中国的首都，也是一座历史名城。", "", " 上海是一座大城市 "]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030"])
def test_encodings_and_line_ends(tmp_path, encoding, end):
    (tmp_path / "a").write_bytes(end.join(LINES).encode(encoding))
    assert list(read_lines(tmp_path / "a")) == LINES


@pytest.mark.parametrize("length", [199_999, 500_000])
def test_the_first_accent_may_come_late(tmp_path, length):
    (tmp_path / "a").write_bytes(b"a" * length + "é\n".encode())
    assert list(read_lines(tmp_path / "a")) == ["a" * length + "é"]


ENGLISH = "What is the name of the river that flows through the city?\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("id,text\n1,张伟", "gb18030"),
        ("text\n陳先生", "big5"),
        (ENGLISH * 200 + "I met 王芳 today", "gbk"),
        (ENGLISH * 5000 + LINES[0], "gbk"),
        ("café naïve", "cp1252"),
        ("Herr Müller grüßt", "cp1252"),
        (ENGLISH * 20 + "Łódź", "cp1250"),
    ],
    ids=lambda text: text[-12:],
)
def test_a_doubtful_encoding_is_an_error(tmp_path, text, encoding):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    with pytest.raises(ValueError, match=f"a, line {len(text.splitlines())}: .*`encoding`.*gb18030.*cp1252"):
        list(read_lines(tmp_path / "a"))
    assert list(read_lines(tmp_path / "a", encoding)) == text.splitlines()


@pytest.mark.parametrize("text", ["BMW makes cars.", "ID3 is a tag.", "C++-style ~{x}", "\x1b[31mred\x1b[0m", "é"])
def test_utf8_is_never_taken_for_something_else(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode())
    assert list(read_lines(tmp_path / "a")) == [text]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_counts_before_the_named_encoding(tmp_path, encoding):
    (tmp_path / "a").write_bytes("张伟".encode(encoding))
    assert list(read_lines(tmp_path / "a", "gb18030")) == ["张伟"]


def test_unicode_separators_do_not_end_a_line(tmp_path):
    (tmp_path / "a").write_text("a\u2028b\x85c\n", encoding="utf-8")
    assert list(read_lines(tmp_path / "a")) == ["a\u2028b\x85c"]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(LINES).encode("gb18030"))))
    assert list(read_lines("-")) == LINES


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"fine\n" * 5000 + b"caf\xe9\n", "utf-8", "line 5001: .* not valid utf-8.*`encoding`"),
        (b"a", "klingon", "`encoding` klingon is unknown"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), None, "line 1: .* not valid"),
        ("a,b".encode("utf-16-le"), None, "line 1: .* not valid utf-8"),
        (b"ab", "utf-16", "line 1: .* not valid utf-16"),
        (b"a\n" + b"x" * (MAX_ROW_CHARACTERS + 1), None, "line 2: .*limit of 1,000,000"),
    ],
    ids=["undecodable", "unknown", "binary", "short and unmarked", "unmarked", "long"],
)
def test_bad_content(tmp_path, content, encoding, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        list(read_lines(tmp_path / "a", encoding))


def test_bad_paths(tmp_path):
    with pytest.raises(OSError, match="does not exist"):
        list(read_lines(tmp_path / "a"))
    with pytest.raises(OSError, match="is a folder"):
        list(read_lines(tmp_path))
