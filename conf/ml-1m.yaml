# One model of each kind on MovieLens 1M, from https://grouplens.org/datasets/movielens/1m/
name: ml-1m
output: runs/ml-1m
datasets:
  - {name: ml-1m, path: data/ml-1m/ratings.dat}
relevance_threshold: 4
metrics: [rmse, mae, ndcg@10]
models:
  popularity: {}
  bias: {}
  svd: {factors: [32, 64, 128], reg: [0.02, 0.04, 0.06, 0.08], epochs: [20, 40, 60], learning_rate: 0.007}
  als: {factors: 32, reg: [0.06, 0.07]}
  ncf: {epochs: [5, 10]}
