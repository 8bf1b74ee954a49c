//! Opening a dataset: choosing each task's source, and refusing a task that has nothing to read.

use std::sync::Arc;

use super::pack::Pack;
use super::search::FoundFiles;
use super::task_source::{
    CameraFiles, CocoFiles, CocoObjects, Constant, FunctionTask, IdFolder, ListedCameras,
    NearestFiles, SampleFiles, SampleFunction, SharedFiles, SharedRows, TableRows, TaskSource,
    YoloObjects,
};
use super::{Dataset, Graph, Lineage, PerTask, Sequence, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::Formats;
use crate::io::source::FileTree;
use crate::limits::Limits;
use crate::runtime::threads::Workers;
use crate::task::{Location, Task};
use crate::wording;

/// What a dataset is opened from.
pub(crate) struct DatasetRoot {
    pub tree: Arc<dyn FileTree>,
    pub pack: Option<Arc<Pack>>,
    /// What gives the samples, in place of files.
    pub function: Option<Arc<SampleFunction>>,
    pub workers: Workers,
    pub sequence: Sequence,
}

impl Dataset {
    /// Lists the files. What is wrong with single ones goes to `faults`.
    pub fn open(
        root: DatasetRoot,
        tasks: &[Task],
        limits: Limits,
        formats: &Formats,
        faults: &mut Vec<Error>,
    ) -> Result<Self> {
        let DatasetRoot {
            tree,
            pack,
            function,
            workers,
            sequence,
        } = root;
        let equip = |task: &Task| {
            let limited = task.clone().with_limits(limits);
            limited.with_formats(formats.clone())
        };
        let mut tasks: PerTask<Task> = tasks.iter().map(equip).collect();
        let mut coco_files = tasks.map(|_| None);
        for id in tasks.ids() {
            let opened = open_coco(&tasks[id], &*tree, pack.as_deref(), &workers);
            if let Some((task, files)) = opened.map_err(tasks[id].blame())? {
                (tasks[id], coco_files[id]) = (task, files);
            }
        }
        let graph = Graph::new(tasks)?;
        let lineages = Lineage::of_tasks(&graph);
        let root = match (&pack, &function) {
            (Some(pack), _) => RootContents::Pack(pack),
            (None, Some(function)) => RootContents::Function(function),
            (None, None) => {
                refuse_rows_beside_files(&graph.tasks)?;
                RootContents::Files(
                    FoundFiles::walk(&*tree, &graph.tasks)?,
                    &workers,
                    CameraFiles::default(),
                )
            }
        };
        let choose = |task| {
            let coco = coco_files[task].take();
            choose_source(&tree, &root, &graph, task, lineages[task], coco, faults)
        };
        let sources: PerTask<_> = graph.tasks.ids().map(choose).collect::<Result<_>>()?;
        let broken_links = match &root {
            RootContents::Pack(_) | RootContents::Function(_) => Vec::new(),
            RootContents::Files(found, ..) => found.broken_links(faults),
        };
        // The walks take more memory than anything that follows.
        drop(root);

        let mut dataset = Self::of_sources(tree, pack, graph, lineages, sources, faults);
        dataset.broken_links = broken_links;
        dataset.function = function;
        // The digits of a time number no frame.
        let has_times = dataset
            .graph
            .tasks
            .iter()
            .any(|it| it.spec().nearest.is_some());
        dataset.sequence = if has_times {
            Sequence::Folder
        } else {
            sequence
        };
        // A pack of one split may well have no array of some task.
        if dataset.pack.is_none() {
            dataset.refuse_only_shared_files()?;
            dataset.check_tasks_without_files(faults)?;
        }
        Ok(dataset)
    }

    /// Shared files add no ids, so some task needs files of its own.
    fn refuse_only_shared_files(&self) -> Result<()> {
        let tasks = &self.graph.tasks;
        let mut stored = tasks
            .iter()
            .filter(|task| task.needs_files() && !task.is_absent());
        if let Some(task) = stored
            .clone()
            .next()
            .filter(|_| stored.all(|it| it.spec().nearest.is_some()))
        {
            let error = Error::config("every task has \"nearest\", so none gives the samples");
            return Err(error
                .in_task(task.name())
                .with_help("remove the key from the photos"));
        }
        let needs_own_files = |task: &Task| task.needs_files() && !task.storage().is_shared();
        if self.index.ids.len() > 0 || tasks.iter().any(needs_own_files) {
            return Ok(());
        }
        let Some(task) = tasks.iter().find(|task| task.storage().is_shared()) else {
            return Ok(());
        };
        if task.storage().rows {
            // What has kept it from having rows is among the faults.
            return Ok(());
        }
        let cause = "\"files\" has no {id}, and no other task has a file for each sample";
        Err(Error::config(cause)
            .in_task(task.name())
            .with_help("mark the part that names the sample, as in \"rgb/{id}.png\""))
    }

    fn check_tasks_without_files(&self, faults: &mut Vec<Error>) -> Result<()> {
        for &id in &self.graph.order {
            let task = &self.graph.tasks[id];
            let units = &task.storage().units;
            if self.index.was_found(id) || task.is_absent() {
                continue;
            }
            if !task.is_derived() {
                faults.push(no_files(task).in_file(self.root()));
            } else if let Some(key) = task.storage().channel_key() {
                let cause = format!("{key:?} applies to stored files, and it has none");
                return Err(Error::config(cause)
                    .in_task(task.name())
                    .with_help("give it to the tasks that it is derived from"));
            } else if *units != units.ranges_only() {
                let cause =
                    "\"scale\", \"offset\" and \"invalid\" apply to stored files, and it has none";
                return Err(Error::config(cause)
                    .in_task(task.name())
                    .with_help("give them to the tasks that it is derived from"));
            }
        }
        Ok(())
    }
}

/// A task of COCO's objects with its classes, which its files or a pack tell, and those files.
fn open_coco(
    task: &Task,
    tree: &dyn FileTree,
    pack: Option<&Pack>,
    workers: &Workers,
) -> Result<Option<(Task, Option<CocoFiles>)>> {
    let Some((objects, pattern)) = task.objects().and_then(|it| Some((it, it.coco_pattern()?)))
    else {
        return Ok(None);
    };
    let (categories, files) = match pack {
        Some(pack) => (pack.categories(task.name()), None),
        None => match CocoFiles::open(tree, task, pattern, workers) {
            Ok(files) => (
                files.categories(),
                Some(files).filter(|_| !task.is_absent()),
            ),
            Err(error) => (Err(error), None),
        },
    };
    let categories = match categories {
        // A model's inputs need not have annotations beside them.
        Err(error) if task.is_absent() && error.kind() == ErrorKind::Missing => return Ok(None),
        categories => categories?,
    };
    let objects = Arc::new(objects.with_categories(categories)?);
    Ok(Some((task.clone().with_representation(objects), files)))
}

/// What lies at a dataset's root.
enum RootContents<'a> {
    Pack(&'a Pack),
    Function(&'a Arc<SampleFunction>),
    Files(FoundFiles<'a>, &'a Workers, CameraFiles),
}

/// The one place that knows all sources. A task without one can only be derived.
fn choose_source(
    tree: &Arc<dyn FileTree>,
    root: &RootContents<'_>,
    graph: &Graph,
    id: TaskId,
    lineage: Lineage,
    coco: Option<CocoFiles>,
    faults: &mut Vec<Error>,
) -> Result<Option<Box<dyn TaskSource>>> {
    let task = &graph.tasks[id];
    if matches!(task.storage().location, Location::IdFolder) {
        return Ok((!task.is_absent()).then(|| Box::new(IdFolder(task.clone())) as _));
    }
    // A pack comes first, since a resized one holds even a constant for each sample.
    if let RootContents::Pack(pack) = root
        && !task.is_absent()
        && let Some(packed) = pack.source_of(graph, id, lineage)?
    {
        return Ok(Some(packed));
    }
    if let Some(value) = task.storage().constant() {
        return Ok(Some(Box::new(Constant(value.clone()))));
    }
    if let RootContents::Function(function) = root
        && task.needs_files()
        && !task.is_absent()
    {
        let (function, task) = (Arc::clone(function), task.clone());
        return Ok(Some(Box::new(FunctionTask { function, task })));
    }
    let RootContents::Files(found, workers, camera_files) = root else {
        return Ok(None);
    };
    let blame = task.blame();
    if let Some(columns) = task.storage().table().filter(|_| !task.is_absent()) {
        let rows = TableRows::open(tree, task, columns, &graph.tasks, workers).map_err(blame)?;
        return Ok(rows.map(|rows| Box::new(rows) as _));
    }
    faults.extend(found.faults(id).cloned().map(&blame));
    let report = |fault| faults.push(blame(fault));
    if let Some(listed) = found.shared(id).filter(|_| task.spec().cameras.is_some()) {
        let files = match camera_files.open(&**tree, task, listed, workers) {
            Ok(files) if files.is_empty() => return Ok(None),
            opened => opened.map_err(report).unwrap_or_default(),
        };
        let photos = graph
            .camera_image(task.view())
            .and_then(|image| found.of_samples(image));
        let photos = photos
            .into_iter()
            .flatten()
            .map(|it| (it.id.into(), it.file.path.into()));
        let source = ListedCameras::new(tree, files, task, &graph.tasks, photos.collect());
        return Ok(Some(Box::new(source)));
    }
    if let Some(objects) = task.objects() {
        let files = found
            .of_samples(id)
            .map(|files| SampleFiles::new(tree, task, files, report));
        return Ok(match coco {
            Some(coco) => {
                let source = CocoObjects::new(coco, objects, &graph.tasks, files);
                Some(Box::new(source.map_err(&blame)?))
            }
            None => files.map(|files| Box::new(YoloObjects::new(files)) as _),
        });
    }
    Ok(if let Some(files) = found.shared(id) {
        let files = SharedFiles::new(tree, task, files, report);
        if task.storage().rows {
            Some(Box::new(SharedRows::new(files)))
        } else {
            Some(Box::new(files))
        }
    } else if let Some(files) = found.of_samples(id) {
        let files = SampleFiles::new(tree, task, files, report);
        match task.spec().nearest {
            Some(within) => Some(Box::new(NearestFiles::new(files, within))),
            None => Some(Box::new(files)),
        }
    } else {
        None
    })
}

/// Nothing says that a table's rows are in the order of the files.
fn refuse_rows_beside_files(tasks: &[Task]) -> Result<()> {
    let mut stored = tasks
        .iter()
        .filter(|task| task.needs_files() && !task.is_absent());
    let lacks_ids = |task: &&Task| task.storage().table().is_some_and(|it| it.id.is_none());
    let has_own_files = |task: &&Task| {
        task.storage().table().is_none() && !task.storage().is_shared() && task.objects().is_none()
    };
    let (Some(rows), Some(files)) = (stored.clone().find(lacks_ids), stored.find(has_own_files))
    else {
        return Ok(());
    };
    let cause = format!(
        "nothing says which row goes with which file of {:?}",
        files.name()
    );
    Err(Error::config(cause)
        .in_task(rows.name())
        .with_help("name the column that has each row's file or id in \"id_column\""))
}

fn no_files(task: &Task) -> Error {
    if let Some(columns) = task.storage().table() {
        let cause = format!("no table matches {:?}", columns.table);
        let error = Error::new(ErrorKind::Missing, cause).in_task(task.name());
        return error.with_help("correct \"table\", which is a path below the root");
    }
    let error = match task.storage().patterns() {
        Some(patterns) if task.spec().cameras.is_some() => {
            let cause = format!("no file matches {}", wording::quoted_list(patterns));
            let help = "let \"cameras\" name a JSON file, or the folder of a COLMAP model";
            Error::new(ErrorKind::Missing, cause).with_help(help)
        }
        Some(patterns) if task.objects().is_some() => {
            let cause = format!(
                "no sample has a file that matches {}",
                wording::quoted_list(patterns)
            );
            let help = "correct \"files\", so that they give the ids that the photos have";
            Error::new(ErrorKind::Missing, cause).with_help(help)
        }
        Some(patterns) => {
            let quoted = wording::list(patterns.iter().map(|pattern| format!("{pattern:?}")));
            let help = if task.storage().is_shared() {
                "correct \"files\"; if each sample has its own file, put {id} in place of its name"
            } else {
                "correct \"files\", or see what `multitask init` finds"
            };
            Error::new(ErrorKind::Missing, format!("no file matches {quoted}")).with_help(help)
        }
        None if matches!(task.storage().location, Location::Root) => {
            let cause = "there are no photos here, or where the training data has them";
            let help = "give their place, such as \"photos/{id}.npy\", in the task's \"files\" or \
                        with `ReaderBuilder::files`";
            Error::new(ErrorKind::Missing, cause).with_help(help)
        }
        None => {
            let cause = format!("there are no files in the folder {:?}", task.name());
            let help = format!(
                "give their place in \"files\", such as \"images/{{id}}.png\"; the formats are {}",
                task.storage().formats.extensions()
            );
            Error::new(ErrorKind::Missing, cause).with_help(help)
        }
    };
    error.in_task(task.name())
}
