//! The tasks, and which is derived from which. Nothing here recurses, so chains may be long.

use std::collections::HashMap;

use super::{PerTask, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::task::Task;
use crate::transform::{image_of, image_rank, intrinsics_of};
use crate::wording;

pub(crate) struct Graph {
    /// In the order given, each bound to its dependencies.
    pub tasks: PerTask<Task>,
    /// What each task is derived from, in order.
    pub inputs: PerTask<Vec<TaskId>>,
    /// The task that each one's `valid_from` names.
    pub masks: PerTask<Option<TaskId>>,
    /// Each task's inputs, and then its mask.
    pub dependencies: PerTask<Vec<TaskId>>,
    /// Every task after its dependencies.
    pub order: Vec<TaskId>,
    /// The images, the best one to go by first.
    pub images: Vec<TaskId>,
    /// Whether another task depends on this one.
    pub is_input: PerTask<bool>,
}

impl Graph {
    pub fn new(mut tasks: PerTask<Task>) -> Result<Self> {
        if tasks.is_empty() {
            return Err(Error::config("there are no tasks")
                .with_help("describe some under \"tasks\", or let `multitask init` do it"));
        }
        let inputs = find_inputs(&tasks)?;
        let masks = find_masks(&tasks)?;
        let mut dependencies = inputs.map(Vec::clone);
        for task in tasks.ids() {
            dependencies[task].extend(masks[task]);
        }
        let order = dependency_order(&tasks, &dependencies)?;
        let mut is_input = tasks.map(|_| false);
        for &task in &order {
            let bound = bind(&tasks, task, &inputs[task]).map_err(tasks[task].blame())?;
            tasks[task] = bound;
            if let Some(mask) = masks[task] {
                check_mask(&tasks[mask]).map_err(tasks[task].blame())?;
            }
            for &input in &dependencies[task] {
                is_input[input] = true;
            }
        }
        mark_distances(&mut tasks, &inputs);
        check_target_views(&tasks)?;
        check_main_images(&tasks)?;
        check_origin(&tasks)?;
        let mut images: Vec<TaskId> = tasks.ids().filter(|&task| tasks[task].is_image()).collect();
        images.sort_by_key(|&image| image_rank(&tasks[image]));
        let graph = Self {
            tasks,
            inputs,
            masks,
            dependencies,
            order,
            images,
            is_input,
        };
        for (id, task) in graph
            .tasks
            .entries()
            .filter(|(_, task)| task.objects().is_some())
        {
            graph.check_objects(id).map_err(task.blame())?;
        }
        Ok(graph)
    }

    /// Refuses objects without an image to lie in, and tasks with the names of their tensors.
    fn check_objects(&self, objects: TaskId) -> Result<()> {
        let image = self.camera_image(self.tasks[objects].view());
        if image.is_none_or(|image| {
            self.with_dependencies(&[image], |_| true)
                .contains(&objects)
        }) {
            return Err(Error::config(
                "objects lie in the main image of their view, which has none",
            )
            .with_help("add a task for the photos, with the same \"view\""));
        }
        let is_taken =
            |it: &&Task| crate::batch::task_of_key(it.name()) == Some(self.name(objects));
        match self.tasks.iter().find(is_taken) {
            Some(other) => {
                let cause = format!(
                    "one of its tensors has the name of the task {:?}",
                    other.name()
                );
                Err(Error::config(cause).with_help("rename one of the two"))
            }
            None => Ok(()),
        }
    }

    pub fn find(&self, name: &str) -> Result<TaskId> {
        let mut ids = self.tasks.ids();
        ids.find(|&task| self.name(task) == name).ok_or_else(|| {
            let names = self.tasks.iter().map(Task::name);
            wording::unknown(ErrorKind::Missing, "task", name, names)
        })
    }

    pub fn name(&self, task: TaskId) -> &str {
        self.tasks[task].name()
    }

    pub fn is_derived(&self, task: TaskId) -> bool {
        !self.inputs[task].is_empty()
    }

    /// The image in whose pixels the cameras of `view` are given. It is the same for every sample.
    pub fn camera_image(&self, view: Option<&str>) -> Option<TaskId> {
        self.find(image_of(&self.tasks, view)?.name()).ok()
    }

    /// The first intrinsics of `view`.
    pub fn intrinsics(&self, view: Option<&str>) -> Option<TaskId> {
        self.find(intrinsics_of(&self.tasks, view)?.name()).ok()
    }

    /// The stored image that the first camera or objects among a task's inputs belong to, or its
    /// own objects. Its size decides the task's values, so it counts as an input too.
    pub fn camera_image_for(&self, task: TaskId) -> Option<TaskId> {
        let mut inputs = self.inputs[task].iter().map(|&input| &self.tasks[input]);
        let camera = inputs.find(|input| input.geometry().is_in_pixels_of_an_image());
        let camera = camera.or(Some(&self.tasks[task]).filter(|it| it.objects().is_some()))?;
        let image = self.camera_image(camera.view());
        image.filter(|&image| !self.is_derived(image))
    }

    /// The first image among a task's inputs.
    pub fn first_image_input(&self, task: TaskId) -> Option<TaskId> {
        let mut inputs = self.inputs[task].iter().copied();
        inputs.find(|&input| self.tasks[input].is_image())
    }

    /// `tasks` and all that they depend on, dependencies first.
    /// Each task brings its mask along, and its inputs only if `needs_inputs` accepts it.
    pub fn with_dependencies(
        &self,
        tasks: &[TaskId],
        needs_inputs: impl Fn(TaskId) -> bool,
    ) -> Vec<TaskId> {
        let mut is_needed = self.tasks.map(|_| false);
        for &task in tasks {
            is_needed[task] = true;
        }
        for &task in self.order.iter().rev() {
            if !is_needed[task] {
                continue;
            }
            if needs_inputs(task) {
                for &input in &self.inputs[task] {
                    is_needed[input] = true;
                }
            }
            if let Some(mask) = self.masks[task] {
                is_needed[mask] = true;
            }
        }
        let order = self.order.iter().copied();
        order.filter(|&task| is_needed[task]).collect()
    }
}

/// Tells the inputs that derived tasks take for distances along rays that they are.
fn mark_distances(tasks: &mut PerTask<Task>, inputs: &PerTask<Vec<TaskId>>) {
    for task in tasks.ids() {
        for &input in &inputs[task] {
            if tasks[task].representation().distance_along_rays() == Some(tasks[input].name()) {
                tasks[input] = tasks[input].clone().along_rays();
            }
        }
    }
}

fn check_main_images(tasks: &[Task]) -> Result<()> {
    for task in tasks.iter().filter(|task| task.downscale() > 1) {
        if image_of(tasks, task.view()).is_none_or(|main| main.downscale() > 1) {
            return Err(Error::config(
                "it has a \"downscale\", but its view has no image without one",
            )
            .in_task(task.name())
            .with_help("add the large images as a task of the same \"view\""));
        }
    }
    Ok(())
}

fn check_origin(tasks: &[Task]) -> Result<()> {
    let mut origins = tasks.iter().filter(|task| task.spec().origin.is_some());
    let (Some(first), Some(second)) = (origins.next(), origins.next()) else {
        return Ok(());
    };
    Err(
        Error::config(format!("{:?} has an \"origin\" too", first.name()))
            .in_task(second.name())
            .with_help("keep one: the poses of all views follow it"),
    )
}

/// Refuses flow that points into a view which no image has.
fn check_target_views(tasks: &PerTask<Task>) -> Result<()> {
    let views = tasks
        .iter()
        .filter(|task| task.is_image())
        .filter_map(Task::view);
    for task in tasks.iter() {
        let Some(target) = task.target_view() else {
            continue;
        };
        if !views.clone().any(|view| view == target) {
            let mut error = wording::unknown(ErrorKind::Config, "view", target, views.clone());
            if views.count() == 0 {
                error =
                    error.with_help("give that \"view\" to the image which the flow points into");
            }
            return Err(error.within("\"to\"").in_task(task.name()));
        }
        if task.view() == Some(target) {
            return Err(Error::config("\"to\" names its own view")
                .in_task(task.name())
                .with_help("leave \"to\" out for flow into the next frame"));
        }
    }
    Ok(())
}

/// The task fitted to its dependencies, which are bound already, and checked.
fn bind(tasks: &PerTask<Task>, task: TaskId, inputs: &[TaskId]) -> Result<Task> {
    let mut inputs = inputs.iter().map(|&input| &tasks[input]);
    let kinds: Vec<_> = inputs.clone().map(Task::representation).collect();
    let mut task = tasks[task].clone();
    let first_image = inputs.find(|input| input.is_image() || input.objects().is_some());
    if task.view().is_none()
        && let Some(view) = first_image.and_then(Task::view)
    {
        task = task.with_view(view);
    }
    if let Some(factor) = first_image.and_then(|it| it.spec().downscale)
        && task.is_image()
        && task.spec().downscale.is_none()
    {
        task = task.with_downscale(factor);
    }
    if let Some(bound) = task.representation().bind(&kinds)? {
        task = task.with_representation(bound);
    }
    task.validate()?;
    if let Some(value) = task.storage().constant() {
        let decoded = task.decoder().decode(value.clone());
        decoded.map_err(|error| error.within("\"value\""))?;
    }
    Ok(task)
}

fn find_inputs(tasks: &PerTask<Task>) -> Result<PerTask<Vec<TaskId>>> {
    let mut by_name = HashMap::new();
    for (id, task) in tasks.entries() {
        if by_name.insert(task.name(), id).is_some() {
            return Err(Error::config("two tasks have this name")
                .in_task(task.name())
                .with_help("rename or remove one"));
        }
    }
    let find = |task: &Task, name: &str| {
        by_name.get(name).copied().ok_or_else(|| {
            let names = tasks.iter().map(Task::name);
            wording::unknown(ErrorKind::Config, "task", name, names)
                .within(format!("{} → {name}", task.name()))
                .in_task(task.name())
        })
    };
    let inputs_of = |task: &Task| {
        let names = task.representation().dependencies();
        names.iter().map(|name| find(task, name)).collect()
    };
    tasks.iter().map(inputs_of).collect()
}

fn find_masks(tasks: &PerTask<Task>) -> Result<PerTask<Option<TaskId>>> {
    let mut masks = tasks.map(|_| None);
    for (id, task) in tasks.entries() {
        let Some(name) = task.valid_from() else {
            continue;
        };
        masks[id] = tasks.ids().find(|&other| tasks[other].name() == name);
        if masks[id].is_none() {
            let names = tasks.iter().map(Task::name);
            let error = wording::unknown(ErrorKind::Config, "task", name, names);
            return Err(error.within("\"valid_from\"").in_task(task.name()));
        }
    }
    Ok(masks)
}

/// Refuses a task that cannot say where another has data.
fn check_mask(mask: &Task) -> Result<()> {
    if mask.is_image() && mask.has_one_number_per_pixel() {
        return Ok(());
    }
    let name = mask.name();
    let cause = format!("\"valid_from\" needs an image of one channel or labels, not {name:?}");
    Err(Error::config(cause)
        .with_help("describe the mask as a task of its own, with \"select\" for one channel"))
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    /// Waiting for its dependencies.
    OnPath,
    Done,
}

/// A depth-first search that keeps its own path.
fn dependency_order(tasks: &PerTask<Task>, inputs: &PerTask<Vec<TaskId>>) -> Result<Vec<TaskId>> {
    let mut order = Vec::new();
    let mut visits = tasks.map(|_| Visit::NotYet);
    for start in tasks.ids() {
        if visits[start] == Visit::Done {
            continue;
        }
        let mut path = vec![start];
        while let Some(&task) = path.last() {
            visits[task] = Visit::OnPath;
            let mut own_inputs = inputs[task].iter().copied();
            match own_inputs.find(|&input| visits[input] != Visit::Done) {
                Some(input) if visits[input] == Visit::OnPath => {
                    return Err(cycle(tasks, &path, input));
                }
                Some(input) => path.push(input),
                None => {
                    visits[task] = Visit::Done;
                    order.push(task);
                    path.pop();
                }
            }
        }
    }
    Ok(order)
}

/// The error for a `path` that has come back to `again`.
fn cycle(tasks: &PerTask<Task>, path: &[TaskId], again: TaskId) -> Error {
    let circle = path.iter().skip_while(|&&task| task != again);
    let has_a_mask = circle
        .clone()
        .any(|&task| tasks[task].valid_from().is_some());
    let help = if has_a_mask {
        "let \"valid_from\" name a task that does not depend on this one"
    } else {
        "derive one of them from a stored task"
    };
    let mut names: Vec<_> = circle.map(|&task| tasks[task].name()).collect();
    names.push(names[0]);
    let cause = format!("tasks depend on each other: {}", names.join(" → "));
    Error::new(ErrorKind::Cycle, cause)
        .in_task(names[0])
        .with_help(help)
}
