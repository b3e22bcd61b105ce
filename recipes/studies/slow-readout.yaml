# Does a head on the slow modes help, and is it memory or capacity that helps?
# For real dialogues, add --set data.source=FILE.jsonl.
base: ../control.yaml
common:
  train: {steps: 600, lanes: 32, threads: 1, eval_every: 200}
metrics: [val_ce, replies.ce, replies.exact, replies.js, alone.ce, memory.field.16, memory.trunk.16]
probes:
  memory: {lags: [16], stretches: 64}
arms:
  control: {}
  spectrum: ../spectrum.yaml
  head: ../slow-readout.yaml
  head-memory: {extends: ../slow-memory.yaml, against: head}
  reply: {extends: ../reply.yaml, against: reply-capacity}
  reply-capacity: ../reply-capacity.yaml
