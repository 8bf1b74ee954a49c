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
use safetensors::SafeTensors;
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
        "h5" => &["depth", "maps/alias", "roomy", "huge_chunk"],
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
    MultiTaskReader::builder(root)
        .manifest()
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
    let seal = format!("pack-index {version} {:08x}", hasher.finalize());
    let metadata = [("multitask".to_owned(), seal)];
    safetensors::serialize(sections, Some(metadata.into())).ok()
}
