import gzip
from datetime import time

import pandas as pd
import pytest

from recspark.data.config import Dataset
from recspark.data.read import read_path
from recspark.settings import InputError

DAY = 1_706_659_200  # 2024-01-31
ROWS = [("1", "007", 3.5, DAY), ("2", "7", 4.0, DAY), ("zoë", "7", 1.0, DAY)]
CLEAN = "user,item,rating,timestamp\n" + "".join(f"{u},{i},{r},{t}\n" for u, i, r, t in ROWS)
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def read(spark, tmp_path):
    def rows(content, name="ratings.csv", **keys):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        found = read_path(spark, str(path), Dataset(name="d", path=path, **keys)).rows.collect()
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
        "a | b | 3  (more cells than the header has)",
    ]


def test_another_encoding_far_into_a_file_merges_no_ids(read):
    (fault,) = read(("user,item\n" + "a,b\n" * 40_000 + "zoë,b\n").encode("latin-1"))
    assert "set encoding" in fault


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (None, {}, "no such file"),
        ("\n\n", {}, "empty"),
        ("PAR1 and no more", {}, "damaged or cut short"),
        ("1,2,3\n", {}, "no header names a user and an item"),
        ("what,who,grade,at\n" + BODY, {}, "no header names a user and an item"),
        ("user,item,grade\na,b,3\n", {}, "is 'grade' the rating?"),
        ("user,item,stars,score\na,b,3,4\n", {}, "'stars' and 'score' could each be the rating"),
        (CLEAN, {"columns": {"rating": "ratng"}}, "did you mean 'rating'"),
        ("user,item,date\na,b,01/02/2024\n", {}, "date_format: d/M/y or date_format: M/d/y"),
    ],
)
def test_what_is_unclear_is_refused_with_the_cause(read, content, keys, message):
    with pytest.raises(InputError, match=message):
        read(content, **keys)


@pytest.mark.parametrize(
    ("file", "counts"),
    {
        "ml-100k/u.data": (100_000, 943, 1682),
        "ml-1m/ratings-users-1-2999.dat.gz": (487_650, 2999, 3615),
        "ml-latest-small/ratings.csv": (100_836, 610, 9724),
    }.items(),
)
def test_the_three_movielens_layouts(spark, real_data, file, counts):
    rows = read_path(spark, str(real_data / file), Dataset(name="d", path=file)).rows
    summary = rows.selectExpr("count(rating)", "count(distinct user)", "count(distinct item)", "count(fault)")
    assert tuple(summary.first()) == (*counts, 0)


@pytest.mark.parametrize(
    ("file", "rated", "mean"),
    [("book-crossing/BX-Book-Ratings.csv", 30_625, 7.5273), ("goodreads/goodreads_interactions.csv", 97_037, 3.8834)],
)
def test_zeros_stay_out_of_the_ratings_of_books(spark, real_data, file, rated, mean):
    rows = read_path(spark, str(real_data / file), Dataset(name="d", path=file)).rows
    summary = rows.selectExpr("count(rating)", "round(avg(rating), 4)", "count(fault)")
    assert tuple(summary.first()) == (rated, mean, 0)
