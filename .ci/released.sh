#!/usr/bin/env bash
# Holds the promise that a program written against a release keeps working.
#
# Usage: .ci/released.sh COMMIT FOLDER
#
# FOLDER is emptied and becomes a crate with today's library and the release's programs: its
# command, tests, examples and benchmarks. All of them must compile. Then the release's tests run
# against today's library and today's command.
set -euo pipefail
commit=$1
folder=$2
cd "$(dirname "$0")/.."
project=$PWD

# Released tests that expect a result which has since been corrected.
corrected=(
    # A pack served its stored arrays for a closure with no fingerprint, which may have changed.
    stored_derived_tasks_are_not_computed_again
    # A split's list was refused if it gave ids with their extensions.
    text_saved_on_windows_reads_the_same
    # An npy with bytes after its data was refused, although NumPy reads it.
    a_bad_file_is_named_with_its_task_its_kind_of_fault_and_a_way_out
    # The advice for a mask of 0 and 255 was to ignore 255, which is its foreground.
    an_unknown_label_reads_like_this
)

rm -rf "$folder"
mkdir -p "$folder"
cp -r Cargo.toml Cargo.lock README.md docs python src "$folder"
rm -r "$folder/src/bin"
git archive "$commit" src/bin tests examples benches data docs fuzz | tar -x -m -C "$folder"

# The dependencies are the same, so their builds are shared with the project's own.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
cd "$folder"
cargo check --locked --all-targets --features s3

rm -r src/bin
cp -r "$project/src/bin" src/bin
cargo test --locked --no-fail-fast --test '*' -- --exact "${corrected[@]/#/--skip=}"
