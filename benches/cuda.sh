#!/usr/bin/env bash
# The CUDA parity tests and benchmark, for a GPU machine that has no Rust toolchain.
#   benches/cuda.sh build   where cargo and nvcc are: puts the programs into target/cuda-bin
#   benches/cuda.sh run     on the GPU machine, in a copy of the repository with that folder
set -euo pipefail
cd "$(dirname "$0")/.."
bin=target/cuda-bin

case ${1:-} in
build)
    export CUDA_COMPUTE_CAP=${CUDA_COMPUTE_CAP:-90}
    mkdir -p $bin
    cargo build --release --features cuda --bin multitask --example render --example train --test device --message-format json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
        while read -r program; do
            name=$(basename "$program")
            strip -o "$bin/${name%%-*}" "$program"
        done
    ;;
run)
    data=$(mktemp -d)
    trap 'rm -rf "$data"' EXIT
    $bin/device --include-ignored
    $bin/render stored "$data"
    for job in epoch train; do
        echo "uploaded by the loader:      $($bin/multitask bench "$data" --job $job --device cuda)"
        echo "f32 with Tensor::to_device:  $($bin/multitask bench "$data" --job $job --device cuda --plain-upload)"
    done
    ;;
*)
    echo "usage: $0 build|run" >&2
    exit 2
    ;;
esac
