//! The tasks, and which is derived from which. Nothing here recurses, so chains may be of any length.

use std::collections::HashMap;

use crate::error::{Error, ErrorKind, Result};
use crate::task::{Location, Task};
use crate::wording;

pub(crate) struct Graph {
    /// In the order given, each bound to its dependencies.
    pub tasks: Vec<Task>,
    pub inputs: Vec<Vec<usize>>,
    /// Every task after its dependencies.
    pub order: Vec<usize>,
    /// Whether another task depends on this one.
    pub is_input: Vec<bool>,
    /// Whether the task depends on a camera.
    pub needs_camera: Vec<bool>,
    /// The images, the best one to go by first.
    pub references: Vec<usize>,
    /// A hash of each task's settings and its dependencies' lineages.
    pub lineages: Vec<u64>,
    /// Whether the task and all that it depends on have fingerprints, so that its lineage says everything.
    pub is_cacheable: Vec<bool>,
}

impl Graph {
    pub fn new(mut tasks: Vec<Task>) -> Result<Self> {
        if tasks.is_empty() {
            return Err(Error::config("there are no tasks")
                .with_help("describe some under \"tasks\", or let `multitask init` do it"));
        }
        let inputs = inputs_of(&tasks)?;
        let order = dependency_order(&tasks, &inputs)?;
        let (mut is_input, mut lineages, mut is_cacheable) = (
            vec![false; tasks.len()],
            vec![0; tasks.len()],
            vec![false; tasks.len()],
        );
        for &at in &order {
            let given: Vec<_> = inputs[at]
                .iter()
                .map(|&input| tasks[input].representation())
                .collect();
            if let Some(bound) = tasks[at]
                .representation
                .bind(&given)
                .map_err(tasks[at].blame())?
            {
                tasks[at].representation = bound;
            }
            let task = &tasks[at];
            task.validate().map_err(task.blame())?;
            if let Location::Constant(value) = &task.location {
                task.decode(value.clone())
                    .map_err(|error| error.within("\"value\""))
                    .map_err(task.blame())?;
            }
            lineages[at] = task
                .settings_digest()
                .numbers(inputs[at].iter().map(|&input| lineages[input]))
                .finish();
            is_cacheable[at] = task.representation.fingerprint().is_some()
                && inputs[at].iter().all(|&input| is_cacheable[input]);
            inputs[at].iter().for_each(|&input| is_input[input] = true);
        }
        let is_camera = |&input: &usize| tasks[input].representation.geometry().is_camera();
        let (needs_camera, references): (Vec<bool>, _) = (
            inputs
                .iter()
                .map(|inputs| inputs.iter().any(is_camera))
                .collect(),
            references(&tasks),
        );
        // A camera is fitted by its image's size, so that image is an input too.
        references
            .iter()
            .take(1)
            .for_each(|&image| is_input[image] |= needs_camera.contains(&true));
        Ok(Self {
            tasks,
            inputs,
            order,
            is_input,
            needs_camera,
            references,
            lineages,
            is_cacheable,
        })
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        let names = self.tasks.iter().map(Task::name);
        names
            .clone()
            .position(|known| known == name)
            .ok_or_else(|| wording::unknown(ErrorKind::Missing, "task", name, names))
    }

    /// `tasks` and all that they depend on, dependencies first. `follow` says whose dependencies count.
    pub fn needed_for(&self, tasks: &[usize], follow: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut needed = vec![false; self.tasks.len()];
        tasks.iter().for_each(|&task| needed[task] = true);
        for &task in self.order.iter().rev() {
            if needed[task] && follow(task) {
                self.inputs[task]
                    .iter()
                    .for_each(|&input| needed[input] = true);
            }
        }
        self.order
            .iter()
            .copied()
            .filter(|&task| needed[task])
            .collect()
    }
}

/// The images among `tasks`: the one called `rgb`, then other colour images, then the rest.
pub(crate) fn references(tasks: &[Task]) -> Vec<usize> {
    let mut images: Vec<usize> = (0..tasks.len())
        .filter(|&task| tasks[task].is_image())
        .collect();
    images.sort_by_key(|&task| {
        (
            tasks[task].name() != "rgb",
            !tasks[task].representation.geometry().is_color(),
        )
    });
    images
}

fn inputs_of(tasks: &[Task]) -> Result<Vec<Vec<usize>>> {
    let mut places = HashMap::new();
    if let Some((_, twice)) = tasks
        .iter()
        .enumerate()
        .find(|(place, task)| places.insert(task.name(), *place).is_some())
    {
        return Err(Error::config("two tasks have this name")
            .in_task(twice.name())
            .with_help("rename or remove one"));
    }
    let find = |task: &Task, name: &String| {
        let unknown = || {
            wording::unknown(
                ErrorKind::Config,
                "task",
                name,
                tasks.iter().map(Task::name),
            )
        };
        places.get(name.as_str()).copied().ok_or_else(|| {
            unknown()
                .within(format!("{} → {name}", task.name()))
                .in_task(task.name())
        })
    };
    tasks
        .iter()
        .map(|task| {
            task.representation
                .dependencies()
                .iter()
                .map(|name| find(task, name))
                .collect()
        })
        .collect()
}

fn dependency_order(tasks: &[Task], inputs: &[Vec<usize>]) -> Result<Vec<usize>> {
    let (mut order, mut placed, mut on_path) = (
        Vec::new(),
        vec![false; tasks.len()],
        vec![false; tasks.len()],
    );
    for start in 0..tasks.len() {
        let mut path = vec![start];
        while let Some(&task) = path.last().filter(|_| !placed[start]) {
            on_path[task] = true;
            match inputs[task].iter().copied().find(|&input| !placed[input]) {
                Some(input) if on_path[input] => {
                    let circle = path
                        .iter()
                        .skip_while(|&&earlier| earlier != input)
                        .chain([&input]);
                    let names: Vec<_> = circle.map(|&task| tasks[task].name()).collect();
                    return Err(Error::new(
                        ErrorKind::Cycle,
                        format!("tasks depend on each other: {}", names.join(" → ")),
                    )
                    .in_task(names[0])
                    .with_help("derive one of them from a stored task"));
                }
                Some(input) => path.push(input),
                None => {
                    placed[task] = true;
                    order.extend(path.pop());
                }
            }
        }
    }
    Ok(order)
}
