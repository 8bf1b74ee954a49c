//! Which part of a batch's buffers a sample is written to.

/// A sample's position in its batch, or that of one of its frames in a task's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SlotId(usize);

impl SlotId {
    pub fn new(index: usize) -> Self {
        Self(index)
    }

    /// The slots of a batch of `count` samples.
    pub fn all(count: usize) -> impl Iterator<Item = Self> + Clone {
        (0..count).map(Self)
    }

    /// The slots of this sample's frames, in the buffers of a task that has `count` for each.
    pub(super) fn of_frames(self, count: usize) -> impl Iterator<Item = Self> {
        (self.0 * count..(self.0 + 1) * count).map(Self)
    }

    /// The sample that this frame belongs to, in the buffers of a task that has `count` for each.
    pub(super) fn of_sample(self, count: usize) -> Self {
        Self(self.0 / count)
    }

    pub fn index(self) -> usize {
        self.0
    }
}
