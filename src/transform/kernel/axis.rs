//! What crops, flips, padding and a resize do along one axis, composed into one look-up.

use std::ops::Range;

use super::interpolation::{Interpolation, nearest};

const PADDING: usize = usize::MAX;

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    /// For each position of the result: a position after the blend, or else in the source, or [`PADDING`].
    /// Padding is only ever at the two ends.
    picks: Vec<usize>,
    blend: Option<Blend>,
}

#[derive(Clone, Debug)]
struct Blend {
    /// The source positions that are resized.
    picks: Vec<usize>,
    len: usize,
    interpolation: Interpolation,
}

/// An axis, ready to run.
pub(super) struct Taps {
    /// The positions of the result that are not padding.
    pub content: Range<usize>,
    /// The source positions that are read.
    pub span: Range<usize>,
    /// How many of `sources` and `weights` belong to each position of the content.
    pub width: usize,
    /// Counted from the start of `span`, as is `nearest`.
    pub sources: Vec<usize>,
    pub weights: Vec<f32>,
    pub nearest: Vec<usize>,
    pub overshoots: bool,
}

impl Axis {
    pub fn new(len: usize) -> Self {
        Self {
            picks: (0..len).collect(),
            blend: None,
        }
    }

    pub fn len(&self) -> usize {
        self.picks.len()
    }

    pub fn blends(&self) -> bool {
        self.blend.is_some()
    }

    pub fn is_padded(&self) -> bool {
        self.picks.first() == Some(&PADDING) || self.picks.last() == Some(&PADDING)
    }

    pub fn crop(&mut self, kept: Range<usize>) {
        self.picks = self.picks[kept].to_vec();
    }

    pub fn flip(&mut self) {
        self.picks.reverse();
    }

    pub fn pad(&mut self, len: usize) {
        self.picks.resize(len.max(self.len()), PADDING);
    }

    /// Unless `interpolation` is nearest, the axis must have no blend and no padding yet.
    pub fn resize(&mut self, len: usize, interpolation: Interpolation) {
        if interpolation == Interpolation::Nearest {
            self.picks = (0..len)
                .map(|at| self.picks[nearest(at, self.len(), len)])
                .collect();
        } else if len != self.len() {
            let picks = std::mem::replace(&mut self.picks, (0..len).collect());
            self.blend = Some(Blend {
                picks,
                len,
                interpolation,
            });
        }
    }

    /// The source positions that are read. Picks run one way, so those at the two ends decide.
    pub(super) fn span(&self) -> Range<usize> {
        let mut content = self.picks.iter().copied().filter(|&pick| pick != PADDING);
        Self {
            picks: content
                .next()
                .into_iter()
                .chain(content.next_back())
                .collect(),
            blend: self.blend.clone(),
        }
        .taps()
        .span
    }

    pub(super) fn taps(&self) -> Taps {
        let start = self
            .picks
            .iter()
            .position(|&pick| pick != PADDING)
            .unwrap_or(0);
        let end = self
            .picks
            .iter()
            .rposition(|&pick| pick != PADDING)
            .map_or(0, |last| last + 1);
        let picks = self.picks[start..end].to_vec();
        let content = start..end;
        let (width, mut sources, weights, mut closest) = match &self.blend {
            None => (1, picks.clone(), vec![1.0; picks.len()], picks),
            Some(Blend {
                picks: before,
                len,
                interpolation,
            }) => {
                let width = interpolation.taps(before.len(), *len);
                let (mut sources, mut weights) =
                    (vec![0; picks.len() * width], vec![0.0; picks.len() * width]);
                for ((&at, sources), weights) in picks
                    .iter()
                    .zip(sources.chunks_mut(width))
                    .zip(weights.chunks_mut(width))
                {
                    interpolation.weigh(at, before.len(), *len, sources, weights);
                }
                sources
                    .iter_mut()
                    .for_each(|source| *source = before[*source]);
                (
                    width,
                    sources,
                    weights,
                    picks
                        .iter()
                        .map(|&at| before[nearest(at, before.len(), *len)])
                        .collect(),
                )
            }
        };
        let span = sources
            .iter()
            .min()
            .zip(sources.iter().max())
            .map_or(0..0, |(&first, &last)| first..last + 1);
        sources
            .iter_mut()
            .chain(&mut closest)
            .for_each(|source| *source -= span.start);
        let overshoots = self
            .blend
            .as_ref()
            .is_some_and(|blend| blend.interpolation.overshoots());
        Taps {
            content,
            span,
            width,
            sources,
            weights,
            nearest: closest,
            overshoots,
        }
    }
}

impl Taps {
    /// The sources and weights of position `at` of the content.
    #[inline(always)]
    pub fn of(&self, at: usize) -> (&[usize], &[f32]) {
        (
            &self.sources[at * self.width..][..self.width],
            &self.weights[at * self.width..][..self.width],
        )
    }

    /// Whether the content is the span, as it is.
    pub fn is_copy(&self) -> bool {
        self.width == 1 && self.sources.iter().copied().eq(0..self.span.len())
    }
}
