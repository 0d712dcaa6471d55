"""Cornac's side of the `grid` benchmark: choose on a tenth of train, train again, and print the test RMSE."""

import json
import sys

import cornac
import pandas as pd
from cornac.eval_methods import BaseMethod
from cornac.hyperopt import Discrete, GridSearch

train, test = (list(pd.read_parquet(file).itertuples(index=False, name=None)) for file in sys.argv[1:3])
grid, rmse = json.loads(sys.argv[3]), cornac.metrics.RMSE()

held_out = train[::10]
tuning = BaseMethod.from_splits([row for n, row in enumerate(train) if n % 10], held_out, held_out)
axes = [
    Discrete("k", grid["factors"]),
    Discrete("lambda_reg", grid["reg"]),
    Discrete("max_iter", grid["epochs"]),
]
model = cornac.models.MF(learning_rate=grid["learning_rate"], seed=0)
search = GridSearch(model, axes, rmse, tuning).fit(tuning.train_set, tuning.val_set)

result, _ = BaseMethod.from_splits(train, test).evaluate(model.clone(search.best_params), [rmse], user_based=False)
print(result.metric_avg_results["RMSE"])
