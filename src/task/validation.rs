//! Refusing a task whose settings cannot work.

use super::values::ColorRange;
use super::{Classes, Geometry, MAX_CHANNELS, Normalization, Scaling, Space, Task, TaskSpec};
use crate::array::Dtype;
use crate::error::{Error, Result};
use crate::geometry::{Axes, Convention};

const MAX_DOWNSCALE: usize = 256;

impl Task {
    /// Refuses settings that cannot work.
    pub(crate) fn validate(&self) -> Result<()> {
        let TaskSpec {
            frames,
            dtype,
            // `validate_location`
            files: _,
            rows: _,
            first_row: _,
            nearest: _,
            table: _,
            // `validate_cameras`
            cameras: _,
            lens: _,
            // `validate_table_keys`
            column: _,
            id_column: _,
            titles: _,
            from_folder: _,
            // `validate_keys_of_some_kinds`
            valid_from: _,
            to: _,
            origin: _,
            downscale: _,
            mask: _,
            space: _,
            // `validate_channel_keys`
            select: _,
            combine: _,
            threshold: _,
            // `Units::validate`, `validate_plain_labels` and `validate_pose`
            invalid: _,
            scale: _,
            offset: _,
            valid_range: _,
            clip: _,
            normalization: _,
            // `validate_white`
            white: _,
            black: _,
            // A reader checks these, since it takes the other tasks or the data to do so.
            value: _,
            key: _,
            view: _,
            normalize_as: _,
            // Each of their values suits any task.
            exif: _,
            layout: _,
            outliers,
            holes: _,
            deliver: _,
        } = self.spec();
        let name = self.name();
        let channels = self.channels();
        let dtype = dtype.unwrap_or(Dtype::F32);
        if name.is_empty() || name.ends_with(".valid") || name == "__metadata__" {
            return Err(Error::config("a task cannot have this name")
                .with_help("rename it, and find its files with \"files\""));
        }
        if !(1..=MAX_CHANNELS).contains(&channels) {
            let cause = format!("a task has 1 to {MAX_CHANNELS} channels or classes");
            return Err(Error::config(cause).with_help("correct \"channels\" or \"classes\""));
        }
        let is_vector = self.geometry() == Geometry::fixed() && !self.has_labels();
        let is_usual = matches!(dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16);
        let keeps_outliers = outliers.is_none_or(|it| it == super::Outliers::Keep);
        let may_be_bytes = self.geometry().is_color() && keeps_outliers;
        if !(is_usual || dtype == Dtype::F64 && is_vector || dtype == Dtype::U8 && may_be_bytes) {
            let cause = format!("a task cannot be delivered as {dtype}");
            return Err(Error::config(cause).with_help(
                "choose f32, f16 or bf16, f64 for a vector, or u8 for colours that keep their \
                 outliers",
            ));
        }
        if let Some(classes) = self.classes() {
            self.validate_labels(classes)?;
        }
        if self.has_labels() {
            self.validate_plain_labels()?;
        }
        if self.geometry().is_pose() {
            self.validate_pose()?;
        }
        self.validate_cameras()?;
        self.storage().validate_location()?;
        self.validate_pairing_keys()?;
        self.validate_table_keys()?;
        self.validate_text()?;
        self.validate_objects()?;
        self.validate_keys_of_some_kinds()?;
        self.decoder().validate_palette()?;
        if let Some(frames) = frames {
            frames.validate()?;
        }
        self.validate_channel_keys()?;
        self.storage().units.validate(channels)?;
        self.validate_white()?;
        let geometry = self.representation().geometry();
        geometry.validate(channels, self.has_labels())?;
        self.representation().validate()
    }

    fn validate_cameras(&self) -> Result<()> {
        let (spec, geometry) = (self.spec(), self.geometry());
        if let Some(lens) = &spec.lens {
            if !geometry.is_camera() {
                let error = Error::config("only intrinsics have a \"lens\"");
                return Err(error.with_help("give the key to the intrinsics of its view"));
            }
            lens.distortion()?;
        }
        if spec.cameras.is_none() {
            return Ok(());
        }
        if !(geometry.is_camera() || geometry.is_pose()) || !self.storage().is_shared() {
            let cause = "\"cameras\" is for intrinsics and poses, and has no {id}";
            return Err(Error::config(cause).with_help("use \"files\" for other files"));
        }
        let axes = self.representation().stored_axes();
        let settled = [
            (
                "convention",
                self.convention() == Some(Convention::WorldToCamera),
            ),
            ("axes", axes.is_some_and(|axes| axes != Axes::OPENCV)),
            ("rows", self.storage().rows),
            ("key", spec.key.is_some()),
            ("select", spec.select.is_some()),
            ("layout", spec.layout.is_some()),
            ("offset", spec.offset.is_some()),
            ("scale", spec.scale.is_some() && geometry.is_camera()),
        ];
        match settled.into_iter().find(|&(_, is_given)| is_given) {
            Some((key, _)) => {
                let cause = format!("the format of its \"cameras\" leaves no choice of {key:?}");
                Err(Error::config(cause).with_help("remove the key"))
            }
            None => Ok(()),
        }
    }

    fn validate_pairing_keys(&self) -> Result<()> {
        let (spec, storage) = (self.spec(), self.storage());
        if spec.first_row.is_some() && (!storage.rows || spec.nearest.is_some()) {
            let cause = "\"first_row\" needs \"rows\", and no \"nearest\"";
            return Err(Error::config(cause).with_help("remove the key"));
        }
        let has_times = storage.rows
            || !(storage.is_shared() || storage.is_in_description() || storage.table().is_some());
        match spec.nearest {
            Some(distance) if distance.is_nan() || distance < 0.0 => {
                let error = Error::config(format!("\"nearest\" cannot be {distance}"));
                Err(error.with_help("give the largest difference between two times"))
            }
            Some(_) if !has_times => {
                let cause = "\"nearest\" needs files that are named by their times, or \"rows\"";
                Err(Error::config(cause).with_help("remove the key"))
            }
            _ => Ok(()),
        }
    }

    fn validate_table_keys(&self) -> Result<()> {
        let spec = self.spec();
        let has_columns =
            spec.column.is_some() || spec.id_column.is_some() || spec.titles.is_some();
        if has_columns && spec.table.is_none() {
            return Err(Error::config("it has keys for columns, but no \"table\"")
                .with_help("name the file in \"table\", in place of \"files\""));
        }
        if self.is_image() && spec.column.as_ref().is_some_and(|it| it.len() > 1) {
            return Err(Error::config("an image has one \"column\"")
                .with_help("name the column that holds its files or their paths"));
        }
        let reads_names = self.representation().cell_reader().is_some();
        if spec.from_folder == Some(true) && !reads_names {
            return Err(
                Error::config("only a label or a text can be \"from_folder\"")
                    .with_help("remove the key, or use the kind \"label\""),
            );
        }
        Ok(())
    }

    /// Text is delivered as it is stored, so it takes no key that is about numbers.
    fn validate_text(&self) -> Result<()> {
        if !self.geometry().is_text() {
            return Ok(());
        }
        if self.name() == "ids" {
            return Err(
                Error::config("a saved batch has its samples' ids under this name")
                    .with_help("rename the task"),
            );
        }
        let (storage, spec) = (self.storage(), self.spec());
        let is_normalized =
            self.normalization() != Normalization::None || spec.normalize_as.is_some();
        let has_columns = spec.column.as_ref().is_some_and(|it| it.len() > 1);
        if storage.units.is_plain()
            && storage.channel_key().is_none()
            && !(storage.rows || is_normalized || has_columns)
        {
            return Ok(());
        }
        Err(
            Error::config("text has no rows, channels, units or normalization")
                .with_help("give it only \"files\", or a \"table\" with one \"column\""),
        )
    }

    fn validate_objects(&self) -> Result<()> {
        if self.objects().is_none() {
            return Ok(());
        }
        let given = self.spec().to_entry(serde_json::json!({}));
        let mut keys = given.as_object().into_iter().flatten();
        // A reader gives these to all tasks.
        let harmless = ["normalization", "holes", "dtype", "space"];
        let own = ["files", "view", "deliver", "frames"];
        let is_unfit = |(key, value): &(&String, &serde_json::Value)| {
            let is_default = harmless.contains(&key.as_str()) || *key == "mask" && **value == true;
            !is_default && !own.contains(&key.as_str())
        };
        if let Some((key, _)) = keys.find(is_unfit) {
            return Err(
                Error::config(format!("objects have no {key:?}")).with_help("remove the key")
            );
        }
        if self.storage().is_shared() {
            let help = "write {id} in \"files\", or name a JSON file in \"coco\"";
            return Err(Error::config("objects have no shared \"files\"").with_help(help));
        }
        Ok(())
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
        if self.spec().origin.is_some() && !geometry.is_pose() {
            return Err(Error::config("only a pose has an \"origin\"")
                .with_help("give the key to a pose; points and normals follow that"));
        }
        if !(1..=MAX_DOWNSCALE).contains(&self.downscale()) {
            return Err(
                Error::config(format!("\"downscale\" cannot be {}", self.downscale()))
                    .with_help(format!("give a whole factor from 1 to {MAX_DOWNSCALE}")),
            );
        }
        let is_in_pixels = geometry.pixel_channels() != (None, None);
        if self.downscale() > 1 && (!geometry.is_image() || is_in_pixels) {
            return Err(Error::config(
                "only an image that is not measured in pixels has a \"downscale\"",
            )
            .with_help("remove the key, and start the transforms with a `resize`"));
        }
        if geometry.is_list() && self.spec().mask == Some(false) {
            return Err(
                Error::config("only its mask tells the rows of a list from padding")
                    .with_help("remove \"mask\""),
            );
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
        if let Some(selection) = &self.storage().selection {
            selection.validate()?;
        }
        if let Some(combination) = &self.storage().combination {
            combination.validate()?;
            if !self.has_one_number_per_pixel() {
                let channels = self.channels();
                let cause = format!("\"combine\" gives one channel, but the task has {channels}");
                return Err(Error::config(cause)
                    .with_help("remove the key, or use a kind with one channel or with labels"));
            }
        }
        if let Some(threshold) = self.storage().threshold {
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
        let Some(colors) = self.storage().given_color_range() else {
            if self.storage().black.is_some() {
                return Err(Error::config("it has a \"black\", but no \"white\"")
                    .with_help("give both, as values after \"scale\" and \"offset\""));
            }
            return Ok(());
        };
        if !self.geometry().is_color() {
            return Err(Error::config("only a colour image has a \"white\"")
                .with_help("remove the key, or use the kind \"rgb\""));
        }
        let [white, ..] = colors.white();
        let is_below_white = |black: &f32| black.is_finite() && *black < white;
        if !white.is_finite() || !colors.black().iter().all(is_below_white) {
            let help = "give the value of full brightness after \"scale\" and \"offset\", which \
                        must be above \"black\", or else that of a stored 0";
            return Err(Error::config(format!("\"white\" cannot be {white}")).with_help(help));
        }
        Ok(())
    }

    /// Refuses a given mean and std that were meant for colours in other units. `colors` tells the
    /// task's range, if it has one.
    pub(crate) fn check_units_of_normalization(
        &self,
        colors: impl FnOnce() -> Result<Option<ColorRange>>,
    ) -> Result<()> {
        let normalizer = self.normalizer();
        let is_measured = normalizer.scaling_of_steps().is_none()
            && self.statistics().is_none_or(|it| !it.count().is_empty());
        if is_measured || !self.geometry().is_color() {
            return Ok(());
        }
        let Some(Scaling { centre, spread, .. }) = normalizer.scaling()? else {
            return Ok(());
        };
        let changes_nothing = centre.iter().all(|&it| it == 0.0) && spread == [1.0; 3];
        let numbers = centre.iter().chain(&spread);
        let are_fractions = numbers.clone().all(|it| (0.0..=1.0).contains(it)) && !changes_nothing;
        let are_bytes = numbers.clone().all(|it| (10.0..=255.0).contains(it));
        if !are_fractions && !are_bytes {
            return Ok(());
        }
        let Some(colors) = colors()? else {
            return Ok(());
        };
        let white = f64::from(colors.white()[0]);
        let meant_white = match white {
            _ if are_fractions && white > 100.0 => 1.0,
            _ if are_bytes && !(2.0..=1000.0).contains(&white) => 255.0,
            _ => return Ok(()),
        };
        let rescaled = |numbers: &[f64]| -> Vec<f32> {
            let factor = white / meant_white;
            numbers.iter().map(|it| (it * factor) as f32).collect()
        };
        let cause = format!(
            "the numbers to normalize it by are for colours from 0 to {meant_white}, but its white \
             is {white}"
        );
        let help = format!(
            "use \"mean\": {:?} and \"std\": {:?}, or bring the colours into that range with the \
             task's \"scale\"",
            rescaled(&centre),
            rescaled(&spread)
        );
        Err(Error::config(cause).in_task(self.name()).with_help(help))
    }

    /// Refuses statistics that were measured on colours whose white was far from this task's.
    pub(crate) fn check_units_of_statistics(
        &self,
        colors: impl FnOnce() -> Result<Option<ColorRange>>,
    ) -> Result<()> {
        let is_in_use =
            self.geometry().is_color() && self.normalizer().scaling_of_steps().is_none();
        let maxima = self.statistics().filter(|_| is_in_use).map(|it| it.max());
        let Some(brightest) = maxima.and_then(|all| all.iter().copied().reduce(f64::max)) else {
            return Ok(());
        };
        let Some(white) = colors()?.map(|range| f64::from(range.white()[0])) else {
            return Ok(());
        };
        // The usual ranges are a factor of 255 apart.
        let ratio = brightest / white;
        if !(ratio > 100.0 || (0.0..0.01).contains(&ratio)) {
            return Ok(());
        }
        let cause = format!(
            "the given statistics are of colours up to {brightest}, but its white is {white}"
        );
        let help = "bring the photos into the range of the training data with \"scale\", and \
                    remove the task's \"units\" from the statistics; if they are in it already, \
                    give a \"white\" near their brightest colour";
        Err(Error::config(cause).in_task(self.name()).with_help(help))
    }

    fn validate_pose(&self) -> Result<()> {
        if self.normalization() != Normalization::None {
            return Err(Error::config("a pose is never normalized")
                .with_help("remove the task's \"normalization\""));
        }
        self.storage().units.validate_for_pose()
    }

    fn validate_labels(&self, classes: &Classes) -> Result<()> {
        let channels = self.channels();
        let colors = classes.colors().len();
        if classes.len() != channels || colors != channels {
            let count = classes.len();
            let cause = format!("it has {count} classes, {colors} colours and {channels} channels");
            return Err(Error::config(cause).with_help("give one colour per class"));
        }
        Ok(())
    }

    fn validate_plain_labels(&self) -> Result<()> {
        if !self.storage().units.is_plain() {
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
