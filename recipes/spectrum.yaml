# The control with a leak for each mode, so that some modes remember.
extends: control.yaml
levers:
  field_leak: off
  leak_spectrum: on
