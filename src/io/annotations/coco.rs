//! COCO's files of instances, keypoints and panoptic segments.
//!
//! Opening one keeps its text, and notes only where each annotation starts and which image it is
//! for. An annotation is parsed when its sample is read.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use bytes::Bytes;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{Object, Segmentation};
use crate::error::{Error, Result};
use crate::geometry::{Size, polygon};
use crate::io::text;

pub(crate) struct CocoFile {
    text: Bytes,
    pub images: Vec<Image>,
    pub categories: Vec<Category>,
    /// The index of each annotation's image and its place in the text, in the order of those two.
    annotations: Vec<(usize, usize)>,
    /// The `image_id` of each annotation for no image.
    pub strays: Vec<String>,
}

pub(crate) struct Image {
    /// As JSON, since it may be a number or a string.
    pub id: String,
    pub file_name: String,
    /// It is empty if the file does not tell.
    pub size: Size,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Category {
    #[serde(deserialize_with = "whole_number")]
    pub id: i64,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keypoints: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a COCO file, with \"images\", \"annotations\" and \"categories\"")]
struct Document<'a> {
    #[serde(borrow)]
    images: Vec<StoredImage<'a>>,
    /// The file of a test set has none.
    #[serde(borrow, default)]
    annotations: Vec<Entry<'a>>,
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct StoredImage<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    file_name: Option<String>,
    /// LVIS has this in place of a name.
    coco_url: Option<Cow<'a, str>>,
    #[serde(default, deserialize_with = "whole_number")]
    height: i64,
    #[serde(default, deserialize_with = "whole_number")]
    width: i64,
}

/// Exports also write 3 as `3.0` or `"3"`.
fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    let json = serde_json::Value::deserialize(deserializer)?.to_string();
    let unfit = |_| de::Error::custom(format!("{json} is no whole number"));
    id_key(&json).parse().map_err(unfit)
}

/// What two ids are compared by, given their JSON.
pub(crate) fn id_key(json: &str) -> &str {
    match json.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
        Some(string) => string,
        None => json.strip_suffix(".0").unwrap_or(json),
    }
}

/// An annotation or a result that has only been skipped over.
pub(super) struct Entry<'a> {
    pub image_id: &'a str,
    first_key: &'a str,
}

impl Entry<'_> {
    /// The place of its opening brace in the `text` that it was read from.
    pub fn start_in(&self, text: &[u8]) -> usize {
        let key = self.first_key.as_ptr().addr() - text.as_ptr().addr();
        text[..key].trim_ascii_end().len() - 1
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Entry<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EntryVisitor)
    }
}

struct EntryVisitor;

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = Entry<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with an \"image_id\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut first_key, mut image_id) = (None, None);
        while let Some(key) = map.next_key::<&RawValue>()? {
            first_key.get_or_insert(key.get());
            if key.get() == "\"image_id\"" {
                image_id = Some(map.next_value::<&RawValue>()?.get());
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        let entry = first_key.zip(image_id);
        let (first_key, image_id) = entry.ok_or_else(|| de::Error::missing_field("image_id"))?;
        Ok(Entry {
            image_id,
            first_key,
        })
    }
}

/// A file's text in UTF-8, without a copy if it is that already.
pub(super) fn in_utf8(bytes: &Bytes) -> Result<Bytes> {
    Ok(match text::decode(bytes)? {
        Cow::Borrowed(text) => bytes.slice_ref(text.as_bytes()),
        Cow::Owned(text) => text.into(),
    })
}

impl CocoFile {
    pub fn parse(bytes: &Bytes) -> Result<Self> {
        let text = in_utf8(bytes)?;
        let help = "give a whole file of instances, keypoints or segments in COCO's format";
        let document: Document<'_> =
            serde_json::from_slice(&text).map_err(|it| Error::corrupt(it).with_help(help))?;
        let mut index_of_id = HashMap::with_capacity(document.images.len());
        let mut images = Vec::with_capacity(document.images.len());
        for image in document.images {
            let id = image.id.get();
            if index_of_id.insert(id_key(id), images.len()).is_some() {
                let error = Error::corrupt(format!("two images have the id {id}"));
                return Err(error.with_help("give each its own, and its annotations that one"));
            }
            let Some(file_name) = image.file_name.or(image.coco_url.map(Cow::into_owned)) else {
                let cause = format!("the image {id} has no \"file_name\"");
                return Err(Error::corrupt(cause).with_help(help));
            };
            let sides = [image.height, image.width].map(|it| it.clamp(0, u32::MAX.into()) as usize);
            images.push(Image {
                id: id.to_owned(),
                file_name,
                size: sides.into(),
            });
        }
        let mut annotations = Vec::with_capacity(document.annotations.len());
        let mut strays = Vec::new();
        for entry in document.annotations {
            match index_of_id.get(id_key(entry.image_id)) {
                Some(&image) => annotations.push((image, entry.start_in(&text))),
                None => strays.push(entry.image_id.to_owned()),
            }
        }
        annotations.sort_unstable();
        let categories = document.categories;
        Ok(Self {
            text,
            images,
            categories,
            annotations,
            strays,
        })
    }

    /// The annotations of the image with this index, in their stored order.
    pub fn annotations_of(&self, image: usize) -> Result<Vec<Annotation<'_>>> {
        let first_of = |image| self.annotations.partition_point(|&(own, _)| own < image);
        let own = &self.annotations[first_of(image)..first_of(image + 1)];
        super::check_count(own.len())?;
        own.iter()
            .map(|&(_, start)| Annotation::at(&self.text, start))
            .collect()
    }

    /// Some sound annotations from all over the file, which tell what it holds.
    pub fn examples(&self) -> impl Iterator<Item = Annotation<'_>> {
        const EXAMPLES: usize = 256;
        let spread = self
            .annotations
            .iter()
            .step_by(self.annotations.len() / EXAMPLES + 1);
        spread.filter_map(|&(_, start)| Annotation::at(&self.text, start).ok())
    }

    pub fn is_panoptic(&self) -> bool {
        self.examples()
            .next()
            .is_some_and(|it| it.segments_info.is_some())
    }
}

/// An annotation, a panoptic segment or a result.
#[derive(Deserialize)]
pub(crate) struct Annotation<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    category_id: Option<&'a RawValue>,
    iscrowd: Option<&'a RawValue>,
    bbox: Option<Vec<f64>>,
    area: Option<f64>,
    score: Option<f64>,
    /// Our writer adds it to a result.
    pub(super) sample_id: Option<serde_json::Value>,
    pub keypoints: Option<Vec<f64>>,
    segmentation: Option<&'a RawValue>,
    pub segments_info: Option<Vec<Annotation<'a>>>,
}

impl<'a> Annotation<'a> {
    pub(super) fn at(text: &'a [u8], start: usize) -> Result<Self> {
        let mut parser = serde_json::Deserializer::from_slice(&text[start..]);
        Self::deserialize(&mut parser).map_err(|error| {
            let cause = error.to_string();
            // Its line and column are counted from the annotation.
            let cause = cause
                .rsplit_once(" at line ")
                .map_or(&*cause, |(cause, _)| cause);
            malformed(cause).within(format!("the annotation at byte {start}"))
        })
    }

    pub fn id(&self) -> Option<&'a str> {
        self.id.map(|id| id_key(id.get()))
    }

    /// Its object, unless `class_of` leaves its category out.
    pub fn to_object(
        &self,
        class_of: impl Fn(i64) -> Result<Option<u32>>,
    ) -> Result<Option<Object>> {
        let object = self
            .category()
            .and_then(class_of)
            .and_then(|class| class.map(|class| self.object_of(class)).transpose());
        object.map_err(|error| match self.id() {
            Some(id) => error.within(format!("annotation {id}")),
            None => error,
        })
    }

    fn category(&self) -> Result<i64> {
        let id = self
            .category_id
            .and_then(|id| id_key(id.get()).parse().ok());
        id.ok_or_else(|| malformed("it has no whole number as its \"category_id\""))
    }

    fn object_of(&self, class: u32) -> Result<Object> {
        let (keypoints, []) = self.keypoints.as_deref().unwrap_or_default().as_chunks() else {
            return Err(malformed("its \"keypoints\" are not three numbers each"));
        };
        let segmentation = self
            .segmentation
            .map(|json| Segmentation::from_json(json.get()));
        let object = Object {
            class,
            bbox: match self.bbox.as_deref() {
                None | Some([]) => None,
                Some(&[x, y, width, height]) if width.min(height) >= 0.0 => {
                    Some([x, y, width, height])
                }
                _ => return Err(malformed("its \"bbox\" is not x, y, a width and a height")),
            },
            area: self.area,
            score: self.score,
            is_crowd: match self.iscrowd.map(|flag| id_key(flag.get())) {
                None | Some("0" | "false") => false,
                Some("1" | "true") => true,
                Some(_) => return Err(malformed("its \"iscrowd\" is neither 0 nor 1")),
            },
            keypoints: keypoints.to_vec(),
            segmentation: segmentation.transpose()?.flatten(),
        };
        object.check_coordinates()?;
        Ok(object)
    }
}

/// Gives an object without a box that of its segmentation.
pub(crate) fn complete_box(object: &mut Object) -> Result<()> {
    let corners = match &object.segmentation {
        _ if object.bbox.is_some() => return Ok(()),
        None => {
            return Err(malformed(
                "an annotation has no \"bbox\" and no \"segmentation\"",
            ));
        }
        Some(Segmentation::Polygons(all)) => polygon::corners_around(all.iter().flatten().copied()),
        Some(runs @ Segmentation::Runs { size, .. }) => runs.rows(*size)?.corners(),
    };
    object.set_corners(corners.unwrap_or_default());
    Ok(())
}

fn malformed(cause: &str) -> Error {
    Error::corrupt(cause).with_help("correct or remove it")
}
