//! A dataset whose sources have no files at all.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::IdRank;
use super::*;
use crate::dataset::statistics::{Cache, Summarizer};
use crate::dataset::{Dataset, Graph, Lineage, SampleId, SampleReader};
use crate::io::source::OwnSource;
use crate::runtime::threads::Workers;
use crate::task::Task;
use crate::{Depth, MemorySource};

/// Makes each image from its entry's number, and adds these numbers as ids.
struct Counting {
    listing: Listing,
    reads: Arc<AtomicUsize>,
}

impl Counting {
    fn new(count: usize, reads: &Arc<AtomicUsize>) -> Self {
        let ids: Vec<_> = (0..count).map(|index| index.to_string()).collect();
        let listing = Listing {
            ids: Arc::new(ids.iter().map(String::as_str).collect()),
            entries: (0..count).map(|index| Some(EntryId::new(index))).collect(),
        };
        let reads = reads.clone();
        Self { listing, reads }
    }
}

impl TaskSource for Counting {
    fn id_rank(&self) -> Option<IdRank> {
        Some(IdRank::Own)
    }

    fn list_ids(&mut self, _: &mut dyn FnMut(Error)) -> Option<&Listing> {
        Some(&self.listing)
    }

    fn assign(&mut self, ids: &Arc<Ids>, _: &mut dyn FnMut(Error)) -> Entries {
        std::mem::take(&mut self.listing).into_entries(ids)
    }

    fn read(&self, entry: EntryId, _: &str, _: Option<Bytes>) -> Result<Array> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        Array::new(vec![entry.index() as f32 + 1.0; 6], [2, 3])
    }
}

/// Adds no ids, and gives those that are even an array that is no depth.
struct EvenIds;

impl TaskSource for EvenIds {
    fn assign(&mut self, ids: &Arc<Ids>, _: &mut dyn FnMut(Error)) -> Entries {
        let entry_of = |id: &str| id.ends_with(['0', '2']).then(|| EntryId::new(0));
        Entries::PerSample(ids.iter().map(entry_of).collect())
    }

    fn read(&self, _: EntryId, _: &str, _: Option<Bytes>) -> Result<Array> {
        Array::new(vec![1.0f32; 12], [2, 3, 2])
    }
}

/// The tasks `counted`, whose stored numbers are doubled, and `even`.
fn dataset(reads: &Arc<AtomicUsize>) -> Dataset {
    let counted = Task::from(Depth::new("counted")).with_scale([2.0]);
    let graph = Graph::new([counted, Depth::new("even").into()].into_iter().collect()).unwrap();
    let lineages = Lineage::of_tasks(&graph);
    let sources: [Box<dyn TaskSource>; 2] = [Box::new(Counting::new(3, reads)), Box::new(EvenIds)];
    let sources = sources.into_iter().map(Some).collect();
    let empty = Arc::new(OwnSource::open(Arc::new(MemorySource::new())).unwrap());
    let mut faults = Vec::new();
    let dataset = Dataset::of_sources(empty, None, graph, lineages, sources, &mut faults);
    assert!(faults.is_empty());
    dataset
}

#[test]
fn one_source_adds_the_ids_and_another_serves_some_of_them() {
    let reads = Arc::default();
    let dataset = dataset(&reads);
    let even = dataset.graph.find("even").unwrap();
    let samples = dataset.samples();
    let found: Vec<_> = samples
        .map(|it| (dataset.id(it), dataset.has(even, it)))
        .collect();
    assert_eq!(found, [("0", true), ("1", false), ("2", true)]);
    assert_eq!(reads.load(Ordering::Relaxed), 0);
}

#[test]
fn an_entry_without_a_header_is_read_once_and_decoded_by_its_task() {
    let reads = Arc::default();
    let dataset = dataset(&reads);
    let counted = dataset.graph.find("counted").unwrap();
    let reader = SampleReader::unchecked(&dataset, SampleId::new(2));
    assert_eq!(reader.size(counted).unwrap(), [2, 3].into());
    let band = reader
        .area(counted, crate::array::Area::whole(1, 1).into())
        .unwrap();
    assert_eq!(band.values.to_f32().unwrap(), [6.0; 6]);
    assert_eq!(reads.load(Ordering::Relaxed), 1);
}

#[test]
fn an_error_in_an_entry_without_a_path_names_its_task_and_sample() {
    let dataset = dataset(&Arc::default());
    let even = dataset.graph.find("even").unwrap();
    let reader = SampleReader::new(&dataset, SampleId::new(2));
    let error = reader.values(even).err().unwrap();
    assert_eq!(error.file(), None);
    assert_eq!((error.task(), error.sample()), (Some("even"), Some("2")));
}

#[test]
fn the_statistics_of_entries_without_stamps_are_never_cached() {
    let dataset = dataset(&Arc::default());
    let folder = tempfile::tempdir().unwrap();
    let summarizer = Summarizer {
        dataset: &dataset,
        workers: &Workers {
            threads: 1,
            progress: None,
        },
        cache: Some(&Cache::new(folder.path().into())),
        trusts_pack: false,
        skips_bad_files: false,
    };
    let counted = dataset.graph.find("counted").unwrap();
    let samples: Vec<_> = dataset.samples().collect();
    let totals = summarizer.totals(&[counted], &samples).unwrap();
    assert_eq!(totals[0].mean(), [4.0]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
