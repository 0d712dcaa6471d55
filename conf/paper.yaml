# The grid of Table 1 in the paper that docs/deep-models.md describes, on MovieLens 1M split 80/20.
name: paper
output: runs/paper
datasets:
  - {name: ml-1m, path: data/ml-1m/ratings.dat}
split: {validation: 0.08, test: 0.2} # validation is a tenth of the 80%
metrics: [rmse, mae, rated_ndcg@10]
models:
  embedding: &grid {batch_size: [1024, 2048, 4096, 5096], epochs: [40, 50], optimizer: adam, learning_rate: 0.001}
  paper_svd: {<<: *grid, model: embedding, biases: true}
  ncf: &tower {<<: *grid, factors: 16, layers: [32, 16]}
  paper_mf: {<<: *tower, model: mlp}
