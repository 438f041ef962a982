#!/usr/bin/env bash
# Makes a virtual environment that has the packages of a requirements file, unless it has them.
# Usage: tools/python-env.sh FOLDER REQUIREMENTS
set -euo pipefail

folder=$1 requirements=$2
stamp=$folder/installed-$(basename "$requirements")
cmp -s "$requirements" "$stamp" && exit 0
[[ -x $folder/bin/pip ]] || python3 -m venv "$folder"
echo "Installing $requirements into $folder"
"$folder/bin/pip" install --quiet --requirement "$requirements"
cp "$requirements" "$stamp"
