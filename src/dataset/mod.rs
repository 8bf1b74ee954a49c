//! Tasks and an index put together: which samples have what, their values, and their statistics.

mod cache;
mod graph;
pub(crate) mod index;
mod loading;
mod measure;
mod missing;
pub(crate) mod pack;
pub(crate) mod statistics;

use std::sync::Arc;

pub(crate) use cache::Cache;
pub(crate) use graph::{Graph, references};
pub(crate) use loading::Loading;
pub(crate) use measure::Measure;
pub use missing::Missing;
pub(crate) use missing::POLICY_HELP;

use crate::dataset::index::{ABSENT, Index};
use crate::dataset::pack::Pack;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format;
use crate::io::source::Source;
use crate::limits::Limits;
use crate::runtime::digest::Digest;
use crate::task::{Location, Task};

/// Samples are known by their place among the index's ids, and tasks by theirs in the graph.
pub(crate) struct Dataset {
    pub source: Arc<dyn Source>,
    pub pack: Option<Arc<Pack>>,
    pub graph: Graph,
    pub index: Index,
    /// For each task and sample, whether there is a file or a way to derive it.
    present: Vec<Vec<bool>>,
}

impl Dataset {
    /// Lists the files. What is wrong with single ones goes to `faults`.
    pub fn open(
        source: Arc<dyn Source>,
        pack: Option<Arc<Pack>>,
        tasks: &[Task],
        limits: Limits,
        faults: &mut Vec<Error>,
    ) -> Result<Self> {
        let graph = Graph::new(
            tasks
                .iter()
                .map(|task| task.clone().with_limits(limits))
                .collect(),
        )?;
        let index = Index::new(match &pack {
            Some(pack) => graph
                .tasks
                .iter()
                .zip(&graph.lineages)
                .map(|(task, &lineage)| pack.list(task, lineage))
                .collect::<Result<_>>()?,
            None => index::list_tasks(&source, &graph.tasks, faults)?,
        });
        let mut present = vec![Vec::new(); graph.tasks.len()];
        for &task in &graph.order {
            let (inputs, constant) = (
                &graph.inputs[task],
                matches!(graph.tasks[task].location, Location::Constant(_)),
            );
            let rows = index.columns[task].as_ref().map(|column| &column.rows);
            let derivable = |sample: usize| {
                !inputs.is_empty() && inputs.iter().all(|&input| present[input][sample])
            };
            present[task] = (0..index.ids.len())
                .map(|sample| {
                    constant || rows.is_some_and(|rows| rows[sample] != ABSENT) || derivable(sample)
                })
                .collect();
            if inputs.is_empty() && !constant && !present[task].contains(&true) && pack.is_none() {
                faults.push(no_files(&*source, &graph.tasks[task]));
            }
        }
        for (task, column) in graph
            .tasks
            .iter()
            .zip(&index.columns)
            .filter(|(task, _)| !task.representation.dependencies().is_empty())
        {
            if task.units != task.units.ranges()
                && pack.is_none()
                && column
                    .as_ref()
                    .is_none_or(|column| column.rows.iter().all(|&row| row == ABSENT))
            {
                return Err(Error::config(
                    "\"scale\", \"offset\" and \"invalid\" apply to stored files, and it has none",
                )
                .in_task(task.name())
                .with_help("give them to the tasks that it is derived from"));
            }
        }
        Ok(Self {
            source,
            pack,
            graph,
            index,
            present,
        })
    }

    pub fn id(&self, sample: u32) -> &str {
        self.index.ids.get(sample)
    }

    pub fn has(&self, task: usize, sample: u32) -> bool {
        self.present[task][sample as usize]
    }

    /// A hash of these samples' ids.
    pub fn digest_of(&self, samples: &[u32]) -> u64 {
        let of_run = |run: &[u32]| {
            run.iter()
                .fold(Digest::default(), |digest, &sample| {
                    digest.text(self.id(sample))
                })
                .finish()
        };
        Digest::default()
            .numbers(samples.chunks(4096).map(of_run))
            .finish()
    }

    /// The stored image that the cameras which `task` is derived from belong to, if there are any.
    pub fn camera_reference(&self, task: usize, sample: u32) -> Option<usize> {
        let stored = |&image: &usize| self.graph.inputs[image].is_empty();
        self.graph.needs_camera[task]
            .then(|| self.reference(sample).filter(stored))
            .flatten()
    }

    /// The image whose size a sample's cameras and fills go by.
    pub fn reference(&self, sample: u32) -> Option<usize> {
        self.graph
            .references
            .iter()
            .copied()
            .find(|&task| self.has(task, sample))
    }
}

fn no_files(source: &dyn Source, task: &Task) -> Error {
    let (cause, help) = match &task.location {
        Location::Pattern(pattern) => (
            format!("no file matches {pattern:?}"),
            "correct \"files\", or see what `multitask init` finds".to_owned(),
        ),
        _ => (
            format!("there are no files in the folder {:?}", task.name()),
            format!(
                "give their place in \"files\", such as \"images/{{id}}.png\"; the formats are {}",
                format::extensions()
            ),
        ),
    };
    Error::new(ErrorKind::Missing, cause)
        .in_file(source.locate(""))
        .in_task(task.name())
        .with_help(help)
}
