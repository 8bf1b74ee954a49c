"""The keyword arguments that say how a dataset is opened."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._arguments import MOST_THREADS, StrPath, fixed_path, number_if_any, task_names, to_json
from ._hooks import to_json_with_hooks

GIB = 1 << 30

PATHS = ["manifest_file", "statistics_file", "cache_dir", "download_cache"]
NUMBERS = [
    "download_cache_bytes",
    "max_array_bytes",
    "max_annotation_bytes",
    "max_header_bytes",
    "max_manifest_bytes",
    "max_nesting",
]


class ReaderOptions(TypedDict, total=False):
    """Those that the command has too are its flags of the same names."""

    split: str | None
    manifest: StrPath | Mapping[str, Any] | None
    """A file or its contents. Default: multitask.json in the root."""
    statistics: StrPath | Mapping[str, Any] | None
    """Those to normalize by, as `Reader.statistics` gives them, or a file of them."""
    statistics_from: str | None
    """The split whose statistics normalize, in place of the manifest's choice."""
    holes: Literal["zero", "nan"] | None
    """What holes hold in the tasks that are not normalized, in place of the manifest's choice."""
    inputs: Sequence[str] | None
    """The only tasks that the root has, such as ["rgb"] for a folder of photos."""
    threads: int | None
    cache_dir: StrPath | None
    """Where statistics are cached. Default: candle-multitask in the user's cache folder."""
    no_cache: bool
    storage_options: Mapping[str, str] | None
    """Settings for an s3:// root, in place of the environment variables of those names."""
    download_cache: StrPath | None
    download_cache_bytes: int
    max_array_bytes: int | None
    max_annotation_bytes: int | None
    max_header_bytes: int | None
    max_manifest_bytes: int | None
    max_nesting: int | None


def native_options(given: ReaderOptions) -> dict[str, Any]:
    """They keep their meaning when the working folder or the given dicts change."""
    known = ReaderOptions.__annotations__
    for name in given:
        if name not in known:
            raise TypeError(
                f"unknown option {name!r}; tasks and transforms go into the manifest, "
                f"and the options are {', '.join(known)}"
            )

    options: dict[str, Any] = dict.fromkeys(known)
    options["download_cache_bytes"] = 10 * GIB
    options.update({name: value for name, value in given.items() if value is not None})

    options.update(manifest_json=None, statistics_json=None, hooks=[])
    if isinstance(options["manifest"], Mapping):
        options["manifest_json"], options["hooks"] = to_json_with_hooks(options.pop("manifest"))
    if isinstance(options["statistics"], Mapping):
        options["statistics_json"] = to_json(options.pop("statistics"))
    for name in ["manifest", "statistics"]:
        options[f"{name}_file"] = options.pop(name, None)
    for name in PATHS:
        if options[name] is not None:
            options[name] = fixed_path(options[name])
    for name in NUMBERS:
        options[name] = number_if_any(name, options[name])
    options["threads"] = number_if_any("threads", options["threads"], MOST_THREADS)
    options["no_cache"] = bool(options["no_cache"])
    options["storage_options"] = dict(options["storage_options"] or {})
    if options["inputs"] is not None:
        options["inputs"] = task_names("inputs", options["inputs"])
    return options


def without_credentials(options: Mapping[str, Any]) -> dict[str, Any]:
    """The same native options, without the keys and tokens of an object store."""
    words = ["key", "secret", "token", "password"]
    settings = options["storage_options"].items()
    kept = {key: value for key, value in settings if not any(map(key.lower().count, words))}
    return {**options, "storage_options": kept}
