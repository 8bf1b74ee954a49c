//! What the fuzz targets share. Any input may be refused, but none may panic, hang or exhaust
//! memory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use candle_multitask::{
    Classification, ErrorKind, Flow, Intrinsics, Layout, Limits, MultiTaskReader, Npz,
    ReaderBuilder, Result, Rgb, Task,
};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;
use tempfile::TempDir;

static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("a temporary folder"));

/// Small arrays keep each input quick.
fn limits() -> Limits {
    Limits::default().array_bytes(1 << 18)
}

/// Writes a file into the scratch folder, and returns its path.
pub fn put(name: &str, bytes: &[u8]) -> PathBuf {
    let path = SCRATCH.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

/// Copies a folder of `tests/fixtures` into the scratch folder, and returns the copy's path.
pub fn copy_fixture(name: &str) -> PathBuf {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures");
    for entry in fs::read_dir(fixtures.join(name)).unwrap() {
        let entry = entry.unwrap();
        let inner_name = format!("{name}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            copy_fixture(&inner_name);
        } else {
            put(&inner_name, &fs::read(entry.path()).unwrap());
        }
    }
    SCRATCH.path().join(name)
}

/// Reads `bytes` under each extension, as several kinds of task. A reader probes a file before it
/// decodes it, so this tries both.
pub fn load(extensions: &[&'static str], bytes: &[u8]) {
    // Opening takes far longer than reading, so the readers stay and only their file changes.
    static READERS: Mutex<BTreeMap<&str, Vec<MultiTaskReader>>> = Mutex::new(BTreeMap::new());

    let mut readers = READERS.lock().unwrap();
    for &extension in extensions {
        put(&format!("{extension}/0.{extension}"), bytes);
        for reader in readers.entry(extension).or_insert_with(|| open(extension)) {
            match reader.get(0) {
                // The other tasks would only find the same damage again.
                Err(error) if error.kind() == ErrorKind::Corrupt => break,
                Err(error) => assert_ne!(error.kind(), ErrorKind::Panic, "{error}"),
                Ok(_) => {}
            }
        }
    }
}

/// A reader for each kind of task. The keys are those of the fixtures that the fuzzer starts from.
fn open(extension: &str) -> Vec<MultiTaskReader> {
    let labels = Classification::new("x", 3).ignore([255]);
    let mut tasks = vec![
        Task::new(Npz::new("x", 1)).with_invalid(0.0),
        Task::new(Rgb::new("x")).with_layout(Layout::Chw),
        Task::new(Rgb::new("x")),
        Task::new(Flow::new("x")),
        Task::new(labels.colors([[0; 3], [1; 3], [2; 3]])),
    ];
    let keys: &[&str] = match extension {
        "json" => &["a.0"],
        "txt" | "cam" => &["intrinsics"],
        "h5" => &["depth", "maps/alias", "roomy", "huge_chunk", "shuffled"],
        "mat" => &[
            "depth",
            "GTcls.Segmentation",
            "groundTruth.1.Segmentation",
            "scene.depth",
        ],
        _ => &[],
    };
    for &key in keys {
        tasks.push(Task::new(Intrinsics::new("x")).with_key(key));
    }
    let open_with = |task: Task| {
        let task = task.with_files(format!("{extension}/{{id}}.{extension}"));
        let builder = MultiTaskReader::builder(SCRATCH.path()).limits(limits());
        builder.threads(1).no_cache().task(task).build().unwrap()
    };
    tasks.into_iter().map(open_with).collect()
}

pub fn builder(root: &Path) -> ReaderBuilder {
    bare_builder(root).manifest()
}

pub fn bare_builder(root: &Path) -> ReaderBuilder {
    MultiTaskReader::builder(root)
        .limits(limits())
        .threads(1)
        .no_cache()
}

/// Opens a dataset, and reads and draws its first sample.
pub fn exercise(builder: ReaderBuilder) {
    // Workers turn a panic into an error, so that kind of error counts as a panic.
    if let Err(error) = draw_first_sample(builder) {
        assert_ne!(error.kind(), ErrorKind::Panic, "{error}");
    }
}

fn draw_first_sample(builder: ReaderBuilder) -> Result<()> {
    let reader = builder.build()?;
    let sample = reader.get(0)?;
    for task in reader.tasks()? {
        if let Some(values) = sample.get(task.name()) {
            task.plot_fn(values)?;
        }
    }
    Ok(())
}

/// A pack's index with its checksum made right, so that the fuzzer reaches what lies behind that.
pub fn with_right_checksum(bytes: &[u8], version: u32) -> Option<Vec<u8>> {
    let mut sections = SafeTensors::deserialize(bytes).ok()?.tensors();
    sections.sort_by(|(a, _), (b, _)| a.cmp(b));
    let mut hasher = crc32fast::Hasher::new();
    for (name, section) in &sections {
        hasher.update(format!("{name} uint{} ", section.dtype().bitsize()).as_bytes());
        hasher.update(section.data());
    }
    let note = format!("pack-index {version} {:08x}", hasher.finalize());
    let metadata = [("multitask".to_owned(), note)];
    safetensors::serialize(sections, Some(metadata.into())).ok()
}

/// Writes `shard` over the only shard of a copy of `v2/compressed`, with its checksums and those
/// in the index made right. It gives `None` unless it is as long as the fixture's own.
pub fn put_shard_with_right_checksums(pack: &Path, shard: &[u8]) -> Option<()> {
    const INDEX: &str = "pack-index.safetensors";
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/v2/compressed");
    let index = fs::read(fixture.join(INDEX)).unwrap();
    let sections = SafeTensors::deserialize(&index).unwrap();
    let catalog = sections.tensor("catalog").unwrap();
    let mut catalog: Value = serde_json::from_slice(catalog.data()).unwrap();
    let known = &mut catalog["shards"][0];
    if known["bytes"] != shard.len() {
        return None;
    }
    let range_of = |span: &Value| {
        let start = span["offset"].as_u64().unwrap() as usize;
        start..start + span["bytes"].as_u64().unwrap() as usize
    };

    let mut shard = shard.to_vec();
    let ends = shard[range_of(&known["block_ends"])].to_vec();
    let ends = ends
        .as_chunks()
        .0
        .iter()
        .map(|&end| u64::from_le_bytes(end) as usize);
    let ends: Vec<usize> = ends.collect();
    let checksums = range_of(&known["checksums"]).start;
    for (name, entry) in sections.tensors() {
        if !name.starts_with("entries.") {
            continue;
        }
        let offset = u64::from_le_bytes(*entry.data().first_chunk()?) as usize;
        let first_block = u32::from_le_bytes(*entry.data().last_chunk()?) as usize;
        // The constant camera has no array, and each image has two blocks.
        if offset == 0 {
            continue;
        }
        let mut start = 0;
        for block in first_block..first_block + 2 {
            let checksum = crc32fast::hash(shard[offset..].get(start..ends[block])?);
            shard[checksums + 4 * block..][..4].copy_from_slice(&checksum.to_le_bytes());
            start = ends[block];
        }
    }
    for span in ["header", "checksums", "block_ends"] {
        known[span]["crc32"] = crc32fast::hash(&shard[range_of(&known[span])]).into();
    }
    fs::write(pack.join(known["name"].as_str()?), shard).unwrap();

    let catalog = catalog.to_string();
    let catalog = TensorView::new(Dtype::U8, vec![catalog.len()], catalog.as_bytes()).unwrap();
    let mut sections: BTreeMap<_, _> = sections.tensors().into_iter().collect();
    sections.insert("catalog".to_owned(), catalog);
    let index = safetensors::serialize(sections, None).unwrap();
    fs::write(pack.join(INDEX), with_right_checksum(&index, 2)?).unwrap();
    Some(())
}
