#!/bin/sh
# Tells Spark which GPUs this machine has.
set -eu
indices=$(nvidia-smi --query-gpu=index --format=csv,noheader)
printf '{"name": "gpu", "addresses": [%s]}\n' "$(printf '%s\n' "$indices" | sed 's/.*/"&"/' | paste -sd, -)"
