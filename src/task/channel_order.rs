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
