//! A mask as the runs of its set pixels, which cost as much as its outline and not its area.

use std::ops::Range;

/// Set pixels side by side in one row, or in one column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Run {
    pub line: u32,
    pub start: u32,
    pub end: u32,
}

impl Run {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Its runs are in order, and neither touch nor are empty. Whoever holds it knows whether its lines
/// are rows or columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Runs(Vec<Run>);

impl Runs {
    /// The pixels of any of these runs.
    pub fn union(mut runs: Vec<Run>) -> Self {
        runs.sort_unstable();
        let mut all = Self(Vec::with_capacity(runs.len()));
        runs.into_iter()
            .for_each(|run| all.push(run.line as usize, run.range()));
        all
    }

    /// From COCO's lengths of unset and set pixels in turn, in lines of `line_len`.
    pub fn from_counts(counts: &[u32], line_len: usize) -> Self {
        let mut runs = Self(Vec::with_capacity(counts.len() / 2));
        let (mut line, mut start) = (0, 0);
        for &[unset, set] in counts.as_chunks().0 {
            start += unset as usize;
            (line, start) = (line + start / line_len, start % line_len);
            let mut end = start + set as usize;
            while end > line_len {
                runs.push(line, start..line_len);
                (line, start, end) = (line + 1, 0, end - line_len);
            }
            runs.push(line, start..end);
            start = end;
        }
        runs
    }

    /// The inverse of that, for an image of `lines`.
    pub fn to_counts(&self, lines: usize, line_len: usize) -> Vec<u32> {
        let mut counts: Vec<u32> = Vec::with_capacity(2 * self.0.len() + 1);
        let mut done = 0;
        for run in &self.0 {
            let start = run.line as usize * line_len + run.start as usize;
            match counts.last_mut() {
                Some(set) if start == done => *set += run.end - run.start,
                _ => counts.extend([(start - done) as u32, run.end - run.start]),
            }
            done = start + run.range().len();
        }
        let rest = lines * line_len - done;
        counts.extend((rest > 0).then_some(rest as u32));
        counts
    }

    /// Adds pixels that start no earlier than any so far.
    #[inline]
    pub fn push(&mut self, line: usize, pixels: Range<usize>) {
        let [line, start, end] = [line, pixels.start, pixels.end].map(|it| it as u32);
        match self.0.last_mut() {
            _ if start >= end => {}
            Some(last) if last.line == line && last.end >= start => last.end = last.end.max(end),
            _ => self.0.push(Run { line, start, end }),
        }
    }

    /// Adds those of a line's `pixels`, from the one at `first` on, that are set.
    pub fn push_pixels<T>(
        &mut self,
        (line, mut first): (usize, usize),
        mut pixels: &[T],
        is_set: impl Fn(&T) -> bool,
    ) {
        while let Some(start) = pixels.iter().position(&is_set) {
            let len = pixels[start..].iter().take_while(|it| is_set(it)).count();
            self.push(line, first + start..first + start + len);
            (first, pixels) = (first + start + len, &pixels[start + len..]);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Run> {
        self.0.iter().copied()
    }

    /// The runs of each line that has any.
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = &[Run]> {
        self.0.chunk_by(|one, next| one.line == next.line)
    }

    pub fn area(&self) -> u64 {
        self.iter().map(|run| u64::from(run.end - run.start)).sum()
    }

    /// The positions within a line and the lines that hold all its pixels, if it has any.
    pub fn bounds(&self) -> Option<[Range<usize>; 2]> {
        let start = self.iter().map(|run| run.start).min()?;
        let end = self.iter().map(|run| run.end).max()?;
        let lines = self.0.first()?.line as usize..self.0.last()?.line as usize + 1;
        Some([start as usize..end as usize, lines])
    }

    /// Those bounds as x0, y0, x1 and y1, if its lines are rows.
    pub fn corners(&self) -> Option<[f64; 4]> {
        let [columns, rows] = self.bounds()?;
        Some([columns.start, rows.start, columns.end, rows.end].map(|it| it as f64))
    }

    /// How many pixels both have.
    pub fn overlap(&self, other: &Self) -> u64 {
        let (mut ours, mut theirs) = (&self.0[..], &other.0[..]);
        let mut count = 0;
        while let ([our, our_rest @ ..], [their, their_rest @ ..]) = (ours, theirs) {
            if our.line == their.line {
                let shared = our.end.min(their.end);
                count += u64::from(shared.saturating_sub(our.start.max(their.start)));
            }
            if (our.line, our.end) < (their.line, their.end) {
                ours = our_rest;
            } else {
                theirs = their_rest;
            }
        }
        count
    }

    /// Rows for columns, or columns for rows. A run across begins or ends only where a line differs
    /// from the one before it.
    pub fn transposed(&self) -> Self {
        let Some([across, _]) = self.bounds() else {
            return Self::default();
        };
        let mut open_since = vec![None; across.len()];
        let mut turned = Vec::new();
        let mut edges = Vec::new();
        let mut compare = |before: &[Run], after: &[Run], line: u32| {
            edges.clear();
            edges.extend(before.iter().chain(after).flat_map(|it| [it.start, it.end]));
            edges.sort_unstable();
            for position in edges.as_chunks().0.iter().flat_map(|&[from, to]| from..to) {
                let since = &mut open_since[position as usize - across.start];
                match since.take() {
                    None => *since = Some(line),
                    Some(start) => turned.push(Run {
                        line: position,
                        start,
                        end: line,
                    }),
                }
            }
        };
        let mut before: &[Run] = &[];
        for runs in self.lines() {
            if let Some(last) = before.first().filter(|it| it.line + 1 < runs[0].line) {
                compare(before, &[], last.line + 1);
                before = &[];
            }
            compare(before, runs, runs[0].line);
            before = runs;
        }
        compare(before, &[], before[0].line + 1);
        turned.sort_unstable_by_key(|run| u64::from(run.line) << 32 | u64::from(run.start));
        Self(turned)
    }

    /// Sets its pixels to `value` in an image with lines of `line_len`.
    pub fn paint<T: Copy>(&self, image: &mut [T], line_len: usize, value: T) {
        for run in self.iter() {
            image[run.line as usize * line_len..][run.range()].fill(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of_pixels(pixels: &[bool], line_len: usize) -> Runs {
        let mut runs = Runs::default();
        for (line, pixels) in pixels.chunks(line_len).enumerate() {
            runs.push_pixels((line, 0), pixels, |&is_set| is_set);
        }
        runs
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn runs_agree_with_their_pixels(
            ours in prop::collection::vec(prop::bool::weighted(0.3), 35),
            theirs in prop::collection::vec(prop::bool::weighted(0.8), 35),
        ) {
            let both = ours.iter().zip(&theirs).filter(|&(&our, &their)| our && their).count();
            prop_assert_eq!(of_pixels(&ours, 5).overlap(&of_pixels(&theirs, 5)), both as u64);
            for pixels in [ours, theirs] {
                let runs = of_pixels(&pixels, 5);
                let turned = Vec::from_iter((0..35).map(|it| pixels[it % 7 * 5 + it / 7]));
                prop_assert_eq!(runs.transposed(), of_pixels(&turned, 7));
                prop_assert_eq!(Runs::from_counts(&runs.to_counts(7, 5), 5), runs);
            }
        }
    }
}
