#!/bin/sh
# Install torch with the given pip, unless it is there. The CPU build is several GB smaller, so it comes first.
set -eu
pip=$1
"$pip" show --quiet torch 2>/dev/null ||
    "$pip" install --quiet torch==2.13.0+cpu 2>/dev/null ||
    "$pip" install --quiet --retries 0 --extra-index-url https://download.pytorch.org/whl/cpu torch==2.13.0+cpu 2>/dev/null ||
    "$pip" install --quiet torch==2.13.0
