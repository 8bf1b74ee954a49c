//! The tensors of a task of objects, each padded to the most objects that a frame has.

use std::iter::repeat_n;

use super::buffers::Buffer;
use super::{MASK_SUFFIX, OutputKind, SlotId};
use crate::array::{Array, Dtype, Overflow};
use crate::error::Result;
use crate::geometry::Size;
use crate::task::kinds::Objects;
use crate::task::values::IGNORED;
use crate::transform::{BufferFormat, IGNORED_SIGNED, MovedObject, MovedObjects, OutputShape};

/// What the keys of its tensors have after the task's name.
pub(super) const BOXES: &str = ".boxes";
const CLASSES: &str = ".classes";
pub(super) const MASKS: &str = ".masks";
const KEYPOINTS: &str = ".keypoints";
const CROWD: &str = ".crowd";

/// The task that a key would be a tensor of, if that has objects.
pub(crate) fn task_of_key(key: &str) -> Option<&str> {
    let suffixes = [MASK_SUFFIX, BOXES, CLASSES, MASKS, KEYPOINTS, CROWD];
    suffixes
        .into_iter()
        .find_map(|suffix| key.strip_suffix(suffix))
}

/// The objects of each frame of each sample. A fill has none.
pub(super) struct PaddedObjects<'a> {
    kind: &'a Objects,
    rows: Vec<Option<&'a MovedObject>>,
    /// The samples, any frames, and the objects.
    pub axes: Vec<usize>,
}

impl<'a> PaddedObjects<'a> {
    pub fn new(kind: &'a Objects, frames: &[Option<&'a MovedObjects>], leading: &[usize]) -> Self {
        let lists = frames
            .iter()
            .map(|frame| frame.map_or(&[][..], |it| &it.objects));
        let count = kind
            .max_objects
            .unwrap_or(lists.clone().map(<[_]>::len).fold(1, usize::max));
        let rows = lists
            .flat_map(|list| (0..count).map(|row| list.get(row)))
            .collect();
        Self {
            kind,
            rows,
            axes: [leading, &[count]].concat(),
        }
    }

    /// All but the masks, each by the suffix of its key.
    pub fn arrays(&self, output: &OutputKind) -> Result<Vec<(&'static str, Array)>> {
        let rows = || self.rows.iter().copied();
        let is_for_numpy = matches!(output, OutputKind::Arrays(_));
        let flags = |flag: fn(&MovedObject) -> bool| {
            let flags = Vec::from_iter(rows().map(|row| u8::from(row.is_some_and(flag))));
            let dtype = if is_for_numpy { Dtype::Bool } else { Dtype::U8 };
            Array::new(flags, &*self.axes)?.cast(dtype, Overflow::Wrap)
        };
        let floats = |shape: &[usize], of: fn(&MovedObject) -> &[f64]| {
            let mut numbers = Vec::new();
            for row in rows() {
                match row {
                    Some(object) => numbers.extend(of(object).iter().map(|&it| it as f32)),
                    None => numbers.extend(repeat_n(0.0, shape.iter().product())),
                }
            }
            Array::new(numbers, [&self.axes, shape].concat())
        };
        let classes = if is_for_numpy {
            let classes = rows().map(|row| row.map_or(IGNORED_SIGNED, |it| it.class.into()));
            Array::new(classes.collect(), &*self.axes)
        } else {
            Array::new(
                rows()
                    .map(|row| row.map_or(IGNORED, |it| it.class))
                    .collect(),
                &*self.axes,
            )
        };
        let mut arrays = vec![
            (MASK_SUFFIX, flags(|_| true)?),
            (BOXES, floats(&[4], |it| &it.corners)?),
            (CLASSES, classes?),
        ];
        if let Some(count) = self.kind.delivered_keypoints() {
            arrays.push((
                KEYPOINTS,
                floats(&[count, 3], |it| it.keypoints.as_flattened())?,
            ));
        }
        if self.kind.has_crowds {
            arrays.push((CROWD, flags(|it| it.is_crowd)?));
        }
        Ok(arrays)
    }

    /// A slot for each row, in which the mask is written from its runs.
    pub fn masks(&self, size: Size, output: &OutputKind) -> Result<Buffer> {
        let shape = OutputShape::of_array(&[size.height, size.width]);
        let format = BufferFormat::finished(shape, Dtype::U8);
        let buffer = Buffer::new(format, self.rows.len(), false, output, None)?;
        for (slot, row) in SlotId::all(self.rows.len()).zip(&self.rows) {
            let runs = row.iter().flat_map(|object| object.mask.iter());
            buffer.write_ones(
                slot,
                runs.map(|run| {
                    let row = run.line as usize * size.width;
                    row + run.start as usize..row + run.end as usize
                }),
            );
        }
        Ok(buffer)
    }
}

/// The arrays of one key of some samples, padded to one number of objects along `axis`.
pub(super) fn padded(key: &str, arrays: &[&Array], axis: usize) -> Result<Vec<Array>> {
    let lengths = arrays
        .iter()
        .filter_map(|array| array.shape().get(axis).copied());
    let count = lengths.fold(1, usize::max);
    let pad = |&array: &&Array| {
        let Some(&own) = array.shape().get(axis).filter(|&&own| own < count) else {
            return Ok(array.clone());
        };
        let filler = match array.dtype() {
            Dtype::U32 if key.ends_with(CLASSES) => IGNORED.into(),
            Dtype::I64 | Dtype::I32 if key.ends_with(CLASSES) => IGNORED_SIGNED,
            _ => 0,
        };
        let filler = Array::new(vec![filler], [1])?.cast(array.dtype(), Overflow::Wrap)?;
        let mut shape = array.shape().to_vec();
        shape[axis] = count;
        let per_object: usize = shape[axis + 1..].iter().product();
        let padding = filler.bytes().repeat((count - own) * per_object);
        let len = own * per_object * array.dtype().size();
        let mut bytes = Vec::new();
        for frame in 0..shape[..axis].iter().product() {
            bytes.extend_from_slice(&array.bytes()[frame * len..][..len]);
            bytes.extend_from_slice(&padding);
        }
        Array::from_bytes(array.dtype(), shape, bytes.into())
    };
    arrays.iter().map(pad).collect()
}
