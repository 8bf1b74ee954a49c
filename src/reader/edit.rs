//! Changing a reader. A loader that is running keeps what it was built with, and a change that fails changes nothing.

use super::view::MultiTaskReader;
use crate::error::{Error, Result};
use crate::reader::manifest::Description;
use crate::task::{Normalization, Task};
use crate::transform::{Pipeline, Step};

impl MultiTaskReader {
    /// Adds a task and lists the files again. The missing-data policy applies to it as to the others.
    pub fn add_task(&mut self, task: impl Into<Task>) -> Result<()> {
        let task = task.into();
        let name = task.name().to_owned();
        self.reopen(
            |description| description.tasks.push(task),
            |names| names.push(name),
        )
    }

    /// Removes a task that no other is derived from, and lists the files again.
    pub fn remove_task(&mut self, name: &str) -> Result<()> {
        let graph = &self.dataset().graph;
        let place = graph.find(name)?;
        if let Some(dependent) = graph
            .inputs
            .iter()
            .position(|inputs| inputs.contains(&place))
        {
            return Err(Error::config(format!(
                "{:?} is derived from it",
                graph.tasks[dependent].name()
            ))
            .in_task(name)
            .with_help("remove that task first, or only leave this one out with `with_tasks`"));
        }
        self.reopen(
            |description| drop(description.tasks.remove(place)),
            |names| names.retain(|other| other != name),
        )
    }

    /// Changes one task's normalization.
    pub fn set_normalization(&mut self, task: &str, normalization: Normalization) -> Result<()> {
        let place = self.dataset().graph.find(task)?;
        self.reopen(
            |description| description.tasks[place].normalization = Some(normalization),
            |_| {},
        )
    }

    /// Replaces the transforms of this reader. Views of other splits keep theirs.
    pub fn set_transforms(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        let pipeline = Pipeline::new(steps)?;
        pipeline.check(&self.dataset().graph.tasks)?;
        (self.pipeline, self.recipe) = (pipeline, Default::default());
        Ok(())
    }

    fn reopen(
        &mut self,
        change: impl FnOnce(&mut Description),
        deliver: impl FnOnce(&mut Vec<String>),
    ) -> Result<()> {
        let (mut description, mut names) = (
            self.opened.description.clone(),
            self.representations()
                .map(|task| task.name().to_owned())
                .collect(),
        );
        change(&mut description);
        deliver(&mut names);
        let reader = Self::assemble(self.settings.clone(), description, self.split.clone(), None)?
            .with_tasks(names)?;
        self.pipeline.check(&reader.dataset().graph.tasks)?;
        *self = Self {
            pipeline: self.pipeline.clone(),
            ..reader
        };
        Ok(())
    }
}
