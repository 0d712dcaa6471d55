import gzip
import json
from datetime import time

import pandas as pd
import pytest

from recspark.data.config import Dataset
from recspark.data.reading.read import read_source
from recspark.settings import InputError

DAY = 1_706_659_200  # 2024-01-31
ROWS = [("1", "007", 3.5, DAY), ("2", "7", 4.0, DAY), ("zoë", "7", 1.0, DAY)]
CLEAN = "user,item,rating,timestamp\n" + "".join(f"{u},{i},{r},{t}\n" for u, i, r, t in ROWS)
BODY = CLEAN.partition("\n")[2]
JSON = "".join(
    json.dumps({"userId": u, "Item": i, "tags": ["a"], "stars": r, "time": t}, ensure_ascii=False) + "\n"
    for u, i, r, t in ROWS
)


@pytest.fixture
def read(spark, tmp_path):
    def rows(content, name="ratings.csv", **keys):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        found = read_source(spark, Dataset(name="d", path=path, **keys)).rows.collect()
        return [row.fault for row in found if row.fault] or sorted(tuple(row)[:-1] for row in found)

    return rows


SAME_RATINGS = {
    "clean": CLEAN,
    "movielens header": "userId,movieId,rating,timestamp\n" + BODY,
    "movielens tabs": BODY.replace(",", "\t"),
    "movielens colons": BODY.replace(",", "::"),
    "movielens through a spreadsheet": "My ratings;;;\n" + BODY.replace(",", ";"),
    "spaces": CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spelled header": "User ID,ITEM-ID,Stars,Date\n" + BODY,
    "title and empty rows": "Ratings, exported\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "a title about users and items": "Ratings by user and item\n" + CLEAN,
    "spreadsheet days": CLEAN.replace(str(DAY), "45322"),
    "windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "old mac": CLEAN.replace("\n", "\r"),
    "latin-1": CLEAN.encode("latin-1"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "a review over two lines": "note," + CLEAN.replace("\n", '\n"a, ""b""\nc",', 3),
    "no header": BODY,
    "no header, spaces": BODY.replace(",", " "),
    "no header, an empty first column": "".join(f",{line}\n" for line in BODY.splitlines()),
    "no header, dates": BODY.replace(str(DAY), "2024-01-31"),
    "recbole": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n" + BODY.replace(",", "\t"),
    "no header, thousands": BODY.replace(",", ";").replace(str(DAY), "1.706.659.200"),
    "compact dates": CLEAN.replace(str(DAY), "20240131"),
    "json lines": JSON,
    "json lines from windows": b"\xef\xbb\xbf" + JSON.replace("\n", "\r\n\r\n").encode(),
    "json lines in utf-16": JSON.encode("utf-16"),
    "json lines with numbers": JSON.replace('"1"', "1").replace('"7"', "7"),
    "milliseconds": CLEAN.replace(str(DAY), f"{DAY}000"),
    **{
        date: CLEAN.replace(str(DAY), f'"{date}"')
        for date in [
            "2024-01-31",
            "2024-01-31T01:00:00+01:00",
            "31/01/2024",
            "1/31/24 12:00 AM",
            "Jan 31, 2024",
        ]
    },
}


@pytest.mark.parametrize("form", SAME_RATINGS)
def test_a_file_reads_the_same_however_it_was_saved(read, form):
    assert read(SAME_RATINGS[form]) == ROWS


def test_gzip_and_odd_characters_in_the_name(read):
    assert read(gzip.compress(CLEAN.encode()), "my [best] {ratings} 100%.csv.gz") == ROWS


def test_files_in_a_folder_may_order_their_columns_differently(read, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.csv").write_text("user,item\na,1\n")
    (tmp_path / "parts/b.csv").write_text("item;user\n2;b\n")
    (tmp_path / "parts/_SUCCESS").touch()
    assert read(None, "parts") == [("a", "1"), ("b", "2")]


def test_a_glob_and_the_folder_of_a_public_dataset(read, tmp_path):
    for name, text in {"ratings.csv": "user,item\na,1", "tags.csv": "user,item\nb,2", "README.txt": "Hello"}.items():
        (tmp_path / "ml/deep").mkdir(parents=True, exist_ok=True)
        (tmp_path / "ml/deep" / name).write_text(text)
    assert read(None, "ml") == read(None, "*/*/r*.csv") == read(None, "**/ratings.csv") == [("a", "1")]


def test_the_netflix_layout_with_several_films_in_a_file(read):
    text = "1:\n30,3,2024-01-31\n\n22:\n30,5,2024-01-31\n4,1,2024-01-31\n"
    assert read(text) == [("30", "1", 3, DAY), ("30", "22", 5, DAY), ("4", "22", 1, DAY)]


def test_a_list_of_columns_gives_their_order(read):
    assert read("B00005N7P0,A2,5,x\n", columns=["item", "user", "rating", None]) == [("A2", "B00005N7P0", 5)]
    assert read("what,who\nsoap,ann\n", columns=["item", "user"], header=True) == [("ann", "soap")]


def test_counts_may_have_thousands(read):
    assert read('user,item,plays\na,b,"13,883"\na,c,2.5\n', counts=True) == [("a", "b", 13_883), ("a", "c", 2.5)]


def test_where_compares_numbers_as_numbers_and_ids_as_text(read):
    assert read(CLEAN, where="rating > 3.25 AND item <> '7'") == ROWS[:1]


def test_a_broken_json_line_a_long_line_and_a_rating_off_the_scale_are_bad_rows(read):
    assert read(JSON + '{"userId": "a", "Item"\n')[0].endswith("(not a JSON object)")
    assert "longer than the limit" in read(f"user,item,note\na,b,\na,c,{'x' * 2**21}\n")[0]
    assert read("user,item,rating\na,b,5\na,c,50\n", scale=[1, 5]) == ["a | c | 50  (the rating is off the scale)"]


def test_parquet_as_pandas_writes_it(read):
    frame = pd.DataFrame({"user.id": [1.0], "ISBN": ["007"], "rating": [4], "at": pd.to_datetime([DAY], unit="s")})
    assert read(frame.to_parquet(), "r.parquet", columns={"timestamp": "at"}) == [("1", "007", 4, DAY)]


def test_parquet_with_compact_types_and_a_column_that_spark_lacks(read):
    frame = pd.DataFrame({"user": [2**63 + 1], "item": ["x"], "rating": [4], "watched": [time(1, 30)]})
    frame = frame.astype({"user": "uint64", "item": "category", "rating": "uint8"})
    assert read(frame.to_parquet(), "r.parquet") == [(str(2**63 + 1), "x", 4)]


def test_parquet_as_spark_writes_it(spark, read, tmp_path):
    spark.sql(f"SELECT 1 AS user, 2 AS item, timestamp({DAY}) AS time").write.parquet(str(tmp_path / "r"))
    assert read(None, "r") == [("1", "2", DAY)]


def test_columns_can_be_named(read):
    text = "who,what,grade,rating\na,b,2,9\n"
    assert read(text, columns={"user": "who", "item": "what", "rating": "grade"}) == [("a", "b", 2)]
    assert read(text, columns={"user": "who", "item": "what", "rating": None}) == [("a", "b")]


def test_rows_that_cannot_be_read_say_why(read):
    assert read("user,item,rating\n,b,1\na,b,good\na,b,inf\na,b,3,5\na,b,\n") == [
        " | b | 1  (no user id)",
        "a | b | good  (the rating is not a number)",
        "a | b | inf  (the rating is not a number)",
        "a | b | 3  (more cells than there are columns)",
    ]


def test_another_encoding_far_into_a_file_merges_no_ids(read):
    (fault,) = read(("user,item\n" + "a,b\n" * 300_000 + "zoë,b\n").encode("latin-1"))
    assert "set encoding" in fault


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (None, {}, "no such file"),
        ("\n\n", {}, "empty"),
        ("PAR1 and no more", {}, "damaged or cut short"),
        ("what,who,grade,at\n" + BODY, {}, "no user column among 'what', 'who'"),
        ("what,who\nsoap,ann\ntea,bob\n", {}, "their order is not clear"),
        ("B00005N7P0,A2,5\nB00005N7OJ,A3,4\n", {}, "their order is not clear"),
        ("1,2,3,4\n", {}, "their order is not clear"),
        ("1\n2\n", {}, "no user and item columns"),
        ('[{"user": 1, "item": 2}]', {}, "save it as JSON Lines"),
        ('{\n"user": 1\n}', {}, "save it as JSON Lines"),
        ("PK\x03\x04", {}, "zip archive or an Excel workbook"),
        pytest.param("x" * 2**21, {}, "longer than the limit", id="long line"),
        (CLEAN, {"where": "ratng > 1"}, "ratng"),
        ("user,item,grade\na,b,3\n", {}, "is 'grade' the rating?"),
        ("user,item,stars,score\na,b,3,4\n", {}, "'stars' and 'score' could each be the rating"),
        (CLEAN, {"columns": {"rating": "ratng"}}, "did you mean 'rating'"),
        ("user,item,date\na,b,01/02/2024\n", {}, "date_format: d/M/y or date_format: M/d/y"),
    ],
)
def test_what_is_unclear_is_refused_with_the_cause(read, content, keys, message):
    with pytest.raises(InputError, match=message):
        read(content, **keys)
