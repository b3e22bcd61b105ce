# What is each lever of `fast` worth, at equal steps? The seconds show what it costs.
base: ../fast.yaml
common:
  data: {source: tinyshakespeare}
  train: {threads: 1}
control: fast
arms:
  fast: {}
  no-counts: {levers: {ngram_counts: off}}
  no-recall: {levers: {recall: off}}
  no-second-field: {levers: {deep_field: {layers: 0}}}
  no-selective-leak: {levers: {selective_leak: off, field_leak: on}}
  no-free-atoms: {levers: {free_atoms: off}}
  no-muon: {levers: {muon: off}}
  with-ngram-atoms: {levers: {ngram_atoms: on}}
  ngram-atoms-for-counts: {against: no-counts, levers: {ngram_counts: off, ngram_atoms: on}}
