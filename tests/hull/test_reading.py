import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgn_hf.hull.reading import read_sets

TRIANGLE = [[0, 0], [-1.5, 4], [40, 0]]


def parse_set(line, folder):
    (path := folder / "set.txt").write_text(line, encoding="utf-8")
    (points,) = read_sets(str(path), 10)
    return points


@pytest.mark.parametrize(
    "line",
    [
        "0 0 -1.5 4 40 0",
        " 0\t0  -1.5\t4 4e1 +0 ",
        "0,0,-1.5,4,40,0,,,",
        "0;0;-1.5;4;40;0",
        "0, 0 , -1.5,4 40,0",
        '"0","0","-1.5","4","40","0"',
        "０，0，−1.5，4，４０　0",
        "0 0 -1.5 4 40 0 output 1 3 2 1",
        "0,0,-1.5,4,40,0,output,1,3,2,1",
    ],
)
def test_ways_to_write_a_set(line, tmp_path):
    assert parse_set(line, tmp_path).tolist() == TRIANGLE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_and_blank_lines(encoding, tmp_path):
    (path := tmp_path / "sets.txt").write_bytes("0 0 -1.5 4 40 0\r\n\r\n,,\r\n0 0 -1.5 4 40 0".encode(encoding))
    assert [points.tolist() for points in read_sets(str(path), 3)] == [TRIANGLE, TRIANGLE]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0 1 1", "at least three different points, and it has 2"),
        ("0 0 1 1 0 0 1 1", "at least three different points, and it has 2"),
        ("output 1 2 3 1", "at least three different points, and it has 0"),
        ("0 0 1 1 2 0 3", "7 numbers, an odd count"),
        ("0 0 1 NaN 2 0", "'NaN' is not a finite number"),
        ("0 0 1 1e999 2 0", "'1e999' is not a finite number"),
        ("0;0;1,5;1;2;0", "both commas and semicolons"),
        ("0 0 10² 1 2 0", "'10²' is not a number"),
        ('"0,5","0","1,5","1","2","0"', "is not a number"),
        ("0,0,1,,2,0,,3", "a number is missing"),
        ("0,5 0,25 1,5 1,75 2,5 0,5", "decimal or thousands marks"),
        ("0,5\t0\t0\t4,5\t1\t1\t4\t0", "decimal or thousands marks"),
        ("1,000 2,000 3 500 700 900", "decimal or thousands marks"),
        ("0 0 1 1 2 2", "one line"),
        ("5 0 5 1 5 2", "one line"),
        ("1000000.1 0.1 1000000.2 0.3 1000000.3 0.5", "one line"),
        ("0 0 1 1 2 0 3 1 4 0", "past this model's limit of 4"),
    ],
)
def test_a_bad_line_is_named(line, message, tmp_path):
    (path := tmp_path / "sets.txt").write_text(f"0 0 1 1 2 0\n\n{line}\n")
    with pytest.raises(ValueError, match=f"sets.txt, line 3: .*{message}"):
        read_sets(str(path), 4)


def test_an_empty_file_is_refused(tmp_path):
    (path := tmp_path / "sets.txt").write_text("\n")
    with pytest.raises(ValueError, match="holds no points"):
        read_sets(str(path), 4)


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6)), max_size=5), st.sampled_from([" ", ",", ", "]))
def test_numbers_are_read_exactly(tmp_path, more, separator):
    points = np.array(TRIANGLE + more, dtype=float)
    assert np.array_equal(parse_set(separator.join(map(repr, points.ravel().tolist())), tmp_path), points)


TABLES = {
    "bare.txt": "0 0\n-1.5 4\n\n40 0\n",
    "header.csv": "x,y\n0,0\n-1.5,4\n40,0\n",
    "pandas.csv": ",x,y\n0,0,0\n1,-1.5,4\n2,40,0\n",
    "swapped.tsv": '"Y"\t"X"\n0\t0\n4\t-1.5\n0\t40\n',
    "aligned.txt": "   y     x\n   0     0\n   4  -1.5\n   0    40\n",
    "chinese.csv": "横坐标，纵坐标\n０，0\n-1.5，4\n横坐标，纵坐标\n40，0\n",
    "numpy.txt": "# 3 points\n# x y\n0 0  # the origin, 1\n-1.5e0 4\n40 0\n",
    "declared.csv": "sep=^\nx^y\n0^0\n-1.5^4\n40^0\n",
    "wide.csv": "sep=;\n# one set\nx1;y1;x2;y2;x3;y3\n0;0;-1.5;4;40;0\n",
    "repeated-names.csv": "x,y,x,y,x,y\n0,0,-1.5,4,40,0\n",
    "named.csv": "name,x,y,seen\nNew York,0,0,yes\nRome,-1.5,4,yes\nOslo,40,0,no\n",
    "titled.txt": "My own points\n0 0 -1.5 4 40 0\n",
    "pandas.json": '{"x":{"0":0,"1":-1.5,"2":40},"y":{"0":0,"1":4,"2":0}}',
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", TABLES)
def test_tables_headers_and_comments(name, tmp_path):
    (path := tmp_path / name).write_text(TABLES[name], encoding="utf-8")
    assert [points.tolist() for points in read_sets(str(path), 3)] == [TRIANGLE]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0\n1 1 2\n", "line 2: it has 3 number"),
        ("x,y\n0,0\n1,\n", "line 3: a number is missing"),
        ("0,0\n#N/A,1\n", "line 2: '#N/A' is not a number"),
        ("x;y\n0,5;1\n", "line 2: '0,5' is not a number"),
        ("NaN,NaN\n0,0\n", "line 1: 'NaN' is not a finite"),
        ("x,y\n0,0\n1,1\n", "a.csv: a hull needs at least three"),
        ("0.123456 0.654321\n" * 100_000, "limit of 10,000 points"),
        ("0.123456 0.654321 " * 20_000, "line 1: .*limit of 10,000 points"),
        ("set,x,y\n" + "a,0,0\nb,1,2\n" * 3, "'set' could part the rows into sets"),
        ("x1,x2,x3,y1,y2,y3\n0,0,-1.5,4,40,0", "line 2: the header above doesn't say x1 y1"),
        ("0 0\n-1.5 4\n40 0\n\n" * 2, "line 5 could start a second set"),
        ("0,1\n0.0,0.0\n-1.5,4.0\n40.0,0.0\n", "line 1: 0,1 could be pandas' header"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_table_is_named(text, message, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_sets(str(path), 10_000)
