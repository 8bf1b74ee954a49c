//! The colours that a task's palette pictures gave the indices which were packed. By them, a pack
//! refuses the `colors` that the files would refuse.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::io::format::Palette;
use crate::task::Decoder;

/// The colour of each index that a pixel has. It is empty if no file had a palette.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct UsedColors(BTreeMap<u8, [u8; 3]>);

impl UsedColors {
    pub fn of(palette: &Palette, used: &[u8]) -> Self {
        let with_color = |&index: &u8| Some((index, *palette.colors.get(usize::from(index))?));
        Self(used.iter().filter_map(with_color).collect())
    }

    /// Adds those of other files, which another rank or an earlier run may have read.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        for (&index, color) in &other.0 {
            let known = self.0.entry(index).or_insert(*color);
            if known != color {
                let cause =
                    format!("its palettes give the index {index} both {known:?} and {color:?}");
                let help = "set \"palette\" to \"colors\" if the colours stand for the classes, or \
                            to \"indices\" if the indices do";
                return Err(Error::config(cause).with_help(help));
            }
        }
        Ok(())
    }

    /// Refuses a task for which these colours stand for other classes than their indices.
    pub(super) fn check(&self, decoder: Decoder<'_>) -> Result<()> {
        let color_of = |index| self.0.get(&index).copied().unwrap_or_default();
        let colors: Vec<[u8; 3]> = (0..=u8::MAX).map(color_of).collect();
        let palette = Palette::from_rgb(colors.as_flattened());
        let used: Vec<u8> = self.0.keys().copied().collect();
        let help = "the pack holds the indices: set \"palette\" to \"indices\" if those stand for \
                    the classes, and renumber them with \"map\" if need be";
        let checked = decoder.check_palette(&used, &palette);
        checked.map_err(|error| Error::config(error.cause()).with_help(help))
    }
}
