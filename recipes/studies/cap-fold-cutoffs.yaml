# Is there a spike at mass_min 10, as the source saw? 25 runs of 20 epochs each, as in cap-fold.yaml.
base: ../lstm.yaml
common:
  data: {source: tinyshakespeare}
  train: {steps: 2500, lanes: 256, lr: 3e-3, optimizer: rmsprop, threads: 1, eval_every: 500, save_every: 0}
  levers: {cap_fold: {mix: 1}}
control: mass-10
arms:
  mass-2: {levers: {cap_fold: {mass_min: 2}}}
  mass-9: {levers: {cap_fold: {mass_min: 9}}}
  mass-10: {levers: {cap_fold: {mass_min: 10}}}
  mass-11: {levers: {cap_fold: {mass_min: 11}}}
  mass-30: {levers: {cap_fold: {mass_min: 30}}}
