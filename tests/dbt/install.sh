#!/bin/sh
# Install dbt in .venv-dbt. It is no dependency of healthlib, and pins other versions.
set -eu
cd "$(dirname "$0")/../.."
wanted=tests/dbt/requirements.txt
venv=.venv-dbt
cmp -s "$wanted" "$venv/installed.txt" && exit 0
"${PYTHON:-python3}" -m venv --clear "$venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$wanted"
cp "$wanted" "$venv/installed.txt"
