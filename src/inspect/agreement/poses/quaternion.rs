//! Other orders that the parts of a stored quaternion may have.

use crate::array::Array;
use crate::geometry::{Pose, vector};
use crate::inspect::agreement::advice::Advice;
use crate::task::Task;

/// The numbers of a pose as a list: `tx ty tz qx qy qz qw`.
pub(super) type PoseList = [f64; 7];

/// The numbers that a task selects from a stored array, if they are seven.
pub(super) fn list_in(mut stored: Array, task: &Task) -> Option<PoseList> {
    let storage = task.storage();
    if let Some(selection) = &storage.selection {
        stored = selection.apply(stored, false, &storage.limits).ok()?;
    }
    stored.to_vec().ok()?.try_into().ok()
}

/// Where w is among the four numbers that the manifest takes for `qx qy qz qw`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    AsGiven,
    ScalarFirst,
    /// It was stored last, and `select` has moved it as if it were first.
    ScalarThird,
}

impl Order {
    /// Those that are worth a try, if the task's files hold lists.
    pub fn all_for(task: &Task) -> Vec<Self> {
        let mut orders = vec![Self::AsGiven, Self::ScalarFirst];
        orders.extend(task.storage().selection.as_ref().map(|_| Self::ScalarThird));
        orders
    }

    /// The `select` that reads a list in this order.
    fn selection(self) -> [usize; 7] {
        match self {
            Self::AsGiven => [0, 1, 2, 3, 4, 5, 6],
            Self::ScalarFirst => [0, 1, 2, 4, 5, 6, 3],
            Self::ScalarThird => [0, 1, 2, 6, 3, 4, 5],
        }
    }

    /// `stored` with the rotation that its `list` has in this order.
    pub fn read(self, stored: Pose, list: Option<PoseList>) -> Pose {
        let Some(list) = list.filter(|_| self != Self::AsGiven) else {
            return stored;
        };
        let [_, _, _, mut quaternion @ ..] = self.selection().map(|index| list[index]);
        vector::normalize(&mut quaternion);
        Pose::from_quaternion(stored.translation, quaternion)
    }

    /// Adds the `select` that takes the place of the task's own.
    pub fn advise(self, task: &Task, advice: &mut Advice) {
        let given = task.storage().selection.as_ref();
        let stored_index = |index: usize| {
            given
                .and_then(|it| it.0.get(index).copied())
                .unwrap_or(index)
        };
        let selection = self.selection().map(|index| stored_index(index) as f64);
        advice.set_list(task, "select", &selection);
    }
}
