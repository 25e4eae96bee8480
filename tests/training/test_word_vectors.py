import pytest

from pgn_hf.training.lstm import read_word_vectors

GLOVE = "at home 9 9\ncat 0.5 -1\n北京 2e-1 3\nParis 7 7\nparis 8 8\nunused 1 1\n"
EXPECTED = {"Cat": [0.5, -1], "北京": [0.2, 3], "Paris": [7, 7]}


def read(tmp_path, content, words):
    path = tmp_path / "vectors.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return {word: pytest.approx(vector.tolist()) for word, vector in read_word_vectors(str(path), words).items()}


@pytest.mark.parametrize(
    "content",
    [
        "the 0 0\n" + GLOVE,
        "6 2\n" + GLOVE.replace("\n", " \n"),
        ("\n6 2\n" + GLOVE).replace("\n", "\r\n").encode("utf-8-sig"),
        ("6 2\n" + GLOVE).replace(" ", "\t").encode("utf-16"),
    ],
    ids=["glove", "word2vec", "windows", "tabs"],
)
def test_both_formats_give_the_vocabulary_its_vectors(content, tmp_path):
    with pytest.warns(UserWarning, match="lacks 1 of 4 words"):
        assert read(tmp_path, content, [*EXPECTED, "at"]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dog 1 2\ncat 1\n", "line 2: a vector of 1 numbers, where 2"),
        ("dog 1 2\ncat 1 2 3\n", "line 2: a vector of 3 numbers, where 2"),
        ("dog 1 2\ncat 1 nan\n", "line 2: 'nan' is not a finite number"),
        ("cat 0,5 1,5\n", "line 1: '0,5' is not a finite number"),
        ("cat,1,2\n", "line 1: .* word2vec's text format"),
        ("dog 1 2\n", "a vector for none of"),
    ],
)
def test_a_bad_file_is_named_with_its_line(content, message, tmp_path):
    with pytest.raises(ValueError, match=f"vectors.txt.*{message}"):
        read(tmp_path, content, ["cat"])
