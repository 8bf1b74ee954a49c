//! Types for the numbers that tasks and samples are known by, so that they cannot be mixed up.

use std::ops::{Deref, Index, IndexMut};

/// A task's position in its dataset's description.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TaskId(usize);

impl TaskId {
    pub fn index(self) -> usize {
        self.0
    }
}

/// A sample's position among all ids of its dataset, which are in natural order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SampleId(u32);

impl SampleId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One value for each task of a dataset.
#[derive(Clone, Debug)]
pub(crate) struct PerTask<T>(Vec<T>);

impl<T> PerTask<T> {
    pub fn ids(&self) -> impl Iterator<Item = TaskId> + Clone + use<T> {
        (0..self.0.len()).map(TaskId)
    }

    /// Each task and its value.
    pub fn entries(&self) -> impl Iterator<Item = (TaskId, &T)> {
        self.ids().zip(&self.0)
    }

    pub fn map<U>(&self, change: impl FnMut(&T) -> U) -> PerTask<U> {
        self.0.iter().map(change).collect()
    }
}

impl<T> FromIterator<T> for PerTask<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<T> IntoIterator for PerTask<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<T> Deref for PerTask<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> Index<TaskId> for PerTask<T> {
    type Output = T;

    fn index(&self, task: TaskId) -> &T {
        &self.0[task.0]
    }
}

impl<T> IndexMut<TaskId> for PerTask<T> {
    fn index_mut(&mut self, task: TaskId) -> &mut T {
        &mut self.0[task.0]
    }
}
