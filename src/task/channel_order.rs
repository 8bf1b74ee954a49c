//! Where the channels of a delivered image are.

/// What a pipeline's `permute` step has made of an image's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ChannelOrder {
    #[default]
    Last,
    First,
    /// First, and from the last channel to the first, as in BGR.
    FirstReversed,
}

impl ChannelOrder {
    /// Whether a tensor of this shape has its `channels` first, as it is delivered.
    pub fn has_channels_first(self, shape: &[usize], channels: usize) -> bool {
        let fits = matches!(*shape, [.., first, _, _] if first == channels);
        fits && self != Self::Last
    }
}
