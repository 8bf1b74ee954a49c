//! Parts of a reader's samples: subsets, random splits and folds.

use std::collections::HashMap;
use std::sync::Arc;

use super::held_out::is_held_out;
use super::{MultiTaskReader, SampleKey, View};
use crate::dataset::{ClipSettings, ClipShape, SampleId};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::digest::Digest;
use crate::runtime::random::Random;
use crate::task::Frames;
use crate::transform::Step;
use crate::wording;

/// How far shares may add up to more or less than 1, as `[0.33, 0.33, 0.33]` do.
const SUM_TOLERANCE: f64 = 0.011;

/// How a view differs from the split that it was made of.
#[derive(Clone, Default)]
pub(super) struct Part {
    /// The ids that its clips may use, if a random split or a fold has drawn them.
    members: Option<Arc<[SampleId]>>,
    /// The only samples, if it is a subset.
    chosen: Option<Arc<[SampleId]>>,
    /// In place of those of the split.
    pub own: ClipSettings,
    pub is_held_out: bool,
    /// What a held-out part still has of the reader that was divided.
    pub inherited: ClipSettings,
}

impl Part {
    /// Whether it has other samples or shapes than its split.
    pub fn has_own_samples(&self) -> bool {
        self.members.is_some()
            || self.chosen.is_some()
            || self.own.frames.is_some()
            || self.own.shapes.is_some()
    }
}

impl MultiTaskReader {
    /// The samples with these indices or ids, in this reader's order and normalized as it is.
    ///
    /// A clip keeps its frames, whether those are among the keys or not.
    #[doc(alias = "Subset")]
    pub fn subset(&self, keys: impl IntoIterator<Item = impl SampleKey>) -> Result<Self> {
        let view = self.view();
        let samples = keys.into_iter().map(|key| view.find_sample(key));
        let mut samples = samples.collect::<Result<Vec<_>>>()?;
        samples.sort_unstable();
        if samples.is_empty() {
            return Err(Error::config("the subset is empty").with_help("name at least one sample"));
        }
        if let Some(pair) = samples.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::config("the subset has it twice")
                .in_sample(view.dataset().id(pair[0]))
                .with_help("name it once; to see it more often, give the loader weights"));
        }
        let part = Part {
            chosen: Some(samples.into()),
            ..view.part.clone()
        };
        view.with_part(part).map(Self::new)
    }

    /// A reader for each share of the samples, with none in common. Shares add up to 1, or are
    /// numbers of samples that add up to all.
    ///
    /// The first is for training, and its statistics normalize all, unless statistics were given.
    /// The others are held out: they stay whole on every rank, and are refused with random steps
    /// until they get [steps of their own](Self::with_transforms). Clips are divided by whole
    /// sequences. The parts of a held-out reader are all held out, and normalized as it is.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    /// use candle_multitask::transform::Permute;
    ///
    /// let reader = MultiTaskReader::open("data/scene")?.split("train")?;
    /// let parts = reader.random_split(&[0.75, 0.25], 0)?;
    /// let (train, val) = (&parts[0], parts[1].with_transforms([Permute::new().into()])?);
    /// assert_eq!(train.len() + val.len(), reader.len());
    /// assert_eq!(val.task("rgb")?.statistics(), train.task("rgb")?.statistics());
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    #[doc(alias = "train_test_split")]
    pub fn random_split(&self, shares: &[f64], seed: u64) -> Result<Vec<Self>> {
        let ends = ends_of(shares, self.len())?;
        let groups = shuffled_groups(self.view(), seed);
        let mut parts = vec![Vec::new(); shares.len()];
        let mut taken = 0;
        for group in &groups {
            let middle = taken as f64 + group.samples as f64 / 2.0;
            let part = ends.partition_point(|&end| end <= middle);
            parts[part.min(shares.len() - 1)].extend(&group.members);
            taken += group.samples;
        }
        if let Some(empty) = parts.iter().position(Vec::is_empty) {
            let all = counted_groups(self.view(), &groups);
            let cause = format!("the share {} gets none of the {all}", shares[empty]);
            return Err(Error::config(cause).with_help("give it a larger share, or have fewer"));
        }
        self.view().divided(parts)
    }

    /// A reader for training and a held-out one for each of `count` folds, by the rules of
    /// [`random_split`](Self::random_split).
    ///
    /// Every sample is held out once. Folds differ by at most one sample or, with clips, sequence.
    #[doc(alias("KFold", "cross_validation"))]
    pub fn folds(&self, count: usize, seed: u64) -> Result<Vec<(Self, Self)>> {
        let groups = shuffled_groups(self.view(), seed);
        if !(2..=groups.len()).contains(&count) {
            let all = counted_groups(self.view(), &groups);
            let cause = format!("{all} cannot be divided into {count} folds");
            return Err(Error::config(cause).with_help("ask for at least 2, and no more than that"));
        }
        let fold = |held_out| {
            let mut parts = vec![Vec::new(); 2];
            for (index, group) in groups.iter().enumerate() {
                parts[usize::from(index % count == held_out)].extend(&group.members);
            }
            let mut pair = self.view().divided(parts)?;
            Ok((pair.remove(0), pair.remove(0)))
        };
        (0..count).map(fold).collect()
    }

    /// The same samples and statistics with other steps. A held-out reader stays held out.
    pub fn with_transforms(&self, steps: impl IntoIterator<Item = Step>) -> Result<Self> {
        let mut reader = self.clone();
        reader.set_transforms(steps)?;
        Ok(reader)
    }

    /// The same ids and statistics, as clips of other [`frames`](super::ReaderBuilder::frames).
    pub fn with_frames(&self, frames: impl Into<Frames>) -> Result<Self> {
        let frames = Some(frames.into());
        self.with_clip_settings(ClipSettings {
            frames,
            ..ClipSettings::default()
        })
    }

    /// The same samples and statistics, with other [`shapes`](super::ReaderBuilder::shapes).
    pub fn with_shapes(&self, shapes: impl IntoIterator<Item = [usize; 2]>) -> Result<Self> {
        let shapes = Some(shapes.into_iter().collect());
        self.with_clip_settings(ClipSettings {
            shapes,
            ..ClipSettings::default()
        })
    }

    fn with_clip_settings(&self, own: ClipSettings) -> Result<Self> {
        let part = &self.view().part;
        let part = Part {
            inherited: part.inherited.without(&own),
            own: own.or(&part.own),
            ..part.clone()
        };
        self.view().with_part(part).map(Self::new)
    }
}

/// After how many of all `samples` each share ends.
fn ends_of(shares: &[f64], samples: usize) -> Result<Vec<f64>> {
    let sum: f64 = shares.iter().sum();
    let is_whole = (sum - 1.0).abs() <= SUM_TOLERANCE || sum == samples as f64;
    if !is_whole || shares.iter().any(|&share| share <= 0.0) {
        let cause = format!("the shares cannot be {shares:?}");
        let help = format!("give numbers above 0 that add up to 1, or to the {samples} samples");
        return Err(Error::config(cause).with_help(help));
    }
    let end = |so_far: &mut f64, share: &f64| {
        *so_far += share;
        Some(*so_far / sum * samples as f64)
    };
    Ok(shares.iter().scan(0.0, end).collect())
}

/// Ids that stay in one part: a sample, or the frames of a sequence.
struct Group {
    members: Vec<SampleId>,
    samples: usize,
}

fn shuffled_groups(view: &View, seed: u64) -> Vec<Group> {
    let has_neighbours = view.clips().shape().has_neighbours();
    let sequences = has_neighbours.then(|| view.dataset().sequences());
    let mut groups = Vec::new();
    let mut group_of_sequence = HashMap::new();
    for &member in view.clips().members().iter() {
        let index = match sequences.and_then(|it| it.index_of_sequence(member)) {
            Some(sequence) => *group_of_sequence.entry(sequence).or_insert(groups.len()),
            None => groups.len(),
        };
        if index == groups.len() {
            let members = Vec::new();
            let samples = 0;
            groups.push(Group { members, samples });
        }
        groups[index].members.push(member);
        groups[index].samples += usize::from(view.samples().binary_search(&member).is_ok());
    }
    groups.retain(|group| group.samples > 0);
    Random::new(&Digest::default().text("parts").number(seed)).shuffle(&mut groups);
    groups
}

fn counted_groups(view: &View, groups: &[Group]) -> String {
    let has_neighbours = view.clips().shape().has_neighbours();
    let noun = if has_neighbours { "sequence" } else { "sample" };
    wording::counted(groups.len(), noun)
}

impl View {
    /// The part of the same split that `part` describes.
    fn with_part(&self, part: Part) -> Result<Self> {
        let whole = match self.split() {
            Some(name) => self.open.split(name)?,
            None => &self.open.all,
        };
        let shape = ClipShape::new(
            &self.dataset().graph,
            &part.own.or(whole.shape().settings()),
        )?;
        let members = part.members.as_ref().unwrap_or(whole.members());
        let mut clips = whole.with_shape_and_members(shape, members.clone());
        if let Some(chosen) = &part.chosen {
            clips.keep_only(chosen);
            if clips.samples().is_empty() {
                let cause = "no sample of the subset has these frames";
                let help = "ask for fewer, or take the subset afterwards";
                return Err(Error::new(ErrorKind::Missing, cause).with_help(help));
            }
        }
        self.with_clips(clips, part).checked()
    }

    /// This whole split or, if `other` is a part of it or of the dataset, what they share.
    pub(super) fn within_part_of(self, other: &Self) -> Result<Self> {
        let is_drawn = other.part.members.is_some() || other.part.chosen.is_some();
        if !is_drawn || other.split().is_some_and(|name| Some(name) != self.split()) {
            return self.checked();
        }
        let shared = |ids: &Arc<[SampleId]>| -> Arc<[SampleId]> {
            let is_member = |id: &SampleId| self.clips().members().binary_search(id).is_ok();
            ids.iter().copied().filter(is_member).collect()
        };
        if shared(other.samples()).is_empty() {
            let name = self.split().unwrap_or_default();
            let cause = format!("this part has no sample of the split {name:?}");
            let help = "take the split from the reader of the whole dataset";
            return Err(Error::new(ErrorKind::Missing, cause).with_help(help));
        }
        let part = Part {
            members: other.part.members.as_ref().map(shared),
            chosen: other.part.chosen.as_ref().map(shared),
            ..other.part.clone()
        };
        self.with_part(part)
    }

    /// The same part as `other` is of its dataset, which has other tasks.
    pub(super) fn with_part_of(mut self, other: &Self) -> Result<Self> {
        let ids = self.dataset().index.ids.clone();
        let found_again = |samples: &Arc<[SampleId]>| -> Arc<[SampleId]> {
            let find = |&sample: &SampleId| ids.find(other.dataset().id(sample));
            samples.iter().filter_map(find).map(SampleId::new).collect()
        };
        if let Some(frames) = &other.open.training_part {
            self.open = Arc::new(self.open.normalized_by(found_again(frames)));
        }
        if !other.part.has_own_samples() {
            return Ok(self);
        }
        self.with_part(Part {
            members: other.part.members.as_ref().map(found_again),
            chosen: other.part.chosen.as_ref().map(found_again),
            ..other.part.clone()
        })
    }

    /// A reader for each list of ids, of which the first is for training.
    fn divided(&self, parts: Vec<Vec<SampleId>>) -> Result<Vec<MultiTaskReader>> {
        let is_for_training = !self.is_held_out() && !self.lies_in_held_out_splits()?;
        let mut views = Vec::new();
        for mut members in parts {
            members.sort_unstable();
            let mut view = self.with_part(Part {
                members: Some(members.into()),
                ..self.part.clone()
            })?;
            let is_trained_on = is_for_training && views.is_empty();
            if !is_trained_on && !self.is_held_out() {
                view.hold_out();
            }
            views.push(view);
        }
        if is_for_training {
            let open = Arc::new(self.open.normalized_by(views[0].frames().clone()));
            for view in &mut views {
                view.open = open.clone();
            }
        }
        Ok(views.into_iter().map(MultiTaskReader::new).collect())
    }

    /// Whether all its frames do. It is an error if only some do.
    fn lies_in_held_out_splits(&self) -> Result<bool> {
        let splits = self.open.splits.iter();
        let held_out: Vec<_> = splits.filter(|(name, _)| is_held_out(name)).collect();
        let split_of = |&frame: &SampleId| held_out.iter().find(|(_, it)| it.has_frame(frame));
        let Some((name, _)) = self.frames().iter().find_map(split_of) else {
            return Ok(false);
        };
        if self.frames().iter().all(|frame| split_of(frame).is_some()) {
            return Ok(true);
        }
        let cause = format!("dividing it would put samples of the split {name:?} into training");
        Err(Error::config(cause).with_help("divide only the split for training"))
    }
}
