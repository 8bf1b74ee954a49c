//! The random numbers of one sample, and which of them a step gets for each task and frame.

use super::ClipFrame;
use crate::runtime::digest::Digest;
use crate::runtime::random::{Extreme, Random};

/// All random numbers of one sample in one epoch.
#[derive(Clone)]
pub(crate) struct SampleRng {
    key: Digest,
    extreme: Option<Extreme>,
}

/// Who shares one draw of a step.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct RngScope<'a> {
    /// The one task, or nothing if the step is paired.
    pub task: &'a str,
    /// The one frame of one view, if the step draws for each.
    pub frame: Option<(ClipFrame, Option<&'a str>)>,
}

impl SampleRng {
    /// `dataset` is the sample's number in a join, and `repeat` counts how often it has come before
    /// in the epoch.
    pub fn new(seed: u64, epoch: u64, id: &str, dataset: usize, repeat: u32) -> Self {
        let key = Digest::default()
            .text("transform")
            .numbers([seed, epoch])
            .text(id)
            .numbers([dataset as u64, repeat.into()]);
        Self { key, extreme: None }
    }

    /// Those of a sample that is on its own, in epoch 0.
    pub fn of_sample(seed: u64, id: &str) -> Self {
        Self::new(seed, 0, id, 0, 0)
    }

    /// Draws that take one end of every range, to find what only some epochs would.
    pub fn at_extreme(self, extreme: Extreme) -> Self {
        let extreme = Some(extreme);
        Self { extreme, ..self }
    }

    /// The part of these draws that belongs to the step at `index` of a list.
    pub(super) fn of_step(&self, index: usize) -> Self {
        Self {
            key: self.key.clone().number(index as u64),
            extreme: self.extreme,
        }
    }

    /// Numbers that no step gets, for whatever `purpose` names.
    pub fn for_purpose(&self, purpose: &str) -> Random {
        Random::new(&self.key.clone().text("purpose").text(purpose))
    }

    /// The numbers that a step's transform gets.
    pub(super) fn numbers(&self, scope: RngScope<'_>) -> Random {
        let random = Random::new(&self.key_of(scope));
        match self.extreme {
            Some(extreme) => random.at_extreme(extreme),
            None => random,
        }
    }

    /// Whether a step with this probability runs. At the extremes it does, if it ever can.
    pub(super) fn runs(&self, probability: f64, scope: RngScope<'_>) -> bool {
        if probability >= 1.0 || self.extreme.is_some() {
            return probability > 0.0;
        }
        Random::new(&self.key_of(scope).text("prob")).chance(probability)
    }

    /// The index of one of `weights`, each with its share of their sum.
    pub(super) fn choice(&self, weights: &[f64], scope: RngScope<'_>) -> usize {
        let mut left = self.numbers(scope).uniform(0.0, weights.iter().sum());
        for (index, &weight) in weights.iter().enumerate() {
            if left < weight {
                return index;
            }
            left -= weight;
        }
        // Rounding has left something over.
        weights
            .iter()
            .rposition(|&weight| weight > 0.0)
            .unwrap_or(0)
    }

    /// Released pipelines rest on this key, so anything new is added only where it is used.
    fn key_of(&self, scope: RngScope<'_>) -> Digest {
        let key = self.key.clone().text(scope.task);
        let Some((frame, view)) = scope.frame else {
            return key;
        };
        key.text(view.unwrap_or_default())
            .numbers([frame.offset as u64, frame.occurrence.into()])
    }
}
