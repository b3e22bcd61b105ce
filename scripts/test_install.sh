#!/usr/bin/env bash
# Install the last commit into a clean environment outside the checkout, from wheels and from its git URL, and use it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"${PYTHON:-python3}" -m venv venv
export PATH=$work/venv/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
"$checkout/scripts/install_torch.sh" pip
git clone --quiet "$checkout" clone
git -C clone checkout --quiet "$(git -C "$checkout" rev-parse HEAD)"
pip wheel --quiet --no-deps --wheel-dir wheels ./clone ./clone/plugins/*
plugins=$(ls clone/plugins)
short=(--set train.steps=5)

where() { # of the core, or of a plugin
    case $origin in
    wheel) ls wheels/atomcore"${1:+_${1//-/_}}"-*.whl ;;
    git) echo "git+file://$work/clone${1:+#subdirectory=plugins/$1}" ;;
    esac
}

for origin in wheel git; do
    echo "== $origin: the core alone"
    pip install --quiet "$(where "")"
    atomcore run "${short[@]}"
    for plugin in $plugins; do
        echo "== $origin: $plugin beside the core"
        pip install --quiet "$(where "$plugin")"
        atomcore check | tail -n 1
        pip uninstall --quiet --yes "atomcore-$plugin"
    done
    echo "== $origin: all together"
    for plugin in $plugins; do pip install --quiet "$(where "$plugin")"; done
    echo "{seeds: 2, arms: {control: , a: reply, b: readout-fix, c: cap-fold, d: lstm, e: fast}}" >study.yaml
    atomcore compare study.yaml "${short[@]}" | tail -n 1
    echo "== $origin: without cap-fold"
    pip uninstall --quiet --yes atomcore-cap-fold
    atomcore show fast >/dev/null
    status=0 && atomcore show cap-fold || status=$?
    [ $status = 2 ]
    for plugin in $plugins; do pip uninstall --quiet --yes "atomcore-$plugin" 2>/dev/null; done
    pip uninstall --quiet --yes atomcore
done
echo "Every installation works."
