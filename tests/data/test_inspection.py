"""Cleaning, as `recspark inspect` reports it, on real files and on small ones."""

import json

import pandas as pd
import pytest

from recspark.cli import main
from recspark.data.config import Dataset
from recspark.data.inspection import inspect
from recspark.settings import InputError
from tests.samples import taste_frame

AMAZON = {"columns": ["item", "user", "rating", "timestamp"]}
REAL = {
    "ml-100k": ({}, {"ratings": 100_000, "users": 943, "items": 1682}),
    "ml-1m/ratings-users-1-2999.dat.gz": ({}, {"ratings": 487_650, "users": 2999, "items": 3615}),
    "ml-latest-small/ratings.csv": ({}, {"ratings": 100_836, "users": 610, "items": 9724, "rating_mean": 3.5016}),
    "recbole/ml-100k-head.inter": ({}, {"ratings": 2000}),
    "book-crossing/BX-Book-Ratings.csv": (
        {},
        {"rows": 69_332, "users": 6068, "items": 48_421, "ratings": 30_625, "rating_mean": 7.5273},
    ),
    "book-crossing/no-header.csv": (
        {"zeros": "unrated"},
        {"rows": 39_268, "users": 4287, "items": 29_248, "ratings": 15_111, "rating_mean": 7.5773},
    ),
    "goodreads/goodreads_interactions.csv": (
        {},
        {"rows": 200_000, "users": 438, "items": 99_301, "ratings": 97_037, "rating_mean": 3.8834},
    ),
    "goodreads/goodbooks-10k-sample.csv": ({}, {"ratings": 99, "users": 5, "items": 96}),
    "filmtrust/ratings.txt": ({}, {"rows": 35_497, "users": 1508, "items": 2071, "duplicates": 3}),
    "movietweetings/ratings.dat": (
        {},
        {"ratings": 100_000, "users": 16_554, "items": 10_506, "rating_min": 0, "rating_mean": 7.3248},
    ),
    "amazon/Magazine_Subscriptions.csv": (AMAZON, {"rows": 546, "users": 535, "items": 22}),
    "lastfm/user_artists.dat": ({"counts": True}, {"ratings": 92_834, "users": 1892, "items": 17_632}),
    "netflix/mv_*.txt": ({}, {"rows": 252, "items": 7}),
}


@pytest.mark.parametrize("file", REAL)
def test_real_files_give_their_known_values(spark, real_data, file):
    keys, expected = REAL[file]
    facts = inspect(spark, Dataset(name="d", path=real_data / file, **keys))
    assert {key: facts[key] for key in expected} == pytest.approx(expected, abs=1e-4)
    if keys:
        with pytest.raises(InputError, match=next(iter(keys))):
            inspect(spark, Dataset(name="d", path=real_data / file))


def test_the_command_counts_all_that_cleaning_changed(spark, tmp_path, capsys):
    rows = "a,x,1,10 a,x,5,20 a,y,,30 b,x,five,40 b,y,4,50 c,x,5,60 c,x,2,70"
    (tmp_path / "r.csv").write_text("user,item,rating,time\n" + rows.replace(" ", "\n"))
    command = ["inspect", str(tmp_path / "r.csv"), "--set", "bad_rows=skip"]
    assert main(command[:2]) == 2
    assert "1 bad rows" in capsys.readouterr().err
    assert main(command) == 0
    assert "2 to 5, mean 3.6667" in capsys.readouterr().out
    assert main([*command, "--set", "min_rating=4", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    expected = {"rows": 7, "bad_rows": 1, "filtered": 3, "duplicates": 1, "ratings": 2, "users": 2, "items": 2}
    expected |= {"histogram": {"4": 1, "5": 1}, "first_timestamp": 10, "last_timestamp": 50}
    assert {key: facts[key] for key in expected} == expected


def test_the_k_core_is_the_fixed_point(spark):
    cores = [taste_frame().sample(950, random_state=0)]
    while len(cores) < 2 or len(cores[-1]) < len(cores[-2]):
        users, items = (cores[-1].groupby(role)["rating"].transform("size") for role in ("user", "item"))
        cores.append(cores[-1][(users >= 4) & (items >= 4)])
    assert len(cores) > 3
    facts = inspect(spark, Dataset(name="d", dataframe=cores[0], k_core=4))
    assert (facts["ratings"], facts["users"]) == (len(cores[-1]), cores[-1]["user"].nunique())


def test_counts_in_a_rating_column_are_noticed(spark):
    frame = pd.DataFrame({"user": range(50), "item": 1, "rating": [1] * 49 + [900]})
    with pytest.raises(InputError, match="set counts: true"):
        inspect(spark, Dataset(name="d", dataframe=frame))


def test_a_damaged_archive_is_bad_input(spark, tmp_path):
    pd.concat([taste_frame()] * 30).to_csv(tmp_path / "r.csv.gz")
    (tmp_path / "r.csv.gz").write_bytes((tmp_path / "r.csv.gz").read_bytes()[:-2000])
    with pytest.raises(InputError, match=r"r\.csv\.gz"):
        inspect(spark, Dataset(name="d", path=tmp_path / "r.csv.gz"))
