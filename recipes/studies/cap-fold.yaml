# Does cap folding help a model that overfits, and does that depend on the optimizer?
# 40 runs of 20 epochs each: add --set train.device=cuda where there is a GPU.
base: ../lstm.yaml
common:
  data: {source: tinyshakespeare}
  train: {steps: 2500, lanes: 256, lr: 3e-3, threads: 1, eval_every: 250, save_every: 0}
control: off
arms:
  off: {}
  fold: {levers: {cap_fold: on}}
grid:
  train.optimizer: [adam, rmsprop]
  levers.cap_fold.mix: [0.25, 0.5, 1]
