//! Which ids are frames of one sequence, and which frame follows which.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::SampleId;
use super::index::Ids;

/// A number of this many digits fits an `i128`. Any digits before them count as part of the name.
const MAX_DIGITS: usize = 38;

/// What a pack notes, before their number, of frames that it lacks in a folder.
const SKIPPED: &str = "skipped ";

/// Which ids are the frames of one sequence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Sequence {
    /// Those that differ only in their last number, which also tells where frames are missing.
    #[default]
    Numbered,
    /// Those of one folder, in natural order or, if all their names are decimal numbers, in the
    /// order of those.
    Folder,
}

/// The sequences among a dataset's ids. By default, a sequence is the ids that differ only in their
/// frame's number.
///
/// If one number is written in two ways, as in `f_1` and `f_01`, the ids with each count of digits
/// form a sequence of their own.
pub(crate) struct Sequences {
    ids: Arc<Ids>,
    /// The frames of one sequence after another, each in the order of its numbers.
    frames: Vec<SampleId>,
    /// Where each sample is in `frames`, or `ALONE`.
    positions: Vec<u32>,
    /// Those with at least two frames.
    sequences: Vec<SequenceFrames>,
    /// The number of each sample, if its id does not tell that.
    counted: Option<Vec<u64>>,
}

/// The position of a sample that has no neighbours.
const ALONE: u32 = u32::MAX;

/// The steps of some sequences, each by the id of one of its frames. They are text, since JSON
/// readers round large numbers.
pub(crate) type SequenceSteps = BTreeMap<String, String>;

struct SequenceFrames {
    /// Where its frames are in `Sequences::frames`.
    frames: Range<usize>,
    /// The difference between the numbers of two neighbours.
    step: i128,
}

impl Sequences {
    /// No sequences yet, with room for this many frames.
    fn with_capacity(ids: &Arc<Ids>, frames: usize) -> Self {
        Self {
            ids: ids.clone(),
            frames: Vec::with_capacity(frames),
            positions: vec![ALONE; ids.len()],
            sequences: Vec::new(),
            counted: None,
        }
    }

    pub fn new(ids: Arc<Ids>) -> Self {
        let parts = |sample: &SampleId| NumberedId::of(ids.get(sample.index()));
        let name = |sample: &SampleId| parts(sample).name;
        let mut numbered: Vec<_> = (0..ids.len()).map(SampleId::new).collect();
        numbered.retain(|sample| parts(sample).width > 0);
        // The ids are in natural order, so a stable sort leaves each sequence in its own order.
        numbered.sort_by_key(name);

        let mut found = Self::with_capacity(&ids, numbered.len());
        for frames in numbered.chunk_by_mut(|a, b| name(a) == name(b)) {
            if frames.is_sorted_by(|a, b| parts(a).number() < parts(b).number()) {
                found.add(frames);
                continue;
            }
            frames.sort_by_key(|frame| parts(frame).width);
            for of_one_width in frames.chunk_by(|a, b| parts(a).width == parts(b).width) {
                found.add(of_one_width);
            }
        }
        found
    }

    /// A sequence for each folder. `gaps` tell where a pack lacks frames.
    pub fn of_folders(ids: Arc<Ids>, gaps: &SequenceSteps) -> Self {
        let parts = |sample: &SampleId| folder_and_name(ids.get(sample.index()));
        let mut all: Vec<_> = (0..ids.len()).map(SampleId::new).collect();
        all.sort_by_key(|sample| parts(sample).0);
        let mut counted = vec![0; ids.len()];
        let mut found = Self::with_capacity(&ids, ids.len());
        for frames in all.chunk_by_mut(|a, b| parts(a).0 == parts(b).0) {
            let time = |frame: &SampleId| time_in(parts(frame).1);
            if frames.iter().all(|frame| time(frame).is_some()) {
                frames.sort_by(|a, b| {
                    time(a)
                        .unwrap_or_default()
                        .total_cmp(&time(b).unwrap_or_default())
                });
            }
            let mut number = 0;
            for frame in &*frames {
                let gap = gaps
                    .get(ids.get(frame.index()))
                    .and_then(|it| it.strip_prefix(SKIPPED));
                number += 1 + gap
                    .and_then(|it| it.parse::<u32>().ok())
                    .map_or(0, u64::from);
                counted[frame.index()] = number;
            }
            if frames.len() > 1 {
                found.push(frames, 1);
            }
        }
        Self {
            counted: Some(counted),
            ..found
        }
    }

    /// The same sequences, some with a step that was found over more ids than are here.
    pub fn with_steps(mut self, steps: &SequenceSteps) -> Self {
        for (id, step) in steps {
            if let Some(sample) = self.ids.find(id)
                && let Some(index) = self.index_of_sequence(SampleId::new(sample))
                && let Ok(step @ 1..) = step.parse()
            {
                self.sequences[index].step = step;
            }
        }
        self
    }

    /// The steps that would come out otherwise if only the ids in `kept`, which are in order, were
    /// there.
    pub fn steps_hidden_from(&self, kept: &[SampleId]) -> SequenceSteps {
        let mut steps = SequenceSteps::new();
        for sequence in &self.sequences {
            let mut frames = self.frames[sequence.frames.clone()].to_vec();
            frames.retain(|frame| kept.binary_search(frame).is_ok());
            if self.counted.is_some() {
                for pair in frames.windows(2) {
                    let skipped = self.number(pair[1]) - self.number(pair[0]) - 1;
                    if skipped > 0 {
                        let id = self.ids.get(pair[1].index());
                        steps.insert(id.to_owned(), format!("{SKIPPED}{skipped}"));
                    }
                }
                continue;
            }
            let apparent = self.commonest_difference(&frames);
            if apparent.is_some_and(|apparent| apparent != sequence.step) {
                let id = self.ids.get(frames[0].index());
                steps.insert(id.to_owned(), sequence.step.to_string());
            }
        }
        steps
    }

    /// The sample that is `offset` steps after this one in its sequence, if there is one.
    pub fn neighbour(&self, sample: SampleId, offset: i64) -> Option<SampleId> {
        if offset == 0 {
            return Some(sample);
        }
        let sequence = &self.sequences[self.index_of_sequence(sample)?];
        let distance = sequence.step.checked_mul(offset.into())?;
        let wanted = self.number(sample).checked_add(distance)?;

        // Most sequences have no gaps, which saves the search.
        let position = self.positions[sample.index()] as usize;
        if let Some(guess) = position.checked_add_signed(offset as isize)
            && sequence.frames.contains(&guess)
            && self.number(self.frames[guess]) == wanted
        {
            return Some(self.frames[guess]);
        }
        let frames = &self.frames[sequence.frames.clone()];
        let found = frames.binary_search_by_key(&wanted, |&frame| self.number(frame));
        found.ok().map(|position| frames[position])
    }

    /// Parts each sequence whose frames have poses in several worlds. Those without a pose then
    /// form a sequence of their own.
    pub fn split_by(mut self, world_of: impl Fn(SampleId) -> Option<u32>) -> Self {
        let mut frames = std::mem::take(&mut self.frames);
        self.positions.fill(ALONE);
        for SequenceFrames {
            frames: range,
            step,
        } in std::mem::take(&mut self.sequences)
        {
            let frames = &mut frames[range];
            let mut worlds = frames.iter().filter_map(|&frame| world_of(frame));
            let first = worlds.next();
            if worlds.all(|world| Some(world) == first) {
                self.push(frames, step);
                continue;
            }
            frames.sort_by_key(|&frame| world_of(frame));
            let parts = frames.chunk_by(|&a, &b| world_of(a) == world_of(b));
            parts
                .filter(|part| part.len() > 1)
                .for_each(|part| self.push(part, step));
        }
        self
    }

    /// The frames of one sequence after another, each in its order.
    pub fn frames(&self) -> &[SampleId] {
        &self.frames
    }

    /// The positions among [`frames`](Self::frames) that are at most `distance` steps from a
    /// sample in its sequence, and the sample's own, unless it has no neighbours.
    pub fn around(&self, sample: SampleId, distance: Option<u32>) -> Option<(Range<usize>, usize)> {
        let sequence = &self.sequences[self.index_of_sequence(sample)?];
        let reach = distance.map_or(i128::MAX, |it| sequence.step.saturating_mul(it.into()));
        let (own, frames) = (self.number(sample), &self.frames[sequence.frames.clone()]);
        let start = frames.partition_point(|&frame| own - self.number(frame) > reach);
        let end = frames.partition_point(|&frame| self.number(frame) - own <= reach);
        let first = sequence.frames.start;
        Some((
            first + start..first + end,
            self.positions[sample.index()] as usize,
        ))
    }

    /// Which sequence a sample is in, unless it has no neighbours.
    pub fn index_of_sequence(&self, sample: SampleId) -> Option<usize> {
        let position = self.positions[sample.index()];
        let is_before = |sequence: &SequenceFrames| sequence.frames.end <= position as usize;
        (position != ALONE).then(|| self.sequences.partition_point(is_before))
    }

    fn number(&self, sample: SampleId) -> i128 {
        match &self.counted {
            Some(numbers) => numbers[sample.index()].into(),
            None => NumberedId::of(self.ids.get(sample.index())).number(),
        }
    }

    /// Adds a sequence whose numbers rise.
    fn add(&mut self, frames: &[SampleId]) {
        if let Some(step) = self.commonest_difference(frames) {
            self.push(frames, step);
        }
    }

    fn push(&mut self, frames: &[SampleId], step: i128) {
        let start = self.frames.len();
        for &frame in frames {
            self.positions[frame.index()] = self.frames.len() as u32;
            self.frames.push(frame);
        }
        self.sequences.push(SequenceFrames {
            frames: start..self.frames.len(),
            step,
        });
    }

    /// The smallest one on a tie. A single frame has none.
    fn commonest_difference(&self, frames: &[SampleId]) -> Option<i128> {
        let difference = |pair: &[SampleId]| self.number(pair[1]) - self.number(pair[0]);
        let mut differences: Vec<_> = frames.windows(2).map(difference).collect();
        differences.sort_unstable();
        // Of runs that are equally long, `max_by_key` takes the last.
        let largest_first = differences.chunk_by(|a, b| a == b).rev();
        largest_first.max_by_key(|run| run.len()).map(|run| run[0])
    }
}

/// An id, cut around the digits that number its frame.
struct NumberedId<'a> {
    name: SequenceName<'a>,
    /// The digits that count, without leading zeros.
    digits: &'a [u8],
    /// The length of the run as it is written. It is 0 for an id without digits.
    width: usize,
}

/// What all ids of a sequence share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SequenceName<'a> {
    before: &'a [u8],
    excess_digits: &'a [u8],
    after: &'a [u8],
}

impl<'a> NumberedId<'a> {
    fn of(id: &'a str) -> Self {
        let Range { start, end } = frame_digits(id).unwrap_or(0..0);
        let id = id.as_bytes();
        let (before, run, after) = (&id[..start], &id[start..end], &id[end..]);

        let zeros = run.iter().take_while(|&&digit| digit == b'0').count();
        let number = &run[zeros..];
        let (excess_digits, digits) = number.split_at(number.len().saturating_sub(MAX_DIGITS));
        Self {
            name: SequenceName {
                before,
                excess_digits,
                after,
            },
            digits,
            width: run.len(),
        }
    }

    fn number(&self) -> i128 {
        let mut number = 0;
        for digit in self.digits {
            number = number * 10 + i128::from(digit - b'0');
        }
        number
    }
}

pub(super) fn folder_and_name(id: &str) -> (&str, &str) {
    id.rsplit_once('/').unwrap_or(("", id))
}

/// The number of a name that has only digits, and perhaps a point.
pub(crate) fn time_in(name: &str) -> Option<f64> {
    let is_decimal = name
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    name.parse().ok().filter(|_| is_decimal)
}

const CAMERA_WORDS: [&str; 3] = ["cam", "camera", "view"];

/// The digits that number an id's frame: the last run that is not a camera's number, or else the
/// last of all. The rows of tables go by them too.
pub(super) fn frame_digits(id: &str) -> Option<Range<usize>> {
    let mut runs = runs_from_the_end(id);
    let last = runs.next()?;
    if !numbers_a_camera(id, &last) {
        return Some(last);
    }
    runs.find(|run| !numbers_a_camera(id, run)).or(Some(last))
}

/// What the ids of one frame have in common, whichever camera took them.
pub(super) fn without_camera_numbers(id: &str) -> String {
    let mut rest = id.to_owned();
    for run in runs_from_the_end(id).filter(|run| numbers_a_camera(id, run)) {
        rest.replace_range(run, "");
    }
    rest
}

fn runs_from_the_end(id: &str) -> impl Iterator<Item = Range<usize>> {
    let mut rest = id.as_bytes();
    std::iter::from_fn(move || {
        let end = rest.iter().rposition(u8::is_ascii_digit)? + 1;
        let last_other = rest[..end].iter().rposition(|byte| !byte.is_ascii_digit());
        let start = last_other.map_or(0, |index| index + 1);
        rest = &rest[..start];
        Some(start..end)
    })
}

/// Whether the digits directly follow a whole word for a camera, as in `f_cam0` and `leftCam0`, but
/// not in `preview0`.
fn numbers_a_camera(id: &str, digits: &Range<usize>) -> bool {
    let before = &id[..digits.start];
    CAMERA_WORDS.iter().any(|word| {
        let start = before.len().saturating_sub(word.len());
        let Some((earlier, found)) = before.split_at_checked(start) else {
            return false;
        };
        let ends_a_word = |last: char| {
            !last.is_alphabetic() || last.is_lowercase() && found.starts_with(char::is_uppercase)
        };
        found.eq_ignore_ascii_case(word) && earlier.chars().next_back().is_none_or(ends_a_word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dataset::index::natural_order;

    /// Each id that has a neighbour at `offset`, with that neighbour.
    fn links(ids: &[&str], offset: i64) -> Vec<String> {
        let mut sorted = ids.to_vec();
        sorted.sort_by(|a, b| natural_order(a, b));
        let sequences = Sequences::new(Arc::new(sorted.iter().copied().collect()));
        let mut links = Vec::new();
        for (index, id) in sorted.iter().enumerate() {
            if let Some(neighbour) = sequences.neighbour(SampleId::new(index), offset) {
                links.push(format!("{id} {}", sorted[neighbour.index()]));
            }
        }
        links
    }

    #[test]
    fn only_the_last_run_of_digits_counts() {
        let ids = ["s1/9_l", "s1/9_r", "s1/10_l", "s1/10_r", "s2/11_l", "left"];
        assert_eq!(links(&ids, 1), ["s1/9_l s1/10_l", "s1/9_r s1/10_r"]);
    }

    #[test]
    fn the_step_is_the_commonest_difference_and_the_smallest_on_a_tie() {
        let ids = ["00", "10", "15", "20", "30", "40"];
        assert_eq!(links(&ids, 1), ["00 10", "10 20", "20 30", "30 40"]);
        assert_eq!(links(&ids, -3), ["30 00", "40 10"]);
        assert_eq!(links(&["0", "3", "5"], 1), ["3 5"]);
    }

    #[test]
    fn a_number_written_in_two_ways_divides_its_sequence_by_width() {
        let ids = ["f_1", "f_2", "f_01", "f_02", "f_03"];
        assert_eq!(links(&ids, 1), ["f_01 f_02", "f_1 f_2", "f_02 f_03"]);
    }

    #[test]
    fn long_numbers_and_far_offsets_do_not_overflow() {
        let nines = "9".repeat(30);
        let next = format!("1{}", "0".repeat(30));
        assert_eq!(links(&[&nines, &next], 1), [format!("{nines} {next}")]);

        let [first, second] = [1, 2].map(|last| format!("{}{last}", "7".repeat(90)));
        assert_eq!(links(&[&first, &second], 1), [format!("{first} {second}")]);

        let largest = "9".repeat(MAX_DIGITS);
        for offset in [i64::MIN, 2, i64::MAX] {
            assert!(links(&["0", &largest], offset).is_empty());
        }
    }
}
