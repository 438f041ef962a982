#!/usr/bin/env bash
# Makes a virtual environment that has the packages of a requirements file, unless it has them.
# Usage: tools/python-env.sh FOLDER REQUIREMENTS
set -euo pipefail

folder=$1 requirements=$2
stamp=$folder/installed-$(basename "$requirements")
# A requirements file may include those beside it.
wanted=$(cat "$(dirname "$requirements")"/*requirements*.txt | sha256sum)
[[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit 0
[[ -x $folder/bin/pip ]] || python3 -m venv "$folder"
echo "Installing $requirements into $folder"
# pip also writes bytecode. Without it, each test process could spend seconds compiling PyTorch.
"$folder/bin/pip" install --quiet --requirement "$requirements"
echo "$wanted" >"$stamp"
