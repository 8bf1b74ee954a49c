//! What crops, flips, padding and a resize do along one axis, composed into one look-up.

use std::ops::Range;

use super::interpolation::Interpolation;
use crate::geometry::nearest_source;

/// The pick of a position that has no source.
const PADDING: usize = usize::MAX;

/// The rows or the columns of a result, and where in the source each comes from.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    /// What each position of the result shows: a position in the output of the blend, or in the
    /// source if there is no blend, or [`PADDING`]. Padding is only ever at the two ends.
    picks: Vec<usize>,
    blend: Option<Blend>,
}

/// A resize that mixes neighbouring pixels.
#[derive(Clone, Debug)]
struct Blend {
    /// The source positions that are resized.
    picks: Vec<usize>,
    /// The length that they are resized to.
    len: usize,
    interpolation: Interpolation,
    /// The source has one position for each box of so many picks, from the lowest pick on. The box
    /// that starts at the pick p is at p / `draft`.
    draft: usize,
}

impl Blend {
    fn ends(&self) -> [usize; 2] {
        [self.picks[0], self.picks[self.picks.len() - 1]]
    }

    /// The picks that lie in these boxes.
    fn picks_in(&self, boxes: Range<usize>) -> Range<usize> {
        let [first, last] = self.ends();
        let start_of = |position: usize| position * self.draft + first.min(last) % self.draft;
        start_of(boxes.start)..start_of(boxes.end).min(first.max(last) + 1)
    }

    /// Fills in the taps of one position, and gives the source under its centre.
    #[inline]
    fn weigh(&self, position: usize, sources: &mut [usize], weights: &mut [f32]) -> usize {
        let (from, to, draft) = (self.picks.len(), self.len, self.draft);
        if draft == 1 {
            self.interpolation
                .weigh(position, from, to, sources, weights);
            for source in sources {
                *source = self.picks[*source];
            }
            return self.picks[nearest_source(position, from, to)];
        }
        let [first, last] = self.ends();
        let position = if first < last {
            position
        } else {
            to - 1 - position
        };
        // There are from / draft boxes, which need not be a whole number.
        self.interpolation
            .weigh(position, from, to * draft, sources, weights);
        if matches!(
            self.interpolation,
            Interpolation::AntialiasedLinear | Interpolation::AntialiasedCubic
        ) {
            // These filters end at the last box, where the others repeat it.
            let taps = weights.iter_mut().zip(&*sources);
            taps.filter(|(_, source)| **source * draft >= from)
                .for_each(|(weight, _)| *weight = 0.0);
            let total: f32 = weights.iter().sum();
            weights.iter_mut().for_each(|weight| *weight /= total);
        }
        let place = |index: usize| first.min(last) / draft + index.min((from - 1) / draft);
        for source in sources {
            *source = place(*source);
        }
        place(nearest_source(position, from, to) / draft)
    }
}

/// An axis, ready to run. A tap is one source position and its weight in one result.
pub(super) struct Taps {
    /// The positions of the result that are not padding.
    pub content: Range<usize>,
    /// The source positions that are read.
    pub span: Range<usize>,
    /// How many of `sources` and `weights` belong to each position of the content.
    pub width: usize,
    /// Source positions, counted from the start of `span`.
    pub sources: Vec<usize>,
    pub weights: Vec<f32>,
    /// The source under the centre of each position of the content, counted as `sources` are.
    pub nearest: Vec<usize>,
    /// Whether some weights are negative.
    pub overshoots: bool,
}

/// The sources of one position of the result, and their weights.
pub(super) type WeightedSources<'a> = (&'a [usize], &'a [f32]);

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
                .map(|position| self.picks[nearest_source(position, self.len(), len)])
                .collect();
        } else if len != self.len() {
            let picks = std::mem::replace(&mut self.picks, (0..len).collect());
            self.blend = Some(Blend {
                picks,
                len,
                interpolation,
                draft: 1,
            });
        }
    }

    /// The largest of 1, 2, 4 and 8 by which the source can shrink and still have the blend's size.
    pub fn largest_draft(&self) -> usize {
        let is_gapless = |it: &&Blend| {
            it.picks
                .windows(2)
                .all(|pair| pair[0].abs_diff(pair[1]) == 1)
        };
        let blend = self
            .blend
            .as_ref()
            .filter(|it| it.picks.len() >= 2 * it.len);
        (blend.filter(is_gapless)).map_or(1, |it| 1 << (it.picks.len() / it.len).min(8).ilog2())
    }

    pub fn start_from_draft(&mut self, factor: usize) {
        if let Some(blend) = &mut self.blend {
            blend.draft = factor;
        }
    }

    pub fn draft(&self) -> usize {
        self.blend.as_ref().map_or(1, |blend| blend.draft)
    }

    /// The source positions that are read.
    pub(super) fn span(&self) -> Range<usize> {
        // Picks only rise or only fall, so those at the two ends decide.
        let span = match self.picks[self.content()] {
            [first, .., last] => self.taps_of(0..2, &[first, last]).span,
            _ => self.taps().span,
        };
        match &self.blend {
            Some(blend) if blend.draft > 1 && !span.is_empty() => blend.picks_in(span),
            _ => span,
        }
    }

    pub(super) fn taps(&self) -> Taps {
        let content = self.content();
        self.taps_of(content.clone(), &self.picks[content])
    }

    /// The first position that is not padding, and the source of each such. It must not blend.
    pub(super) fn nearest_picks(&self) -> (usize, &[usize]) {
        let content = self.content();
        (content.start, &self.picks[content])
    }

    /// The positions that are not padding.
    fn content(&self) -> Range<usize> {
        let is_content = |&pick: &usize| pick != PADDING;
        let first = self.picks.iter().position(is_content);
        let last = self.picks.iter().rposition(is_content);
        inclusive_range(first, last)
    }

    /// The taps of the positions `content`, which have these picks.
    fn taps_of(&self, content: Range<usize>, picks: &[usize]) -> Taps {
        let Some(blend) = &self.blend else {
            let weights = vec![1.0; picks.len()];
            return Taps::new(content, 1, picks.to_vec(), weights, picks.to_vec());
        };
        let width = (blend.interpolation).taps(blend.picks.len(), blend.len * blend.draft);
        let mut sources = vec![0; picks.len() * width];
        let mut weights = vec![0.0; picks.len() * width];
        let per_pick = sources.chunks_mut(width).zip(weights.chunks_mut(width));
        let weigh = |(&pick, (sources, weights))| blend.weigh(pick, sources, weights);
        let nearest_sources = picks.iter().zip(per_pick).map(weigh).collect();
        Taps {
            overshoots: blend.interpolation.overshoots(),
            ..Taps::new(content, width, sources, weights, nearest_sources)
        }
    }
}

/// The range from `first` to `last`, both included, or an empty one if there are none.
fn inclusive_range(first: Option<usize>, last: Option<usize>) -> Range<usize> {
    match (first, last) {
        (Some(first), Some(last)) => first..last + 1,
        _ => 0..0,
    }
}

impl Taps {
    /// Takes `sources` and `nearest` as positions in the whole source, and finds their span.
    fn new(
        content: Range<usize>,
        width: usize,
        mut sources: Vec<usize>,
        weights: Vec<f32>,
        mut nearest: Vec<usize>,
    ) -> Self {
        let lowest = sources.iter().copied().min();
        let highest = sources.iter().copied().max();
        let span = inclusive_range(lowest, highest);
        for positions in [&mut sources, &mut nearest] {
            for position in positions {
                *position -= span.start;
            }
        }
        Self {
            content,
            span,
            width,
            sources,
            weights,
            nearest,
            overshoots: false,
        }
    }

    /// The taps of one position, counted from the start of the content.
    #[inline(always)]
    pub fn of(&self, position: usize) -> WeightedSources<'_> {
        (
            &self.sources[position * self.width..][..self.width],
            &self.weights[position * self.width..][..self.width],
        )
    }

    /// The taps that take only the nearest source of each position.
    pub fn only_nearest(&self) -> Self {
        Self {
            content: self.content.clone(),
            span: self.span.clone(),
            width: 1,
            sources: self.nearest.clone(),
            weights: vec![1.0; self.nearest.len()],
            nearest: self.nearest.clone(),
            overshoots: false,
        }
    }

    /// Whether the content is an unchanged copy of the span.
    pub fn is_copy(&self) -> bool {
        self.width == 1 && self.sources.iter().copied().eq(0..self.span.len())
    }
}
