//! Refusing a task whose settings cannot work.

use super::Task;
use crate::array::Dtype;
use crate::error::{Error, Result};
use crate::task::{Classes, MAX_CHANNELS, Normalization, Space, pose_units};

impl Task {
    /// Refuses settings that cannot work.
    pub(crate) fn validate(&self) -> Result<()> {
        let name = self.name();
        let channels = self.channels();
        let dtype = self.output.dtype;
        if name.is_empty() || name.ends_with(".valid") || name == "__metadata__" {
            return Err(Error::config("a task cannot have this name")
                .with_help("rename it, and find its files with \"files\""));
        }
        if !(1..=MAX_CHANNELS).contains(&channels) {
            let cause = format!("a task has 1 to {MAX_CHANNELS} channels or classes");
            return Err(Error::config(cause).with_help("correct \"channels\" or \"classes\""));
        }
        if !matches!(dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
            let cause = format!("a task cannot be delivered as {dtype}");
            return Err(Error::config(cause).with_help("choose f32, f16 or bf16"));
        }
        if let Some(classes) = self.classes() {
            self.validate_labels(classes)?;
        }
        if self.geometry().is_pose() {
            self.validate_pose()?;
        }
        self.storage.validate_location()?;
        self.validate_keys_of_some_kinds()?;
        self.decoder().validate_palette()?;
        if let Some(frames) = self.frames() {
            frames.validate()?;
        }
        self.validate_channel_keys()?;
        self.storage.units.validate(channels)?;
        self.validate_white()?;
        let geometry = self.representation.geometry();
        geometry.validate(channels, self.is_classification())?;
        self.representation.validate()
    }

    /// Refuses settings that mean nothing for this task's kind.
    fn validate_keys_of_some_kinds(&self) -> Result<()> {
        let geometry = self.geometry();
        let channels = self.channels();
        if self.space() != Space::Linear && !geometry.is_distance() {
            return Err(Error::config("only a depth has a \"space\"")
                .with_help("remove the key, or use the kind \"depth\""));
        }
        if self.target_view().is_some() && !geometry.is_flow() {
            return Err(Error::config("only flow points \"to\" a view")
                .with_help("remove the key; a task's own camera is its \"view\""));
        }
        if self.valid_from().is_some() && !geometry.is_image() {
            return Err(Error::config("only an image has a \"valid_from\"")
                .with_help("remove the key; \"invalid\" marks a camera or pose without data"));
        }
        if geometry.is_image() && self.stored_axes().is_some() && channels != 3 {
            let cause = format!("it has axes, but {channels} channels");
            return Err(Error::config(cause).with_help("correct Representation::stored_axes"));
        }
        Ok(())
    }

    fn validate_channel_keys(&self) -> Result<()> {
        if let Some(selection) = &self.storage.selection {
            selection.validate()?;
        }
        if let Some(combination) = &self.storage.combination {
            combination.validate()?;
            if !self.has_one_number_per_pixel() {
                let channels = self.channels();
                let cause = format!("\"combine\" gives one channel, but the task has {channels}");
                return Err(Error::config(cause)
                    .with_help("remove the key, or use a kind with one channel or with labels"));
            }
        }
        if let Some(threshold) = self.storage.threshold {
            threshold.validate()?;
            if !self.is_classification() || self.channels() != 2 {
                return Err(
                    Error::config("only labels of two classes have a \"threshold\"")
                        .with_help("remove the key, or use \"classification\" with \"classes\": 2"),
                );
            }
        }
        Ok(())
    }

    fn validate_white(&self) -> Result<()> {
        let Some(colors) = self.storage.given_color_range() else {
            return Ok(());
        };
        if !self.geometry().is_color() {
            return Err(Error::config("only a colour image has a \"white\"")
                .with_help("remove the key, or use the kind \"rgb\""));
        }
        let [white, ..] = colors.white();
        if !white.is_finite() || colors.black().iter().any(|&black| black >= white) {
            let help = "give the value of full brightness after \"scale\" and \"offset\", which \
                        must be above that of a stored 0";
            return Err(Error::config(format!("\"white\" cannot be {white}")).with_help(help));
        }
        Ok(())
    }

    fn validate_pose(&self) -> Result<()> {
        if self.normalization() != Normalization::None {
            return Err(Error::config("a pose is never normalized")
                .with_help("remove the task's \"normalization\""));
        }
        pose_units::validate(&self.storage.units)
    }

    fn validate_labels(&self, classes: &Classes) -> Result<()> {
        let channels = self.channels();
        let colors = classes.colors().len();
        if classes.len() != channels || colors != channels {
            let count = classes.len();
            let cause = format!("it has {count} classes, {colors} colours and {channels} channels");
            return Err(Error::config(cause).with_help("give one colour per class"));
        }
        if !self.storage.units.is_plain() {
            return Err(
                Error::config("labels have no scale, range or invalid value")
                    .with_help("use \"ignore\", \"offset\" or \"map\""),
            );
        }
        if self.normalization() != Normalization::None {
            return Err(Error::config("labels are never normalized")
                .with_help("remove the task's \"normalization\""));
        }
        Ok(())
    }
}
