//! Finding a number such as -9999, which lies so far from all others that it marks no data.

/// Numbers that are nearer to 0 than this are no marks.
const SMALLEST_MARK: f64 = 999.0;
/// A mark is this many times as far out as the next value.
const GAP: f64 = 3.0;

/// A value that looks like a mark, and its share of all values.
pub(super) struct Mark {
    pub value: f64,
    pub share: f64,
}

/// The highest of some values, and the next below it.
#[derive(Clone, Copy)]
struct End {
    last: f64,
    count: u64,
    next: f64,
}

impl Default for End {
    fn default() -> Self {
        Self {
            last: f64::NEG_INFINITY,
            count: 0,
            next: f64::NEG_INFINITY,
        }
    }
}

impl End {
    fn add(&mut self, value: f64, count: u64) {
        if value > self.last {
            self.next = self.last;
            self.last = value;
            self.count = count;
        } else if value == self.last {
            self.count += count;
        } else {
            self.next = self.next.max(value);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.add(other.last, other.count);
        self.next = self.next.max(other.next);
    }

    fn stands_apart(&self) -> bool {
        self.count > 1 && self.last >= SMALLEST_MARK && self.last >= self.next * GAP
    }
}

/// Both ends of some finite values.
#[derive(Default)]
pub(super) struct Extremes {
    high: End,
    /// The high end of the negated values.
    low: End,
    count: u64,
}

impl Extremes {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut extremes = Self::default();
        for value in values.filter(|value| value.is_finite()) {
            extremes.high.add(value, 1);
            extremes.low.add(-value, 1);
            extremes.count += 1;
        }
        extremes
    }

    pub fn merge(&mut self, other: &Self) {
        self.high.merge(&other.high);
        self.low.merge(&other.low);
        self.count += other.count;
    }

    /// The lowest value, or else the highest, if it looks like a mark.
    pub fn mark(&self) -> Option<Mark> {
        // Of only two values, neither is the odd one.
        if self.high.next <= -self.low.last {
            return None;
        }
        let mark = |value, end: &End| Mark {
            value,
            share: end.count as f64 / self.count as f64,
        };
        if self.low.stands_apart() {
            return Some(mark(-self.low.last, &self.low));
        }
        let high = &self.high;
        high.stands_apart().then(|| mark(high.last, high))
    }
}
