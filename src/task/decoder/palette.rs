//! The key `palette`: whether the labels of a palette picture are its indices or its colours.

use std::any::Any;
use std::collections::HashSet;

use bytes::Bytes;

use super::Decoder;
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{self, Palette, PictureFacts, Pixels};
use crate::runtime::digest::{self, Digest};
use crate::task::PaletteLabels;
use crate::task::kinds::Classification;
use crate::task::values::IGNORED;
use crate::task::values::labels::{LabelRules, unknown_color};

impl Decoder<'_> {
    /// The task's key `palette`, if it has been given.
    pub fn palette_labels(&self) -> Option<PaletteLabels> {
        self.label_rules()?.palette
    }

    /// What `"palette": "colors"` goes by, if the task has that key.
    pub(super) fn hash_of_palette_colors(&self) -> Option<u64> {
        let rules = self.label_rules()?;
        let colors = [
            rules.colors.as_flattened(),
            rules.ignore_colors.as_flattened(),
        ];
        let digest = Digest::default().numbers(colors.map(digest::of_bytes));
        (rules.palette == Some(PaletteLabels::Colors)).then(|| digest.finish())
    }

    pub fn validate_palette(&self) -> Result<()> {
        let gets_indices = matches!(
            self.options().pixels,
            Pixels::Indices | Pixels::IndicesOrColors
        );
        if gets_indices || self.palette_labels() != Some(PaletteLabels::Indices) {
            return Ok(());
        }
        let cause = "\"select\", \"combine\" and \"threshold\" see a palette's colours, but \
                     \"palette\" is \"indices\"";
        Err(Error::config(cause).with_help("remove one of the two keys"))
    }

    /// Whether a palette's colours can decide the task's classes.
    pub fn reads_palette_colors(&self) -> bool {
        self.color_rules().is_some()
    }

    /// Whether a file has other classes by its palette's colours, as it is read, than by its
    /// indices.
    pub fn palette_changes_classes(&self, path: &str, bytes: Bytes) -> Result<bool> {
        let Some(palette) = self.deciding_palette(path, &bytes) else {
            return Ok(false);
        };
        let indices = format::read(self.formats(), path, bytes, &self.options())?;
        Ok(self.labels_by_color(&indices, &palette)?.is_some())
    }

    /// A file's palette, if it has one and the task may go by its colours.
    pub(super) fn deciding_palette(&self, path: &str, bytes: &[u8]) -> Option<Palette> {
        self.color_rules()?;
        // What a user's format makes of a picture need not be indices into its palette.
        if self.storage.formats.is_own(path) {
            return None;
        }
        PictureFacts::of(bytes)?.palette
    }

    /// The labels that a picture's colours stand for, unless its indices are its labels.
    pub(super) fn labels_by_color(
        &self,
        indices: &Array,
        palette: &Palette,
    ) -> Result<Option<Array>> {
        let Some(rules) = self.color_rules().filter(|_| indices.dtype() == Dtype::U8) else {
            return Ok(None);
        };
        let mut is_used = [false; 256];
        for &index in indices.bytes() {
            is_used[usize::from(index)] = true;
        }
        let mut labels = [0; 256];
        let mut changes_a_label = false;
        for index in (0..256).filter(|&index| is_used[index]) {
            labels[index] = match label_of(index, palette, rules) {
                Ok(label) => label,
                Err(error) if rules.palette == Some(PaletteLabels::Colors) => return Err(error),
                Err(_) => return Ok(None),
            };
            changes_a_label |= labels[index] as usize != index;
        }
        changes_a_label
            .then(|| look_up(indices, &labels))
            .transpose()
    }

    pub fn label_rules(&self) -> Option<&LabelRules> {
        let kind: &dyn Any = self.representation;
        Some(kind.downcast_ref::<Classification>()?.rules())
    }

    /// The task's rules, if they may go by a palette's colours.
    fn color_rules(&self) -> Option<&LabelRules> {
        let rules = self.label_rules()?;
        let goes_by_color = match rules.palette {
            Some(choice) => choice == PaletteLabels::Colors,
            None => !rules.renumbers() && all_differ(&rules.colors),
        };
        let gets_indices = self.options().pixels == Pixels::IndicesOrColors;
        (goes_by_color && gets_indices).then_some(rules)
    }
}

fn all_differ(colors: &[[u8; 3]]) -> bool {
    colors.iter().collect::<HashSet<_>>().len() == colors.len()
}

/// The stored label that the colour of an index stands for.
fn label_of(index: usize, palette: &Palette, rules: &LabelRules) -> Result<u32> {
    let is_ignored = rules.ignore.contains(&(index as i64));
    // A mark such as 255 often has no colour of its own, but the black that pads the palette.
    if is_ignored && index >= rules.colors.len() {
        return Ok(index as u32);
    }
    let Some(color) = palette.colors.get(index) else {
        let cause = format!("the index {index} has no colour in the palette");
        let help = "if the indices are the labels, set \"palette\" to \"indices\"";
        return Err(Error::new(ErrorKind::Label, cause).with_help(help));
    };
    if rules.ignore_colors.contains(color) {
        return Ok(if is_ignored { index as u32 } else { IGNORED });
    }
    match rules.colors.iter().position(|listed| listed == color) {
        Some(class) => Ok(class as u32),
        None => Err(unknown_color(*color)),
    }
}

/// The label of each index, as bytes where they fit.
fn look_up(indices: &Array, labels: &[u32; 256]) -> Result<Array> {
    let label_of = |&index: &u8| labels[usize::from(index)];
    let looked_up = indices.bytes().iter().map(label_of);
    if labels.iter().all(|&label| u8::try_from(label).is_ok()) {
        let bytes: Vec<u8> = looked_up.map(|label| label as u8).collect();
        Array::new(bytes, indices.shape())
    } else {
        Array::new(looked_up.collect(), indices.shape())
    }
}
