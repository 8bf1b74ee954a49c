//! A sum of floats that is never rounded until it is read, so that their order cannot matter.
//!
//! It is Shewchuk's method, which Python's `math.fsum` also uses.

use serde::{Deserialize, Serialize};

/// The sum as floats whose bits do not overlap, from the smallest to the largest. The range of f64
/// bounds their number, and there are seldom more than three.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ExactSum(Vec<f64>);

/// A rounded sum, and exactly what the rounding has lost.
struct Rounded {
    sum: f64,
    lost: f64,
}

fn add_two(first: f64, second: f64) -> Rounded {
    let sum = first + second;
    let lost = if first.abs() >= second.abs() {
        second - (sum - first)
    } else {
        first - (sum - second)
    };
    Rounded { sum, lost }
}

impl ExactSum {
    pub fn parts(&self) -> &[f64] {
        &self.0
    }

    pub fn add(&mut self, mut value: f64) {
        self.0.retain_mut(|part| {
            let Rounded { sum, lost } = add_two(value, *part);
            value = sum;
            *part = lost;
            lost != 0.0
        });
        self.0.push(value);
    }

    pub fn merge(&mut self, other: &Self) {
        for &part in &other.0 {
            self.add(part);
        }
    }

    /// The float that is nearest to the sum.
    pub fn value(&self) -> f64 {
        let mut parts = self.0.iter().rev().copied();
        let mut total = 0.0;
        while let Some(part) = parts.next() {
            let rounded = add_two(total, part);
            if rounded.lost != 0.0 {
                return break_tie(rounded, parts.next().unwrap_or(0.0));
            }
            total = rounded.sum;
        }
        total
    }
}

/// If rounding has lost exactly half a unit, the sign of the next smaller part decides.
fn break_tie(rounded: Rounded, next: f64) -> f64 {
    let Rounded { sum, lost } = rounded;
    let leans_further = next != 0.0 && (next < 0.0) == (lost < 0.0);
    let neighbour = sum + 2.0 * lost;
    let was_tie = neighbour - sum == 2.0 * lost;
    if leans_further && was_tie {
        neighbour
    } else {
        sum
    }
}
