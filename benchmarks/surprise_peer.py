"""Surprise's view of the data."""

from functools import cache

import pandas as pd
import surprise

from benchmarks.harness import Result, ml_1m, rmse_of, timed, triples


@cache
def _trainset():
    rows = pd.DataFrame(triples(ml_1m().train))
    return surprise.Dataset.load_from_df(rows, surprise.Reader(rating_scale=(1, 5))).build_full_trainset()


def run_surprise(model, with_scoring):
    trainset, held_out = _trainset(), triples(ml_1m().held_out)
    fitting, _ = timed(lambda: model.fit(trainset), 1)
    scoring, predictions = timed(lambda: model.test(held_out), 1)
    return Result(
        fitting + scoring if with_scoring else fitting, rmse_of([prediction.est for prediction in predictions])
    )
