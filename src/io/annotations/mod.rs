//! The objects of one image, and the array that stands for them in a pack and in `Values`.
//! The other files here read and write the formats that objects are published in.

pub(crate) mod coco;
pub(crate) mod results;
mod segmentation;
pub(crate) mod yolo;

pub(crate) use segmentation::Segmentation;

use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;

/// The most objects that one image may have.
pub(crate) const MOST_OBJECTS: usize = 1 << 16;
/// No coordinate is farther from an image's corner.
const FARTHEST: f64 = (1 << 24) as f64;
/// The first number of an array of objects. Another layout would have another.
const LAYOUT: f64 = -1.0;

/// One object of an image, as [`Values::to_objects`](crate::Values::to_objects) gives it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    pub(crate) class: u32,
    /// x, y, width and height, as COCO has them. Corners would not give back the same bits.
    pub(crate) bbox: Option<[f64; 4]>,
    pub(crate) area: Option<f64>,
    pub(crate) score: Option<f64>,
    pub(crate) is_crowd: bool,
    pub(crate) keypoints: Vec<[f64; 3]>,
    pub(crate) segmentation: Option<Segmentation>,
}

impl Object {
    /// Its index among the task's classes.
    pub fn class(&self) -> usize {
        self.class as usize
    }

    /// x0, y0, x1 and y1 of its box, where pixel i spans i to i + 1. Only a prediction may lack it.
    pub fn corners(&self) -> Option<[f64; 4]> {
        self.bbox
            .map(|[x, y, width, height]| [x, y, x + width, y + height])
    }

    /// How sure a model is of it.
    pub fn score(&self) -> Option<f64> {
        self.score
    }

    /// Whether it stands for many objects that are not told apart.
    pub fn is_crowd(&self) -> bool {
        self.is_crowd
    }

    /// x, y and the visibility of each keypoint, with pixel centres at whole numbers.
    pub fn keypoints(&self) -> &[[f64; 3]] {
        &self.keypoints
    }

    /// Its mask as `(H, W)` u8 in its image of `[height, width]`, if it has one.
    pub fn mask(&self, size: [usize; 2]) -> Result<Option<Array>> {
        let Some(segmentation) = &self.segmentation else {
            return Ok(None);
        };
        let rows = segmentation.rows(size.into())?;
        let mut pixels = crate::runtime::memory::zeroed::<u8>(size[0].saturating_mul(size[1]))?;
        rows.paint(&mut pixels, size[1], 1);
        Array::new(pixels, size).map(Some)
    }

    pub(crate) fn set_corners(&mut self, [left, top, right, bottom]: [f64; 4]) {
        self.bbox = Some([left, top, right - left, bottom - top]);
    }

    /// Refuses numbers that no image has room for.
    pub(crate) fn check_coordinates(&self) -> Result<()> {
        let polygons = self.segmentation.iter().flat_map(Segmentation::polygons);
        let numbers = polygons.flat_map(|polygon| polygon.as_flattened());
        let numbers = numbers.chain(self.bbox.iter().flatten());
        let mut numbers = numbers.chain(self.keypoints.as_flattened());
        match numbers.find(|number| !(-FARTHEST..=FARTHEST).contains(*number)) {
            None => Ok(()),
            Some(number) => {
                let cause = format!("the coordinate {number:e} is not within ±{FARTHEST}");
                Err(Error::corrupt(cause).with_help("correct or remove the object"))
            }
        }
    }
}

/// The objects of one image, in their stored order.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ObjectList {
    /// That of the image. It is empty where the file does not tell.
    pub size: Size,
    /// Whether the coordinates are still shares of the image's width and height.
    pub is_in_shares: bool,
    /// The JSON of the id that a COCO file gives the image.
    pub image_id: Option<String>,
    pub objects: Vec<Object>,
}

pub(crate) fn check_count(objects: usize) -> Result<()> {
    if objects <= MOST_OBJECTS {
        return Ok(());
    }
    let cause = format!("one image has over {MOST_OBJECTS} objects, which is the limit");
    Err(Error::new(ErrorKind::Limit, cause).with_help("cut the image into tiles"))
}

impl ObjectList {
    /// One axis of f64, in which each list follows its length. Packs hold this.
    pub fn to_array(&self) -> Result<Array> {
        let mut out = ArrayWriter(vec![LAYOUT]);
        out.size(self.size);
        out.0.push(self.is_in_shares.into());
        out.list(self.image_id.as_deref().unwrap_or_default().as_bytes());
        out.0.push(self.objects.len() as f64);
        for object in &self.objects {
            out.0
                .extend([f64::from(object.class), object.is_crowd.into()]);
            out.list(object.bbox.as_slice().as_flattened());
            out.list(object.area.as_slice());
            out.list(object.score.as_slice());
            out.list(object.keypoints.as_flattened());
            let polygons = object
                .segmentation
                .as_ref()
                .map_or(&[][..], Segmentation::polygons);
            out.0.push(polygons.len() as f64);
            polygons.iter().for_each(|it| out.list(it.as_flattened()));
            match &object.segmentation {
                Some(Segmentation::Runs { size, counts }) => {
                    out.list(counts);
                    out.size(*size);
                }
                _ => out.0.push(0.0),
            }
        }
        let len = out.0.len();
        Array::new(out.0, [len])
    }

    pub fn from_array(array: &Array) -> Result<Self> {
        let numbers = array.to_vec::<f64>()?;
        let mut reader = ArrayReader(&numbers);
        let list = reader.objects().filter(|_| reader.0.is_empty());
        let list = list.ok_or_else(|| {
            Error::shape(format!("an {array:?} holds no objects")).with_help(
                "objects come from COCO or YOLO files, from ids, or from restoring detections",
            )
        })?;
        check_count(list.objects.len())?;
        list.objects
            .iter()
            .try_for_each(Object::check_coordinates)?;
        Ok(list)
    }
}

struct ArrayWriter(Vec<f64>);

impl ArrayWriter {
    fn list<T: Copy + Into<f64>>(&mut self, numbers: &[T]) {
        self.0.push(numbers.len() as f64);
        self.0.extend(numbers.iter().map(|&number| number.into()));
    }

    fn size(&mut self, size: Size) {
        self.0.extend([size.height as f64, size.width as f64]);
    }
}

/// What is left of an array.
struct ArrayReader<'a>(&'a [f64]);

impl<'a> ArrayReader<'a> {
    fn whole(&mut self) -> Option<usize> {
        let number = *self.0.split_off_first()?;
        (f64::from(number as u32) == number).then_some(number as usize)
    }

    fn list(&mut self) -> Option<&'a [f64]> {
        let len = self.whole()?;
        self.0.split_off(..len)
    }

    fn size(&mut self) -> Option<Size> {
        Some([self.whole()?, self.whole()?].into())
    }

    fn objects(&mut self) -> Option<ObjectList> {
        self.0.split_off_first().filter(|&&it| it == LAYOUT)?;
        let (size, is_in_shares) = (self.size()?, self.whole()? == 1);
        let id = String::from_utf8(self.list()?.iter().map(|&it| it as u8).collect()).ok()?;
        Some(ObjectList {
            size,
            is_in_shares,
            image_id: (!id.is_empty()).then_some(id),
            objects: (0..self.whole()?)
                .map(|_| self.object())
                .collect::<Option<_>>()?,
        })
    }

    fn object(&mut self) -> Option<Object> {
        let mut object = Object {
            class: self.whole()? as u32,
            is_crowd: self.whole()? == 1,
            bbox: self.list()?.try_into().ok(),
            area: self.list()?.first().copied(),
            score: self.list()?.first().copied(),
            keypoints: self.list()?.as_chunks().0.to_vec(),
            segmentation: None,
        };
        let polygons = (0..self.whole()?).map(|_| Some(self.list()?.as_chunks().0.to_vec()));
        let polygons: Vec<_> = polygons.collect::<Option<_>>()?;
        let counts = Vec::from_iter(self.list()?.iter().map(|&count| count as u32));
        if !counts.is_empty() {
            object.segmentation = Some(Segmentation::of_counts(self.size()?, counts).ok()?);
        } else if !polygons.is_empty() {
            object.segmentation = Some(Segmentation::Polygons(polygons));
        }
        Some(object)
    }
}
