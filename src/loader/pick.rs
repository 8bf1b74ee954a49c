//! What an epoch's order is made of.

/// One appearance of a sample in an epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pick {
    /// The sample's position among those of all joined datasets.
    pub position: u32,
    /// How often it has come before in this epoch, so that a repeat is augmented anew.
    pub repeat: u32,
}
