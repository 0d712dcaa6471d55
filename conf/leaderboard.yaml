# Tunes every model. Rating predictors are chosen by RMSE, and the others by NDCG@10.
name: leaderboard
output: runs/leaderboard
datasets:
  - {name: ml-1m, path: data/ml-1m/ratings.dat}
metrics: [rmse, ndcg@10]
models:
  popularity: {}
  bias: {reg: [2, 5, 15]}
  svd: {factors: [64, 128], reg: [0.04, 0.06, 0.1], epochs: [20, 40, 60]}
  pmf: {factors: [64, 128], reg: [0.04, 0.06, 0.1]}
  nmf: {factors: [32, 128], reg: [0.02, 0.04, 0.08], epochs: 100}
  svdpp: &histories {factors: [64, 128], reg: [0.04, 0.06, 0.1]}
  timesvdpp: *histories # remove it for data without timestamps
  asvd: {factors: [64, 128], reg: [0.02, 0.04, 0.08]}
  bayes_mf: {histories: [false, true]}
  als: {reg: [0.07, 0.12]}
  bpr: {factors: [64, 128], reg: [0.005, 0.01], epochs: 200}
  ials: {factors: [64, 128], reg: [10, 30, 100], alpha: [0.5, 1, 3]}
  ease: {reg: [100, 500, 2000]}
  item_knn: {shrinkage: [100, 400], neighbours: [100, 300], power: [1, 2]}
  user_knn: {neighbours: [25, 50, 200], power: [1, 2], select_by: ndcg@10}
  minhash_knn: {neighbours: [25, 50, 200], power: [1, 2], select_by: ndcg@10}
  kmeans: {clusters: [20, 50, 150], select_by: ndcg@10}
  embedding: {biases: true, reg: [0.03, 0.08], epochs: [10, 20]}
  mlp: {epochs: [5, 10]}
  ncf: {epochs: [3, 5, 10]}
  implicit_ncf: {model: ncf, negatives: 4, factors: 64, epochs: [4, 8]}
  autoencoder: {reg: [0.05, 0.1]}
  vae: {beta: [0.1, 0.3]}
  rbm: {reg: [0.002, 0.005]}
