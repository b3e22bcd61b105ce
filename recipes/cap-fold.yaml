# The control, with soft targets for contexts that have only ever had one next byte.
extends: control.yaml
levers:
  cap_fold: on
