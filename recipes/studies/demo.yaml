# Does a spectrum of leaks let the model answer from memory? Half a minute on two cores.
base: ../control.yaml
common:
  train: {steps: 400, lanes: 16, threads: 1, eval_every: 100}
seeds: 4
metrics: [val_ce, replies.exact]
arms:
  control: {}
  spectrum: ../spectrum.yaml
