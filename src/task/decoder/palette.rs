//! The key `palette`: whether the labels of a palette picture are its indices or its colours.

use std::any::Any;
use std::collections::HashSet;

use super::Decoder;
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{Palette, PictureFacts, Pixels};
use crate::runtime::digest::{self, Digest};
use crate::task::PaletteLabels;
use crate::task::kinds::Classification;
use crate::task::values::IGNORED;
use crate::task::values::labels::{LabelRules, occurring_bytes, unknown_color};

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
        if self.gets_indices() || self.palette_labels() != Some(PaletteLabels::Indices) {
            return Ok(());
        }
        let cause = "\"select\", \"combine\" and \"threshold\" see a palette's colours, but \
                     \"palette\" is \"indices\"";
        Err(Error::config(cause).with_help("remove one of the two keys"))
    }

    /// Whether a palette picture is read as its indices, and not as the colours that they have.
    fn gets_indices(&self) -> bool {
        matches!(self.pixels(), Pixels::Indices | Pixels::IndicesOrColors)
    }

    /// Whether a palette's colours can decide the task's classes, or be at odds with them.
    pub fn reads_palette_colors(&self) -> bool {
        self.color_rules().is_some()
    }

    /// Whether the task takes a palette's indices for its classes without having been told to.
    pub fn assumes_indices(&self) -> bool {
        let has_classes = self.representation.classes().is_some();
        has_classes && self.gets_indices() && self.palette_labels().is_none()
    }

    /// Refuses a picture in which an index that it uses has the colour of another class.
    pub fn check_palette(&self, used: &[u8], palette: &Palette) -> Result<()> {
        let rules = self.label_rules().filter(|rules| !rules.renumbers());
        let Some(rules) = rules.filter(|_| self.assumes_indices()) else {
            return Ok(());
        };
        for &index in used {
            // Several classes may share this colour.
            let listed = rules.colors.get(usize::from(index));
            if listed.is_some() && listed == palette.colors.get(usize::from(index)) {
                continue;
            }
            let meaning = match label_of(index.into(), palette, rules) {
                Ok(IGNORED) => "is ignored".to_owned(),
                Ok(class) if class != u32::from(index) => format!("is that of the class {class}"),
                _ => continue,
            };
            let color = palette.colors[usize::from(index)];
            let cause = format!("its palette gives the index {index} {color:?}, which {meaning}");
            let help = "set \"palette\" to \"colors\" if the colours stand for the classes, or to \
                        \"indices\" if the indices do";
            return Err(Error::config(cause).with_help(help));
        }
        Ok(())
    }

    /// A file's palette, if it has one and the task goes by its colours.
    pub(super) fn deciding_palette(&self, path: &str, bytes: &[u8]) -> Option<Palette> {
        self.color_rules()?.palette?;
        self.picture_facts(path, bytes)?.palette
    }

    /// How a file is stored, if it is a picture.
    pub fn picture_facts(&self, path: &str, bytes: &[u8]) -> Option<PictureFacts> {
        // What a user's format makes of a picture need not be its pixels.
        if self.storage.formats.is_own(path) {
            return None;
        }
        PictureFacts::of(bytes)
    }

    /// The labels that the colours of a picture's indices stand for.
    pub(super) fn labels_by_color(&self, indices: Array, palette: &Palette) -> Result<Array> {
        let Some(rules) = self.color_rules() else {
            return Ok(indices);
        };
        let mut labels = [0; 256];
        let mut changes_a_label = false;
        for index in used_indices(&indices).into_iter().map(usize::from) {
            labels[index] = label_of(index, palette, rules)?;
            changes_a_label |= labels[index] as usize != index;
        }
        if changes_a_label {
            look_up(&indices, &labels)
        } else {
            Ok(indices)
        }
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

/// The indices that a palette picture uses, in order.
pub(crate) fn used_indices(indices: &Array) -> Vec<u8> {
    if indices.dtype() != Dtype::U8 {
        return Vec::new();
    }
    let occurs = occurring_bytes(indices.bytes());
    let all = 0..=u8::MAX;
    all.filter(|&index| occurs[usize::from(index)]).collect()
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
