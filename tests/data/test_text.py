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


def test_a_doubtful_encoding_is_named(tmp_path):
    (tmp_path / "a").write_bytes("café naïve".encode("cp1252"))
    with pytest.warns(UserWarning, match="a guess.*`encoding`"):
        list(read_lines(tmp_path / "a"))
    assert list(read_lines(tmp_path / "a", "cp1252")) == ["café naïve"]


def test_a_few_chinese_names_in_english_text_make_the_encoding_doubtful(tmp_path):
    lines = ["What is the name of the river that flows through the city?"] * 200 + ["I met 王芳 today"]
    (tmp_path / "a").write_bytes("\n".join(lines).encode("gbk"))
    with pytest.warns(UserWarning, match="a guess.*`encoding`"):
        list(read_lines(tmp_path / "a"))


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
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), None, "does not look like text"),
        (b"a\n" + b"x" * (MAX_ROW_CHARACTERS + 1), None, "line 2: .*limit of 1,000,000"),
    ],
    ids=["undecodable", "unknown", "binary", "long"],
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
