# The core with no lever. It is meant to be weak.
extends: control.yaml
levers:
  field_leak: off
  fingerprint: off
  last_atom: off
