//! The kinds `objects` and `objects_from_ids`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Build, classes_of};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::geometry::runs::Runs;
use crate::io::annotations::coco::Category;
use crate::io::annotations::{self, MOST_OBJECTS, Object, ObjectList, Segmentation, yolo};
use crate::io::format::Pixels;
use crate::io::keys::Keys;
use crate::task::values::{IGNORED, Values};
use crate::task::{Classes, Fingerprint, Geometry, Representation};
use crate::wording;

const MOST_KEYPOINTS: usize = 1 << 12;

/// Boxes, with instance masks and keypoints on request. They follow the main image of their view.
///
/// A batch has them as `<name>.valid`, `<name>.boxes`, `<name>.classes` and so on, padded to the
/// most that one of its samples has. Each method is the key of that name in a manifest.
///
/// ```
/// use candle_multitask::{MultiTaskReader, Objects, Rgb};
///
/// let things = Objects::coco("things", "objects/*.json").masks();
/// let builder = MultiTaskReader::builder("data/scene").task(Rgb::new("rgb")).task(things);
/// let batch = builder.build()?.batch(0..2, 0)?;
/// let (_, objects) = batch["things.valid"].dims2()?;
/// assert_eq!(batch["things.masks"].dims(), [2, objects, 120, 160]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Objects {
    name: String,
    source: Source,
    given_classes: Option<Classes>,
    keypoints: Option<Keypoints>,
    flip_pairs: Option<Vec<[usize; 2]>>,
    pub(crate) sigmas: Option<Vec<f64>>,
    pub(crate) has_masks: bool,
    pub(crate) has_crowds: bool,
    pub(crate) min_visible: f64,
    pub(crate) max_objects: Option<usize>,

    // These are known once it has its categories.
    classes: Classes,
    categories: Arc<Categories>,
    /// It is `None` for a category that `classes` leaves out.
    class_of_category: HashMap<i64, Option<u32>>,
    keypoint_names: Vec<String>,
    /// Whether no COCO file was there to tell its categories, as beside a model's inputs.
    lacks_file: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Source {
    Coco(String),
    Yolo,
    Ids(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "give true, or the number of keypoints")]
enum Keypoints {
    AsStored(bool),
    Count(usize),
}

/// What a dataset's files say of all its objects. A pack records it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Categories {
    /// In the order of their ids.
    pub all: Vec<Category>,
    /// How many keypoints an annotation has, for categories that do not name them.
    pub keypoints: usize,
    pub is_panoptic: bool,
}

impl Categories {
    fn of_names(names: &[String]) -> Arc<Self> {
        let category = |(name, id): (&String, _)| Category {
            id,
            name: name.clone(),
            keypoints: None,
        };
        let all = names.iter().zip(0..).map(category).collect();
        Arc::new(Self {
            all,
            ..Self::default()
        })
    }
}

impl Objects {
    fn new(name: impl Into<String>, source: Source) -> Self {
        Self {
            name: name.into(),
            source,
            given_classes: None,
            keypoints: None,
            flip_pairs: None,
            sigmas: None,
            has_masks: false,
            has_crowds: false,
            min_visible: 0.0,
            max_objects: None,
            classes: Classes::from(0),
            categories: Arc::default(),
            class_of_category: HashMap::new(),
            keypoint_names: Vec::new(),
            lacks_file: false,
        }
    }

    /// Those in the COCO files that match `pattern`, which may have `*`. For panoptic files, the
    /// task's [`files`](crate::Task::with_files) are their PNGs.
    pub fn coco(name: impl Into<String>, pattern: impl Into<String>) -> Self {
        Self::new(name, Source::Coco(pattern.into()))
    }

    /// Those in a text file for each sample, which the task's [`files`](crate::Task::with_files)
    /// name.
    pub fn yolo(name: impl Into<String>, classes: impl Into<Classes>) -> Self {
        Self::new(name, Source::Yolo).classes(classes)
    }

    /// An object for each id above 0 in the task `ids`, with the commonest of `labels` under it.
    pub fn from_ids(name: impl Into<String>, ids: impl Into<String>, labels: Option<&str>) -> Self {
        let from = [ids.into()].into_iter().chain(labels.map(str::to_owned));
        Self::new(name, Source::Ids(from.collect()))
    }

    /// Keeps only the categories of these names, in this order.
    pub fn classes(self, classes: impl Into<Classes>) -> Self {
        Self {
            given_classes: Some(classes.into()),
            ..self
        }
    }

    /// Delivers a mask for each object, and takes its box from that.
    pub fn masks(self) -> Self {
        Self {
            has_masks: true,
            ..self
        }
    }

    /// Delivers crowds too, and tells which they are.
    pub fn crowds(self) -> Self {
        Self {
            has_crowds: true,
            ..self
        }
    }

    /// Delivers the keypoints of a COCO file.
    pub fn keypoints(self) -> Self {
        Self {
            keypoints: Some(Keypoints::AsStored(true)),
            ..self
        }
    }

    /// The key `keypoints` as a number, which YOLO's files do not tell.
    pub fn keypoint_count(self, count: usize) -> Self {
        Self {
            keypoints: Some(Keypoints::Count(count)),
            ..self
        }
    }

    /// The keypoints that a mirror swaps. Default: those with `left` and `right` in their names.
    pub fn flip_pairs(self, pairs: impl Into<Vec<[usize; 2]>>) -> Self {
        Self {
            flip_pairs: Some(pairs.into()),
            ..self
        }
    }

    /// How far each keypoint may be off in its scores. Default: COCO's, for COCO's 17 keypoints.
    pub fn sigmas(self, sigmas: impl Into<Vec<f64>>) -> Self {
        Self {
            sigmas: Some(sigmas.into()),
            ..self
        }
    }

    /// Drops an object if the steps leave less than this share of its box. Default: 0.
    pub fn min_visible(self, min_visible: f64) -> Self {
        Self {
            min_visible,
            ..self
        }
    }

    /// Gives every batch this many rows, and refuses a sample that has more objects.
    pub fn max_objects(self, max_objects: usize) -> Self {
        Self {
            max_objects: Some(max_objects),
            ..self
        }
    }

    pub(super) const STORED: Build = |name, keys| {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Format {
            Coco,
            Yolo,
        }
        let source = match (keys.optional("coco")?, keys.optional("format")?) {
            (Some(pattern), None | Some(Format::Coco)) => Source::Coco(pattern),
            (None, Some(Format::Yolo)) => Source::Yolo,
            _ => {
                let help =
                    "name COCO's JSON in \"coco\", or set \"format\": \"yolo\" and \"files\"";
                return Err(Error::config("objects need one source").with_help(help));
            }
        };
        Self::new(name, source).with_keys(keys)
    };

    pub(super) const FROM_IDS: Build =
        |name, keys| Self::new(name, Source::Ids(keys.required_list("from")?)).with_keys(keys);

    fn with_keys(self, keys: &mut Keys) -> Result<Arc<dyn Representation>> {
        let keypoints = keys.optional("keypoints")?;
        Ok(Arc::new(Self {
            given_classes: Classes::from_optional_key(keys)?,
            keypoints: keypoints.filter(|it| *it != Keypoints::AsStored(false)),
            flip_pairs: keys.optional("flip_pairs")?,
            sigmas: keys.optional("sigmas")?,
            has_masks: keys.optional("masks")?.unwrap_or(false),
            has_crowds: keys.optional("crowds")?.unwrap_or(false),
            min_visible: keys.optional("min_visible")?.unwrap_or(0.0),
            max_objects: keys.optional("max_objects")?,
            ..self
        }))
    }
}

/// What the files say, together with the keys.
impl Objects {
    /// The same task, with its classes among these categories.
    pub(crate) fn with_categories(&self, categories: Arc<Categories>) -> Result<Self> {
        let names = categories.all.iter().map(|category| category.name.as_str());
        let classes = self
            .given_classes
            .clone()
            .unwrap_or_else(|| names.clone().collect());
        let mut by_name = HashMap::new();
        // Names may repeat, so they tell the class only where they select.
        let selects = !classes.names().iter().eq(names.clone());
        for (name, class) in classes.names().iter().zip(0..).filter(|_| selects) {
            if !names.clone().any(|known| known == name) {
                return Err(wording::unknown(ErrorKind::Config, "category", name, names));
            }
            if by_name.insert(name, class).is_some() {
                let cause = format!("\"classes\" has {name:?} twice");
                return Err(Error::config(cause).with_help("keep one of them"));
            }
        }
        let mut class_of_category = HashMap::new();
        let mut keypoint_names: &[String] = &[];
        for (category, index) in categories.all.iter().zip(0..) {
            let class = if selects {
                by_name.get(&category.name).copied()
            } else {
                Some(index)
            };
            class_of_category.insert(category.id, class);
            let own = category.keypoints.as_deref().unwrap_or_default();
            if class.is_none() || own.is_empty() {
                continue;
            }
            if self.keypoints.is_some() && !keypoint_names.is_empty() && keypoint_names != own {
                let cause = format!(
                    "{:?} has other keypoints than the categories before it",
                    category.name
                );
                let help = "select categories with the same keypoints in \"classes\"";
                return Err(Error::config(cause).with_help(help));
            }
            keypoint_names = own;
        }
        Ok(Self {
            classes,
            class_of_category,
            keypoint_names: keypoint_names.to_vec(),
            categories: categories.clone(),
            lacks_file: false,
            ..self.clone()
        })
    }

    pub(crate) fn coco_pattern(&self) -> Option<&str> {
        match &self.source {
            Source::Coco(pattern) => Some(pattern),
            _ => None,
        }
    }

    pub(crate) fn is_yolo(&self) -> bool {
        self.source == Source::Yolo
    }

    pub(crate) fn categories(&self) -> &Arc<Categories> {
        &self.categories
    }

    /// It is `None` for a category that `classes` leaves out.
    pub(crate) fn class_of(&self, category_id: i64) -> Result<Option<u32>> {
        self.class_of_category
            .get(&category_id)
            .copied()
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::Label,
                    format!("no category has the id {category_id}"),
                )
                .with_help("use an id from the dataset's \"categories\", or for YOLO an index")
            })
    }

    /// That of each class. Of categories with one name it is the last, since Roboflow puts an
    /// unused one first.
    pub(crate) fn category_ids(&self) -> Vec<i64> {
        let mut ids = vec![0; self.classes.len()];
        for category in &self.categories.all {
            if let Some(class) = self.class_of_category[&category.id] {
                ids[class as usize] = category.id;
            }
        }
        ids
    }

    pub(crate) fn keypoint_names(&self) -> &[String] {
        &self.keypoint_names
    }

    /// How many keypoints an object has, whether or not they are delivered.
    pub(crate) fn stored_keypoints(&self) -> usize {
        match (self.keypoints, self.keypoint_names.len()) {
            (Some(Keypoints::Count(count)), _) => count,
            (_, 0) => self.categories.keypoints,
            (_, named) => named,
        }
    }

    pub(crate) fn delivered_keypoints(&self) -> Option<usize> {
        self.keypoints.map(|_| self.stored_keypoints())
    }

    /// The keypoints that a mirror swaps. It is an error if those are not known.
    pub(crate) fn mirrored_pairs(&self) -> Result<Vec<[usize; 2]>> {
        let by_names = || {
            let names = Vec::from_iter(self.keypoint_names.iter().map(|it| it.to_lowercase()));
            let with = |side| {
                names
                    .iter()
                    .enumerate()
                    .filter(move |(_, it)| it.contains(side))
            };
            let pair = |(left, name): (usize, &String)| {
                let right = name.replace("left", "right");
                Some([left, names.iter().position(|it| *it == right)?])
            };
            let pairs: Vec<_> = with("left").map(pair).collect::<Option<_>>()?;
            (!pairs.is_empty() && pairs.len() == with("right").count()).then_some(pairs)
        };
        let fits = |pairs: &Vec<[usize; 2]>| {
            pairs
                .iter()
                .flatten()
                .all(|&it| it < self.stored_keypoints())
        };
        self.flip_pairs
            .clone()
            .filter(fits)
            .or_else(by_names)
            .ok_or_else(|| {
                Error::config("a mirror swaps left and right keypoints, but no names tell which")
                    .with_help(
                        "list their indices in \"flip_pairs\", as in [[1, 2]], or [] for none",
                    )
            })
    }

    /// Text for the keys that decide the stored array.
    pub(crate) fn reading(&self) -> String {
        let keypoints = self.is_yolo().then(|| self.stored_keypoints());
        let classes = self.given_classes.as_ref().map(Classes::names);
        json!([self.coco_pattern(), classes, keypoints]).to_string()
    }

    /// Text for the keys that decide which tensors there are.
    pub(crate) fn delivery(&self) -> String {
        let keys = json!({
            "masks": self.has_masks,
            "crowds": self.has_crowds,
            "keypoints": self.delivered_keypoints(),
            "max_objects": self.max_objects,
        });
        keys.to_string()
    }

    pub(crate) fn read_yolo(&self, bytes: &[u8]) -> Result<Array> {
        yolo::parse(bytes, self.classes.len(), self.stored_keypoints())?.to_array()
    }

    /// A list in the pixels of its image, which has `size`, with all that is to be delivered.
    pub(crate) fn fit(&self, values: &Values, size: Size) -> Result<Values> {
        let mut list = values.to_object_list()?;
        if list.is_in_shares {
            yolo::into_pixels(&mut list, size);
        } else if !list.size.is_empty() && list.size != size {
            let cause = format!("its objects are for an image of {}, not {size}", list.size);
            let help = match list.size == [size.width, size.height].into() {
                true => {
                    "if they were drawn on the photo before it was turned as its EXIF data \
                         says, set \"exif\": false on that; otherwise correct the size"
                }
                false => "use the photos that were annotated, or correct the size",
            };
            return Err(Error::shape(cause).with_help(help));
        }
        list.size = size;
        for (object, number) in list.objects.iter_mut().zip(1..) {
            let completed = self.complete(object, size);
            completed.map_err(|error| error.within(format!("object {number}")))?;
        }
        Ok(list.to_array()?.into())
    }

    fn complete(&self, object: &mut Object, size: Size) -> Result<()> {
        self.check_class(object)?;
        match &object.segmentation {
            Some(segmentation) => segmentation.check_fits(size)?,
            None if self.has_masks && (self.has_crowds || !object.is_crowd) => {
                let help = "give it a polygon or runs, or remove \"masks\"";
                return Err(Error::corrupt("it has no segmentation").with_help(help));
            }
            None => {}
        }
        annotations::coco::complete_box(object)?;
        match (self.delivered_keypoints(), object.keypoints.len()) {
            (Some(count), 0) => object.keypoints = vec![[0.0; 3]; count],
            (Some(count), own) if own != count => {
                let cause = format!("it has {}, not {count}", wording::counted(own, "keypoint"));
                return Err(Error::corrupt(cause).with_help("give 0, 0, 0 for each that it lacks"));
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn check_class(&self, object: &Object) -> Result<()> {
        if self.lacks_file && self.given_classes.is_none() {
            let help = "list them in \"classes\", or let \"coco\" match a file below this root";
            return Err(Error::config("no COCO file tells its classes").with_help(help));
        }
        if object.class() < self.classes.len() {
            return Ok(());
        }
        let cause = format!(
            "{} is no index of the {} classes",
            object.class,
            self.classes.len()
        );
        Err(Error::new(ErrorKind::Label, cause).with_help("count the task's classes from 0"))
    }
}

/// The rows of each id in an image of `width`, in rising order of the ids.
pub(crate) fn segments(ids: &[u32], width: usize) -> Result<BTreeMap<u32, Runs>> {
    let mut segments = BTreeMap::<u32, Runs>::new();
    for (y, row) in ids.chunks(width).enumerate() {
        let mut x = 0;
        for same in row.chunk_by(PartialEq::eq) {
            if !matches!(same[0], 0 | IGNORED) {
                segments
                    .entry(same[0])
                    .or_default()
                    .push(y, x..x + same.len());
            }
            x += same.len();
        }
        annotations::check_count(segments.len())?;
    }
    Ok(segments)
}

/// The lowest of those that most pixels have, or 0 if all are ignored.
fn commonest_label(rows: &Runs, labels: &[u32], width: usize) -> u32 {
    let mut counts = BTreeMap::<u32, usize>::new();
    for run in rows.iter() {
        let under = &labels[run.line as usize * width..][run.range()];
        for same in under.chunk_by(PartialEq::eq).filter(|it| it[0] != IGNORED) {
            *counts.entry(same[0]).or_default() += same.len();
        }
    }
    counts
        .into_iter()
        .rev()
        .max_by_key(|&(_, count)| count)
        .map_or(0, |(label, _)| label)
}

impl Representation for Objects {
    fn name(&self) -> &str {
        &self.name
    }

    fn channels(&self) -> usize {
        self.classes.len()
    }

    fn classes(&self) -> Option<&Classes> {
        Some(&self.classes)
    }

    fn dependencies(&self) -> &[String] {
        match &self.source {
            Source::Ids(from) => from,
            _ => &[],
        }
    }

    fn geometry(&self) -> Geometry {
        Geometry::objects()
    }

    fn pixels(&self) -> Pixels {
        Pixels::Colors
    }

    fn as_objects(&self) -> Option<&Objects> {
        Some(self)
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        let given = self.given_classes.as_ref().map(Classes::names);
        let unnamed = ["object".to_owned()];
        let names = match (&self.source, inputs) {
            (Source::Coco(_), _) if !self.classes.is_empty() => return Ok(None),
            (Source::Coco(_), _) => given.unwrap_or(&unnamed),
            (Source::Yolo, _) => given.ok_or_else(|| {
                Error::config("YOLO's files do not tell the \"classes\"")
                    .with_help("give their count, or the \"names\" of its YAML file")
            })?,
            (_, [ids]) if ids.has_ids() => given.unwrap_or(&unnamed),
            (_, [ids, labels]) if ids.has_ids() => classes_of(*labels)?.names(),
            _ => {
                let help =
                    "name a task of the kind \"ids\" in \"from\", and perhaps labels after it";
                return Err(Error::config("it has no ids to be derived from").with_help(help));
            }
        };
        let bound = self.with_categories(Categories::of_names(names))?;
        Ok(Some(Arc::new(Self {
            lacks_file: self.coco_pattern().is_some(),
            ..bound
        })))
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let size = inputs[0].image_size()?;
        if let Some(labels) = inputs
            .get(1)
            .filter(|it| it.image_size().ok() != Some(size))
        {
            let cause = format!(
                "its ids are {size}, but its labels {}",
                labels.image_size()?
            );
            return Err(Error::shape(cause).with_help("store both at one size"));
        }
        let labels = inputs.get(1).map(Values::to_labels).transpose()?;
        let mut list = ObjectList {
            size,
            ..ObjectList::default()
        };
        for rows in segments(&inputs[0].to_labels()?, size.width)?.into_values() {
            let label = labels
                .as_ref()
                .map_or(0, |it| commonest_label(&rows, it, size.width));
            if let Some(class) = self.class_of(label.into())? {
                let segmentation = Some(Segmentation::of_rows(&rows, size));
                let mut object = Object {
                    class,
                    segmentation,
                    ..Object::default()
                };
                object.set_corners(rows.corners().unwrap_or_default());
                list.objects.push(object);
            }
        }
        Ok(list.to_array()?.into())
    }

    fn validate(&self) -> Result<()> {
        if self.lacks_file {
            return Ok(());
        }
        let count = self.stored_keypoints();
        let mut paired = self.flip_pairs.iter().flatten().flatten();
        let mut is_paired = vec![false; count.min(MOST_KEYPOINTS)];
        let is_new = |&index: &usize| {
            is_paired
                .get_mut(index)
                .is_some_and(|it| !std::mem::replace(it, true))
        };
        let (cause, help) = if self.keypoints.is_some() && !(1..=MOST_KEYPOINTS).contains(&count) {
            (
                format!("its objects have {count} keypoints"),
                "remove \"keypoints\", or give their number",
            )
        } else if !paired.all(is_new) {
            let cause = format!("\"flip_pairs\" are no pairs among its {count} keypoints");
            (cause, "count from 0, and name no keypoint twice")
        } else if self
            .sigmas
            .as_ref()
            .is_some_and(|it| it.len() != count || !it.iter().all(|&it| it > 0.0))
        {
            (
                format!("\"sigmas\" do not fit its {count} keypoints"),
                "give each a number above 0",
            )
        } else if !(0.0..=1.0).contains(&self.min_visible) {
            (
                format!("\"min_visible\" cannot be {}", self.min_visible),
                "give a share from 0 to 1",
            )
        } else if self
            .max_objects
            .is_some_and(|it| !(1..=MOST_OBJECTS).contains(&it))
        {
            (
                format!("\"max_objects\" is not from 1 to {MOST_OBJECTS}"),
                "correct or remove it",
            )
        } else {
            return Ok(());
        };
        Err(Error::config(cause).with_help(help))
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Objects")
            .with("reading", self.reading())
            .with("classes", self.classes.names())
            .with("ids", self.category_ids())
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        let is_derived = !self.dependencies().is_empty();
        Some(json!({
            "kind": if is_derived { "objects_from_ids" } else { "objects" },
            "from": is_derived.then(|| self.dependencies()),
            "coco": self.coco_pattern(),
            "format": self.is_yolo().then_some("yolo"),
            "classes": self.given_classes.as_ref().map(Classes::to_json),
            "masks": self.has_masks.then_some(true),
            "crowds": self.has_crowds.then_some(true),
            "keypoints": self.keypoints,
            "flip_pairs": self.flip_pairs,
            "sigmas": self.sigmas,
            "min_visible": (self.min_visible != 0.0).then_some(self.min_visible),
            "max_objects": self.max_objects,
        }))
    }
}
