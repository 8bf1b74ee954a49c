//! COCO's format for results: one list with an entry for each detection.

use bytes::Bytes;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::coco::{Annotation, Entry, id_key, in_utf8};
use super::{Object, ObjectList};
use crate::error::{Error, Result};

/// As a COCO file, it is kept as text.
pub(crate) struct ResultsFile {
    text: Bytes,
    /// Where each result starts, by the [`id_key`] of its image.
    starts: IndexMap<String, Vec<usize>>,
}

impl ResultsFile {
    pub fn parse(bytes: &Bytes) -> Result<Self> {
        let text = in_utf8(bytes)?;
        let help = "save a list of results, each with \"image_id\", \"category_id\" and \"score\"";
        let entries: Vec<Entry<'_>> =
            serde_json::from_slice(&text).map_err(|it| Error::corrupt(it).with_help(help))?;
        let mut starts = IndexMap::<&str, Vec<_>>::new();
        for entry in entries {
            starts
                .entry(id_key(entry.image_id))
                .or_default()
                .push(entry.start_in(&text));
        }
        let starts = starts
            .into_iter()
            .map(|(id, all)| (id.to_owned(), all))
            .collect();
        Ok(Self { text, starts })
    }

    pub fn image_ids(&self) -> impl Iterator<Item = &str> {
        self.starts.keys().map(String::as_str)
    }

    /// The sample that the results for an image say they were made for, if they do.
    pub fn sample_of(&self, image_id: &str) -> Option<String> {
        let first = Annotation::at(&self.text, *self.starts.get(image_id)?.first()?).ok()?;
        Some(first.sample_id?.as_str()?.to_owned())
    }

    /// The detections in an image, apart from those whose category `class_of` leaves out.
    pub fn objects_in(
        &self,
        image_id: &str,
        class_of: impl Fn(i64) -> Result<Option<u32>>,
    ) -> Result<Vec<Object>> {
        let starts = self.starts.get(image_id).map_or(&[][..], Vec::as_slice);
        super::check_count(starts.len())?;
        let read = |&start: &usize| Annotation::at(&self.text, start)?.to_object(&class_of);
        starts
            .iter()
            .filter_map(|start| read(start).transpose())
            .collect()
    }
}

/// The entries for the detections in an image. `category_ids` has one for each class.
pub(crate) fn entries(
    list: &ObjectList,
    (image_id, sample_id): (&Value, &str),
    category_ids: &[i64],
) -> Result<Vec<Value>> {
    // A model's f32 would print with 17 digits.
    let short = |number: &f64| json!((number * 1e4).round() / 1e4);
    let mut entries = Vec::new();
    for object in &list.objects {
        let mut entry = json!({
            "image_id": image_id,
            "sample_id": sample_id,
            "category_id": category_ids[object.class()],
            "score": object.score.unwrap_or(1.0),
        });
        if let Some(bbox) = &object.bbox {
            entry["bbox"] = bbox.iter().map(short).collect();
        }
        if let Some(segmentation) = &object.segmentation {
            entry["segmentation"] = segmentation.to_json(list.size)?;
        }
        if !object.keypoints.is_empty() {
            entry["keypoints"] = object.keypoints.as_flattened().iter().map(short).collect();
        }
        entries.push(entry);
    }
    Ok(entries)
}
