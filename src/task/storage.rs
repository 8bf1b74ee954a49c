//! How a task is stored: where its files are, and what is in them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::channel_keys::{ChannelSelection, Combination, Threshold};
use super::values::{ColorRange, Units};
use super::{PaletteLabels, TaskSpec};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::geometry::Distortion;
use crate::io::cameras;
use crate::io::format::{Formats, Pixels};
use crate::io::table::Column;
use crate::limits::Limits;

/// Where the channels of a stored array are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Layout {
    /// `(H, W, channels)`.
    #[default]
    Hwc,
    /// `(channels, H, W)`.
    Chw,
}

/// The part of a pattern that names the sample. A pattern without it names a shared file.
pub(crate) const ID: &str = "{id}";

/// Where a task's arrays come from.
#[derive(Clone, Debug)]
pub(crate) enum Location {
    /// The folder with the task's name.
    Folder,
    /// The pictures that lie directly in the root.
    Root,
    /// The files that match any of these patterns.
    Patterns(Vec<String>),
    /// One array for every sample.
    Constant(Array),
    Table(TableColumns),
    /// The name of the last folder in the sample's id.
    IdFolder,
}

/// The keys `table`, `column`, `id_column` and `titles`, as packs also record them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableColumns {
    pub table: String,
    pub values: Vec<Column>,
    pub id: Option<Column>,
    pub has_titles: bool,
}

impl TableColumns {
    fn has_title(&self) -> bool {
        let mut all = self.values.iter().chain(&self.id);
        all.any(|column| matches!(column, Column::Title(_)))
    }
}

impl fmt::Display for TableColumns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            table,
            values,
            id,
            has_titles,
        } = self;
        json!({"table": table, "column": values, "id_column": id, "titles": has_titles}).fmt(f)
    }
}

/// All that finding and decoding a task's arrays goes by: the keys that concern them, with their
/// defaults and in the types that do the work, and what the reader adds.
#[derive(Clone, Debug)]
pub(crate) struct Storage {
    pub location: Location,
    /// Whether its files are not looked for, since the root has only a model's inputs.
    pub is_absent: bool,
    /// Whether a shared file is a table, of which each sample gets one row.
    pub rows: bool,
    /// Whether it has `cameras`, whose arrays may hold a lens.
    pub lists_cameras: bool,
    /// The key `lens`, if it is given, and within that the lens, if there is one.
    pub lens: Option<Option<Distortion>>,
    /// Which array to read from a file that holds several.
    pub key: Option<String>,
    pub exif: bool,
    /// Whether the user has chosen `exif`.
    pub is_exif_given: bool,
    pub layout: Layout,
    pub selection: Option<ChannelSelection>,
    pub combination: Option<Combination>,
    pub threshold: Option<Threshold>,
    pub units: Units,
    /// Full brightness, as a true value.
    pub white: Option<f64>,
    pub black: Option<f64>,
    /// Whether a depth that is not positive stays as it is.
    pub holds_predictions: bool,
    /// The task that says where this one has data.
    pub valid_from: Option<String>,
    pub limits: Limits,
    pub formats: Formats,
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            location: Location::Folder,
            is_absent: false,
            rows: false,
            lists_cameras: false,
            lens: None,
            key: None,
            exif: true,
            is_exif_given: false,
            layout: Layout::Hwc,
            selection: None,
            combination: None,
            threshold: None,
            units: Units::default(),
            white: None,
            black: None,
            holds_predictions: false,
            valid_from: None,
            limits: Limits::default(),
            formats: Formats::default(),
        }
    }
}

impl Storage {
    /// The same storage under these keys.
    pub(super) fn with_spec(self, spec: &TaskSpec) -> Self {
        let TaskSpec {
            files,
            value,
            rows,
            // The sources take them from the task.
            first_row: _,
            nearest: _,
            table,
            column,
            id_column,
            titles,
            from_folder,
            cameras,
            lens,
            key,
            exif,
            layout,
            select,
            combine,
            threshold,
            invalid,
            scale,
            offset,
            valid_range,
            clip,
            valid_from,
            white,
            black,
            // These apply to values that have been decoded.
            view: _,
            to: _,
            origin: _,
            downscale: _,
            normalization: _,
            outliers: _,
            mask: _,
            holes: _,
            deliver: _,
            space: _,
            frames: _,
            normalize_as: _,
            dtype: _,
        } = spec.clone();
        let table = table.map(|table| {
            let mut columns = TableColumns {
                table,
                values: column.unwrap_or_default(),
                id: id_column,
                has_titles: false,
            };
            columns.has_titles = titles.unwrap_or(columns.has_title());
            Location::Table(columns)
        });
        let lists_cameras = cameras.is_some();
        // A model is found by its cameras, beside which its images lie.
        let files = cameras.map_or(files, |place| match cameras::is_json(&place) {
            true => Some(vec![place]),
            false => Some(vec![format!(
                "{}/cameras.*",
                place.trim_end_matches(['/', '\\'])
            )]),
        });
        let id_folder = from_folder.filter(|&it| it).map(|_| Location::IdFolder);
        let location = table
            .or(id_folder)
            .unwrap_or(match (files, value, self.location) {
                (_, Some(value), _) => Location::Constant(value),
                (Some(patterns), None, _) => Location::Patterns(patterns),
                (None, None, Location::Root) => Location::Root,
                (None, None, _) => Location::Folder,
            });
        Self {
            location,
            rows: rows.unwrap_or(false),
            lists_cameras,
            // Validation refuses one that is impossible.
            lens: lens.map(|it| it.distortion().unwrap_or_default()),
            key,
            exif: exif.unwrap_or(true),
            is_exif_given: exif.is_some(),
            layout: layout.unwrap_or_default(),
            selection: select.map(ChannelSelection),
            combination: combine.map(Combination),
            threshold: threshold.map(Threshold),
            units: Units {
                invalid: invalid.unwrap_or_default(),
                scale: scale.unwrap_or_default(),
                offset: offset.unwrap_or_default(),
                axes: None,
                valid_range,
                clip,
            },
            white,
            black,
            valid_from,
            ..self
        }
    }

    /// The range of colours that the keys `black` and `white` give.
    pub fn given_color_range(&self) -> Option<ColorRange> {
        Some(ColorRange::given(self.black, self.white?, &self.units))
    }

    /// The first of the keys `select`, `combine` and `threshold` that the task has.
    pub fn channel_key(&self) -> Option<&'static str> {
        if self.selection.is_some() {
            Some("select")
        } else if self.combination.is_some() {
            Some("combine")
        } else {
            self.threshold.map(|_| "threshold")
        }
    }

    /// The task's `files`, if it has been given any.
    pub fn patterns(&self) -> Option<&[String]> {
        match &self.location {
            Location::Patterns(patterns) => Some(patterns),
            _ => None,
        }
    }

    /// Whether its files are each for many samples.
    pub fn is_shared(&self) -> bool {
        let patterns = self.patterns().unwrap_or_default();
        patterns.iter().any(|pattern| !pattern.contains(ID))
    }

    /// Refuses `files` and `rows` that cannot work.
    pub fn validate_location(&self) -> Result<()> {
        if self.rows && !self.is_shared() {
            let help = "name the table in \"files\", without {id}, as in \"{folder}/poses.txt\"";
            return Err(Error::config("\"rows\" needs a shared file").with_help(help));
        }
        if let Some(columns) = self.table() {
            if columns.values.is_empty() {
                return Err(Error::config("a \"table\" needs a \"column\"")
                    .with_help("give its title, or its index from 0"));
            }
            if columns.has_title() && !columns.has_titles {
                return Err(
                    Error::config("a column has a title, but \"titles\" is false")
                        .with_help("remove \"titles\", or give the columns by index"),
                );
            }
        }
        let Some(patterns) = self.patterns() else {
            return Ok(());
        };
        if patterns.is_empty() {
            return Err(Error::config("\"files\" is an empty list")
                .with_help("give a pattern, such as \"rgb/{id}.png\", or remove the key"));
        }
        if self.is_shared() && patterns.iter().any(|pattern| pattern.contains(ID)) {
            let cause = "\"files\" has patterns with {id} and patterns without it";
            let help = "write {id} in all of them, or in none if the files are shared";
            return Err(Error::config(cause).with_help(help));
        }
        Ok(())
    }

    /// The task's `table`, if it has one in place of files.
    pub fn table(&self) -> Option<&TableColumns> {
        match &self.location {
            Location::Table(columns) => Some(columns),
            _ => None,
        }
    }

    /// Whether its keys and a sample's id give its values, so that nothing is read.
    pub fn is_in_description(&self) -> bool {
        matches!(self.location, Location::Constant(_) | Location::IdFolder)
    }

    /// Whether each sample has a row of a table or of an array.
    pub fn has_rows(&self) -> bool {
        self.rows || self.table().is_some()
    }

    /// What tells its data from other data below the same root.
    pub fn place(&self) -> Vec<String> {
        match self.table() {
            Some(columns) => vec![columns.to_string()],
            None => self.patterns().unwrap_or_default().to_vec(),
        }
    }

    /// The task's `value`, if it has one in place of files.
    pub fn constant(&self) -> Option<&Array> {
        match &self.location {
            Location::Constant(value) => Some(value),
            _ => None,
        }
    }
}

/// The settings that decide which array a file gives. A pack has applied them, and records them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReadOptions {
    pub key: Option<String>,
    pub layout: Layout,
    /// `None` if no file is a picture.
    pub pictures: Option<PictureOptions>,
    /// A hash of the keys by which text has become the array, if the kind reads text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cells: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PictureOptions {
    pub exif: bool,
    pub pixels: Pixels,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub palette: Option<PaletteLabels>,
    /// With `"palette": "colors"`, a hash of the colours that decide the labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub palette_colors: Option<u64>,
}

impl ReadOptions {
    /// The same options, with the key `palette` set to this.
    pub fn with_palette(mut self, palette: Option<PaletteLabels>) -> Self {
        if let Some(pictures) = &mut self.pictures {
            pictures.palette = palette;
        }
        self
    }

    /// The same options, for labels whose files all hold indices. There, `colors` has no effect.
    pub fn for_indices(mut self) -> Self {
        if let Some(pictures) = &mut self.pictures
            && pictures.pixels == Pixels::IndicesOrColors
        {
            pictures.pixels = Pixels::Indices;
        }
        self
    }

    /// The same options, with pictures read as `pixels`.
    pub fn with_pixels(mut self, pixels: Pixels) -> Self {
        if let Some(pictures) = &mut self.pictures {
            pictures.pixels = pixels;
        }
        self
    }
}

/// JSON, with the fields spelt out because packs hold hashes of this text.
impl fmt::Display for ReadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pictures = self.pictures.map(|pictures| {
            let mut fields = json!({"exif": pictures.exif, "pixels": pictures.pixels});
            if let Some(palette) = pictures.palette {
                fields["palette"] = json!(palette);
            }
            if let Some(hash) = pictures.palette_colors {
                fields["colors"] = json!(format!("hash {hash:x}"));
            }
            fields
        });
        let mut fields = json!({"key": self.key, "layout": self.layout, "pictures": pictures});
        if let Some(hash) = self.cells {
            fields["classes"] = json!(format!("hash {hash:x}"));
        }
        fields.fmt(f)
    }
}
