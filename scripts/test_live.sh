#!/usr/bin/env bash
# Runs the tests marked `live` against a real model: SmolLM2-135M on llama.cpp, on loopback.
# Both are fetched into .tools/ the first time. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

PATH=$PWD/.venv/bin:$PATH:$PWD/.tools/llama/bin
if ! command -v llama-server >/dev/null; then
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "Install llama.cpp so that llama-server is on PATH, or micromamba to fetch it." >&2
    exit 1
  fi
  echo "Installing llama.cpp from conda-forge in .tools/llama ..."
  "$conda" create --quiet --yes --prefix "$PWD/.tools/llama" -c conda-forge 'llama.cpp=*=cpu*'
fi

model=$PWD/.tools/smollm2-135m.gguf
if [ ! -f "$model" ]; then
  echo "Downloading and converting the model ..."
  .tools/uv/bin/uv run --quiet --script scripts/local_model/convert.py "$model.part"
  mv "$model.part" "$model"
fi

ONCEWARD_TEST_MODEL=$model ONCEWARD_TEST_NO_SKIPS=1 exec pytest -m live "$@"
