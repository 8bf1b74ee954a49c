#!/usr/bin/env bash
# The device tests, the benchmark and the training example, for a GPU machine without Rust.
#   benches/cuda.sh build   where cargo and the CUDA toolkit are; it fills target/cuda-bin
#   benches/cuda.sh run     on the GPU machine, in a copy of the repository with that folder
set -euo pipefail
cd "$(dirname "$0")/.."
bin=target/cuda-bin

case ${1:-} in
build)
    export CUDA_COMPUTE_CAP=${CUDA_COMPUTE_CAP:-90}
    mkdir -p $bin
    cargo build --release --features cuda --message-format json-render-diagnostics \
        --bin multitask --example render --example train --test suite |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
        while read -r program; do
            name=$(basename "$program")
            strip -o "$bin/${name%%-*}" "$program"
        done
    ;;
run)
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    export XDG_CACHE_HOME=$scratch/cache
    $bin/suite --include-ignored device::

    # Ten links to each sample, so that an epoch is long beside the start of its threads.
    $bin/render stored "$scratch/data"
    for file in "$scratch"/data/*/*.npz; do
        for copy in {1..9}; do ln "$file" "${file%.npz}-$copy.npz"; done
    done
    for job in epoch train; do
        bench=("$bin/multitask" bench "$scratch/data" --job "$job")
        echo -n "left on the CPU:             "
        "${bench[@]}"
        echo -n "f32 with Tensor::to_device:  "
        "${bench[@]}" --device cuda --plain-upload
        echo -n "uploaded by the loader:      "
        "${bench[@]}" --device cuda
    done

    $bin/train --device cuda --out "$scratch/train"
    ;;
*)
    echo "usage: $0 build|run" >&2
    exit 2
    ;;
esac
