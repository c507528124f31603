#!/bin/sh
# Install the BigQuery emulator and zetasql in .venv-emulator. They pin other versions than healthlib does.
set -eu
cd "$(dirname "$0")/../.."
wanted=tests/emulator/requirements.txt
venv=.venv-emulator
cmp -s "$wanted" "$venv/installed.txt" && exit 0
"${PYTHON:-python3}" -m venv --clear "$venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$wanted"
cp "$wanted" "$venv/installed.txt"
