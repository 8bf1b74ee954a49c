"""Runs a release's examples, and the snippets of its README and manual, against today's code.

FOLDER is emptied and becomes a view of this crate with the release's data. All Rust programs are
modules of one example there, so the library is not built again and only one program is linked.
The Python programs use the package that is installed for this interpreter.
"""

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent

# Programs that no longer work, by release and name, each with the words of CHANGELOG.md for why.
BROKEN: dict[tuple[str, str], str] = {}

# What a page takes for granted. Its code goes in place of the "...".
RUST_CONTEXT = {
    "docs/clips.md": """
        use candle_multitask::{Flow, MultiTaskReader, Rgb, Task};
        let (reader, seed) = (MultiTaskReader::open("data/scene")?.split("train")?, 0);
        ...
    """,
    "docs/transforms.md": """
        use candle_multitask::transform::{Canvas, Interpolation, Random, Transform, Warp};
        use candle_multitask::{MultiTaskReader, Result, Rgb};
        struct Keystone;
        ...
        let builder = MultiTaskReader::builder("data/scene").task(Rgb::new("rgb"));
        builder.transform(Keystone).build()?.get(0)?;
    """,
}
PYTHON_CONTEXT = {
    "docs/packs.md": """
import glob, subprocess, sys
subprocess.check_call([sys.executable, *"-m candle_multitask pack data/scene -o pack".split()])
shard = sorted(glob.glob("pack/shard-*"))[0]
...
""",
}

ARGUMENTS = {
    "examples/plots": ["data/scene", "plots.png"],
    "examples/render": ["stored", "rendered", "1"],
    "examples/tour": ["data/scene", "tour.png"],
    "examples/train": ["--steps", "2", "--out", "trained"],
}
# So few steps do not beat the constant guess, so the example exits with 1, but with no error.
MAY_LOSE = {"examples/train"}

MODULE_END = """
pub fn run_released() -> std::process::ExitCode {
    std::process::Termination::report(main())
}
"""
MAIN = """
#![allow(warnings)]
MODULES
#[global_allocator]
static ALLOCATOR: candle_multitask::BatchAllocator = candle_multitask::BatchAllocator::new();

fn main() -> std::process::ExitCode {
    match std::env::var("PROGRAM").unwrap().as_str() {
        ARMS
        other => panic!("there is no program {other}"),
    }
}
"""

# The text of each file by its path.
Files = dict[str, str]


def lay_out(commit: str, folder: Path) -> Path:
    """Fills `folder`, and returns where the release's own files are."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(PROJECT / "examples", folder / "examples")
    for name in ["Cargo.toml", "Cargo.lock", "README.md", "benches", "docs", "python", "src"]:
        (folder / name).symlink_to(PROJECT / name)

    release = folder / "release"
    archive = subprocess.check_output(["git", "archive", commit], cwd=PROJECT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(release)
    return release


def snippets(release: Path, language: str) -> dict[str, list[str]]:
    """The code blocks of each page that has any."""
    patterns = ["README.md", "*/README.md", "docs/**/*.md"]
    pages = [page for pattern in patterns for page in release.glob(pattern)]
    block = re.compile(rf"^```{language}\b.*?\n(.*?)^```", flags=re.DOTALL | re.MULTILINE)
    found = {str(page.relative_to(release)): block.findall(page.read_text()) for page in pages}
    return {page: blocks for page, blocks in sorted(found.items()) if blocks}


def with_main(code: str) -> str:
    if "fn main(" in code:
        return code
    end = "" if code.rstrip().endswith("(())") else "Ok(())"
    return f"fn main() -> candle_multitask::Result<()> {{\n{code}\n{end}\n}}\n"


def rust_programs(release: Path) -> dict[str, Files]:
    programs = {}
    for path in sorted((release / "examples").iterdir()):
        if path.is_dir():
            files = {file.name: file.read_text() for file in path.iterdir()}
        else:
            files = {"main.rs": path.read_text()}
        programs[f"examples/{path.stem}"] = files
    for page, blocks in snippets(release, "rust").items():
        for number, block in enumerate(blocks, 1):
            code = RUST_CONTEXT.get(page, "...").replace("...", block)
            programs[f"{page}, Rust snippet {number}"] = {"main.rs": with_main(code)}
    return programs


def python_programs(release: Path) -> dict[str, str]:
    """The snippets of a page build on each other, so they are one program."""
    examples = sorted(release.glob("python/examples/*.py"))
    programs = {str(path.relative_to(release)): path.read_text() for path in examples}
    for page, blocks in snippets(release, "python").items():
        code = PYTHON_CONTEXT.get(page, "...").replace("...", "\n".join(blocks))
        programs[f"{page}, Python snippets"] = code
    return programs


def build(programs: dict[str, Files], folder: Path, profile: str) -> Path:
    """Builds one program, which runs the one of `programs` that the variable PROGRAM names."""
    source = folder / "examples" / "released"
    modules, arms = [], []
    for name, files in programs.items():
        module = re.sub(r"\W+", "_", name).lower()
        (source / module).mkdir(parents=True)
        for file, text in files.items():
            text = re.sub(r"\bcrate::", f"crate::{module}::", text)
            text = text.replace("#[global_allocator]", "")
            if file == "main.rs":
                file, text = "mod.rs", text + MODULE_END
            (source / module / file).write_text(text)
        modules.append(f"mod {module};")
        arms.append(f'"{name}" => {module}::run_released(),')
    main = MAIN.replace("MODULES", "\n".join(modules)).replace("ARMS", "\n".join(arms))
    (source / "main.rs").write_text(main)

    target = (PROJECT / os.environ.get("CARGO_TARGET_DIR", "target")).resolve()
    cargo = ["cargo", "build", "--locked", "--profile", profile, "--example", "released"]
    subprocess.run([*cargo, "--target-dir", str(target)], cwd=folder, check=True)
    return target / ("debug" if profile == "dev" else profile) / "examples" / "released"


def works(name: str, command: list[str], release: Path) -> bool:
    environment = {**os.environ, "PROGRAM": name, "XDG_CACHE_HOME": str(release / "cache")}
    ended = subprocess.run(
        command, cwd=release, env=environment, capture_output=True, text=True, check=False
    )
    has_lost = name in MAY_LOSE and ended.returncode == 1 and "error:" not in ended.stderr
    passed = ended.returncode == 0 or has_lost
    print(f"ok      {name}" if passed else f"FAILED  {name}\n{ended.stderr}", flush=True)
    return passed


def left_out(commit: str, names: set[str]) -> set[str]:
    """The programs of a release whose break the changelog explains."""
    broken = {name: words for (release, name), words in BROKEN.items() if release == commit}
    for name, words in broken.items():
        if name not in names:
            sys.exit(f"release {commit} has no program {name!r}")
        if words not in " ".join((PROJECT / "CHANGELOG.md").read_text().split()):
            sys.exit(f"{name} is left out, but CHANGELOG.md does not say {words!r}")
        print(f"broken  {name}: {words}")
    return set(broken)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--profile", default="release", help="Cargo's profile")
    parser.add_argument("--skip", action="append", default=[], help="a program not to run")
    arguments = parser.parse_args()

    folder = arguments.folder.resolve()
    release = lay_out(arguments.commit, folder)
    rust, python = rust_programs(release), python_programs(release)
    broken = left_out(arguments.commit, {*rust, *python})
    rust = {name: files for name, files in rust.items() if name not in broken}
    built = build(rust, folder, arguments.profile)

    commands = {name: [str(built), *ARGUMENTS.get(name, [])] for name in rust}
    commands |= {name: [sys.executable, "-c", code] for name, code in python.items()}
    skipped = {*broken, *arguments.skip}
    passed = [works(name, run, release) for name, run in commands.items() if name not in skipped]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
