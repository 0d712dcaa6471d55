"""Factor models, on one core."""

import cornac
from cornac.eval_methods.base_method import ranking_eval

from benchmarks.cornac_peer import CornacScorer, cornac_split
from benchmarks.harness import Result, benchmark, our_fit, peer_quality, quality, timed, train
from recspark.models.factor.svd import SVD

OUR_SVD = SVD(factors=100, epochs=20, learning_rate=0.01, reg=0.02)


def cornac_mf():
    """With a seed, Cornac trains on one thread, which is also its fastest."""
    model = cornac.models.MF(k=100, max_iter=20, learning_rate=0.01, lambda_reg=0.02, seed=0)
    return model.fit(cornac_split().train_set)


@benchmark
def svd_fit():
    seconds, model = timed(cornac_mf, 5)
    return (
        "Cornac MF",
        our_fit(OUR_SVD, "rmse", 5),
        Result(seconds, peer_quality(CornacScorer(model), "rmse")),
    )


@benchmark
def ndcg():
    state, model, data = train(OUR_SVD), cornac_mf(), cornac_split()
    metrics = [cornac.metrics.NDCG(10)]
    seconds, _ = timed(
        lambda: ranking_eval(model, metrics, data.train_set, data.test_set, rating_threshold=4)
    )
    ours = Result(*timed(lambda: quality(OUR_SVD, state, "ndcg@10")))
    return "Cornac", ours, Result(seconds, peer_quality(CornacScorer(model), "ndcg@10"))
