//! The key `select`: which of a stored array's channels a task keeps.

use super::channels::Channels;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::task::MAX_CHANNELS;
use crate::wording;

/// Indices along the last axis of a stored array, in the order that they are kept in.
#[derive(Clone, Debug)]
pub(crate) struct Selection(pub Vec<usize>);

impl Selection {
    pub fn validate(&self) -> Result<()> {
        let has_fitting_length = (1..=MAX_CHANNELS).contains(&self.0.len());
        if has_fitting_length && self.stored_channels() <= MAX_CHANNELS {
            return Ok(());
        }
        let cause = format!("\"select\" needs 1 to {MAX_CHANNELS} indices, each below that number");
        Err(Error::config(cause).with_help("list the channels to keep, such as [1, 0]"))
    }

    /// The fewest channels that a stored array must have.
    fn stored_channels(&self) -> usize {
        let highest = self.0.iter().copied().max().unwrap_or(0);
        highest.saturating_add(1)
    }

    /// The kept channels of a stored array.
    pub fn apply(&self, stored: Array, is_image: bool, limits: &Limits) -> Result<Array> {
        let channels = Channels::of(&stored, is_image);
        if self.stored_channels() > channels.count {
            let cause = format!(
                "\"select\" asks for channel {}, but the shape is {}",
                self.stored_channels() - 1,
                wording::shape(stored.shape())
            );
            let help = "count channels from 0; if they are stored first, add \"layout\": \"chw\"";
            return Err(Error::shape(cause).with_help(help));
        }
        if self.0.iter().copied().eq(0..channels.count) {
            return Ok(stored);
        }
        channels.gather(&self.0, limits)
    }

    /// An array in which the selection finds `kept`, if there is one. The channels that it passes
    /// over repeat the first.
    pub fn invert(&self, kept: Array, is_image: bool, limits: &Limits) -> Result<Array> {
        let channels = Channels::of(&kept, is_image);
        let mut sources = vec![0; self.stored_channels()];
        for (channel, &stored) in self.0.iter().enumerate().take(channels.count) {
            sources[stored] = channel;
        }
        channels.gather(&sources, limits)
    }
}
