# Generated ratings, so that it runs anywhere. docs/config.md lists every key.
name: quickstart
output: runs/quickstart
datasets:
  - name: generated
    synthetic: {users: 4000, items: 1500, ratings: 200000}
metrics: [ndcg@10, recall@10, rmse]
models:
  popularity: {}
  bias: {}
  svd: {factors: [16, 64], reg: [0.02, 0.06], epochs: [20, 40], select_by: rmse}
  implicit_als: {model: als, implicit: true, factors: 16, epochs: 5}
