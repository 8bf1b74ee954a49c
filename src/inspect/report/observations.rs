//! What a report keeps from reading a dataset once, for all samples and for each split.

use indexmap::IndexMap;

use super::distribution::{self, PickedPixels, Reservoir};
use super::html::SERIES_COLORS;
use super::oddness::{self, Candidate, Ranking};
use crate::dataset::statistics::Summary;
use crate::dataset::{PerTask, SampleId};
use crate::error::Result;
use crate::inspect::findings::Findings;
use crate::inspect::survey::Survey;
use crate::reader::View;
use crate::task::Task;
use crate::task::values::Values;

/// More splits than this cannot be told apart in one chart, so only the first are compared.
const MOST_SPLITS: usize = SERIES_COLORS.len();
/// Only the first different shapes of a task are counted one by one.
const MOST_SHAPES: usize = 256;

pub(super) struct Observations {
    pub findings: Findings,
    /// The chosen split alone, or else the whole dataset and then the splits that are compared.
    pub subsets: Vec<Subset>,
    /// Samples from the most typical to the most unusual.
    pub ranked: Vec<Candidate>,
    /// The most pixels that the percentiles of one task in one subset come from.
    pub kept_pixels: usize,
}

/// The samples that a reader of a split, or of the whole dataset, would deliver.
pub(super) struct Subset {
    pub view: View,
    pub tasks: PerTask<ObservedTask>,
}

impl Subset {
    pub fn name(&self) -> &str {
        self.view.split().unwrap_or("all samples")
    }
}

pub(super) struct ObservedTask {
    /// How many samples have the task.
    pub samples: usize,
    pub total: Summary,
    pub shapes: ShapeCounts,
    pub pixels: Reservoir,
    /// How many numbers the samples have, holes included.
    numbers: u64,
}

impl ObservedTask {
    /// How many values have no data or are ignored, and how many values there are.
    pub fn holes(&self) -> (u64, u64) {
        if let Some(&ignored) = self.total.counts.last() {
            return (ignored, self.total.counted());
        }
        let valid: u64 = self.total.moments.iter().map(|it| it.count).sum();
        (self.numbers.saturating_sub(valid), self.numbers)
    }
}

/// The sizes of images, the lengths of lists, or the shapes of other arrays.
#[derive(Default)]
pub(super) struct ShapeCounts {
    /// The least and the most of each axis.
    pub ranges: Vec<[usize; 2]>,
    counts: IndexMap<Vec<usize>, usize>,
}

impl ShapeCounts {
    fn add(&mut self, shape: &[usize]) {
        for (axis, &length) in shape.iter().enumerate() {
            match self.ranges.get_mut(axis) {
                Some(range) => *range = [range[0].min(length), range[1].max(length)],
                None => self.ranges.push([length; 2]),
            }
        }
        if let Some(count) = self.counts.get_mut(shape) {
            *count += 1;
        } else if self.counts.len() < MOST_SHAPES {
            self.counts.insert(shape.to_vec(), 1);
        }
    }

    /// The commonest of the shapes that are counted, and its count, if they differ and it repeats.
    pub fn commonest(&self) -> Option<(&[usize], usize)> {
        let (shape, &count) = self.counts.iter().rev().max_by_key(|&(_, &count)| count)?;
        (self.counts.len() > 1 && count > 1).then_some((shape, count))
    }
}

/// What is taken from one file while its values are in memory.
struct Extract {
    shape: Vec<usize>,
    numbers: usize,
    picked: Option<PickedPixels>,
}

impl Extract {
    fn of(task: &Task, values: &Values, quota: usize, sample: SampleId) -> Result<Self> {
        let objects = task.objects().map(|_| values.to_objects()).transpose()?;
        let count = objects.map(|objects| [objects.len()]);
        let shape = count.as_ref().map_or(values.shape(), |count| count);
        let axes = match task.geometry() {
            geometry if geometry.is_image() => 2,
            geometry if geometry.is_list() => 1,
            _ => shape.len(),
        };
        let mut picked = None;
        if !task.is_classification() && !task.geometry().is_text() {
            let values = task.space().of_values(values)?;
            picked = Some(PickedPixels::of(&values, quota, sample.index() as u64)?);
        }
        Ok(Self {
            shape: shape.iter().copied().take(axes).collect(),
            numbers: if task.geometry().is_text() {
                0
            } else {
                shape.iter().product()
            },
            picked,
        })
    }
}

impl Observations {
    pub fn of(survey: Survey) -> Result<Self> {
        let mut views = vec![survey.view().clone()];
        if survey.view().split().is_none() {
            views.extend(survey.splits().iter().take(MOST_SPLITS).cloned());
        }
        let tasks = &views[0].dataset().graph.tasks;
        let numeric_tasks = tasks.iter().filter(|task| !task.is_classification());
        let channels = numeric_tasks.flat_map(|task| views.iter().map(|_| task.channels()));
        let kept_pixels = distribution::pixels_per_reservoir(channels);
        let nothing_of = |task: &Task| ObservedTask {
            samples: 0,
            total: Summary::empty(task),
            shapes: ShapeCounts::default(),
            pixels: Reservoir::new(kept_pixels),
            numbers: 0,
        };
        let subset_of = |view: &View| Subset {
            view: view.clone(),
            tasks: tasks.map(nothing_of),
        };
        let mut subsets: Vec<Subset> = views.iter().map(subset_of).collect();
        let mut ranking = Ranking::new(tasks);

        // A file gives as many pixels as the smallest of its subsets needs.
        let extract = |sample: SampleId, task: &Task, values: &Values| {
            let own_views = views.iter().filter(|view| view.contains(sample));
            let quotas = own_views.map(|view| kept_pixels.div_ceil(view.frames().len().max(1)));
            Extract::of(task, values, quotas.max().unwrap_or(0), sample)
        };
        let findings = survey.run(extract, |sample, task, summary, extract| {
            for subset in subsets.iter_mut().filter(|it| it.view.contains(sample)) {
                let observed = &mut subset.tasks[task];
                observed.samples += 1;
                observed.total.merge(summary);
                observed.shapes.add(&extract.shape);
                observed.numbers += extract.numbers as u64;
                if let Some(picked) = &extract.picked {
                    observed.pixels.add(picked);
                }
            }
            if tasks[task].is_image() && views[0].contains(sample) {
                ranking.add(sample, task, oddness::features(summary));
            }
        })?;
        Ok(Self {
            findings,
            subsets,
            ranked: ranking.finish(),
            kept_pixels,
        })
    }

    /// The whole dataset, or the split that was chosen.
    pub fn whole(&self) -> &Subset {
        &self.subsets[0]
    }
}
