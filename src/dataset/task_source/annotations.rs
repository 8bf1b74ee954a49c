//! The objects of each sample, from COCO files or from a YOLO file for each. Neither adds ids.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;

use super::{SampleFiles, SourceWarning, TaskSource};
use crate::array::{Array, Dtype};
use crate::dataset::index::{Entries, EntryId, Ids, natural_order};
use crate::dataset::{SampleId, SampleNames};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::io::annotations::coco::{Annotation, Category, CocoFile};
use crate::io::annotations::{ObjectList, Segmentation};
use crate::io::source::{FileTree, Glob, extension_start};
use crate::reader::{is_for_training, is_held_out};
use crate::runtime::digest::Digest;
use crate::runtime::threads::Workers;
use crate::task::Task;
use crate::task::kinds::{Categories, Objects, segments};
use crate::wording;

/// The files of one task, which are read before the task knows its classes.
pub(in crate::dataset) struct CocoFiles(Vec<OpenCoco>);

struct OpenCoco {
    path: String,
    /// For messages.
    location: String,
    stamp: u64,
    contents: CocoFile,
}

impl CocoFiles {
    pub fn open(
        tree: &dyn FileTree,
        task: &Task,
        pattern: &str,
        workers: &Workers,
    ) -> Result<Self> {
        let mut found = Glob::new(pattern)?.find(tree, |_| true)?;
        if found.is_empty() {
            let error = Error::new(ErrorKind::Missing, format!("no file matches {pattern:?}"));
            let help = "correct \"coco\", which is a path below the root";
            return Err(error.in_file(tree.locate("")).with_help(help));
        }
        found.sort_by(|a, b| natural_order(&a.path, &b.path));
        let open = |index: usize| {
            let (file, path) = (found[index].in_tree(), found[index].path.clone());
            let stamp = file.stamp.map_or_else(|| tree.stamp(&path), Ok)?;
            let bytes = tree.read(file, task.decoder().limits().annotations())?;
            let location = tree.locate(&path);
            let contents = CocoFile::parse(&bytes).map_err(|error| error.in_file(&location))?;
            Ok(OpenCoco {
                path,
                location,
                stamp,
                contents,
            })
        };
        workers.map("annotations", found.len(), open).map(Self)
    }

    /// Those of all files, which must agree on each id and each name that they share.
    pub fn categories(&self) -> Result<Arc<Categories>> {
        let mut by_id = BTreeMap::<i64, &Category>::new();
        let mut ids_by_name = HashMap::<&str, Vec<i64>>::new();
        let first = &self.0[0].contents;
        for OpenCoco {
            contents, location, ..
        } in &self.0
        {
            let refuse = |cause: String| {
                let help = "let \"coco\" match only files with the same categories";
                Err(Error::config(cause).in_file(location).with_help(help))
            };
            let mut own = HashMap::<&str, Vec<i64>>::new();
            for category @ Category { id, name, .. } in &contents.categories {
                let known = by_id.entry(*id).or_insert(category);
                if *known != category {
                    return refuse(format!(
                        "category {id} is {name:?}, and also {:?} or has other keypoints",
                        known.name
                    ));
                }
                own.entry(name).or_default().push(*id);
            }
            for (name, mut ids) in own {
                ids.sort_unstable();
                if *ids_by_name.entry(name).or_insert_with(|| ids.clone()) != ids {
                    return refuse(format!("an earlier file has another id for {name:?}"));
                }
            }
        }
        let examples = self.0.iter().flat_map(|file| file.contents.examples());
        let mut counts = examples.filter_map(|it| Some(it.keypoints?.len() / 3));
        Ok(Arc::new(Categories {
            all: by_id.into_values().cloned().collect(),
            keypoints: counts.find(|&count| count > 0).unwrap_or(0),
            is_panoptic: first.is_panoptic(),
        }))
    }
}

/// An entry is a sample.
pub(in crate::dataset) struct CocoObjects {
    files: Vec<OpenCoco>,
    objects: Objects,
    /// All tasks of the dataset, by whose patterns a path can name a sample.
    all_tasks: Vec<Task>,
    /// The PNGs of panoptic segments.
    pictures: Option<SampleFiles>,
    images: Vec<Option<ListedImage>>,
    /// How many images are no sample, and the first of them.
    unmatched: Option<(usize, String)>,
}

#[derive(Clone, Copy)]
struct ListedImage {
    file: u32,
    index: u32,
    /// Whether only its name has matched, and not its path.
    is_by_name: bool,
    picture: Option<EntryId>,
}

impl CocoObjects {
    pub fn new(
        files: CocoFiles,
        objects: &Objects,
        all_tasks: &[Task],
        pictures: Option<SampleFiles>,
    ) -> Result<Self> {
        let refusal = match (objects.categories().is_panoptic, &pictures) {
            (true, None) => Some(("it has panoptic segments", "name their PNGs in \"files\"")),
            (false, Some(_)) => {
                Some(("it has no panoptic segments", "remove the task's \"files\""))
            }
            _ => None,
        };
        if let Some((cause, help)) = refusal {
            return Err(Error::config(cause)
                .in_file(&files.0[0].location)
                .with_help(help));
        }
        Ok(Self {
            files: files.0,
            objects: objects.clone(),
            all_tasks: all_tasks.to_vec(),
            pictures,
            images: Vec::new(),
            unmatched: None,
        })
    }

    fn match_images(&mut self, ids: &Ids) -> Result<()> {
        let names = SampleNames::new(&std::mem::take(&mut self.all_tasks), ids);
        let mut by_name = HashMap::<&str, Vec<usize>>::new();
        for (sample, id) in ids.iter().enumerate() {
            by_name.entry(last_part(id)).or_default().push(sample);
        }
        let describe = |it: ListedImage| {
            let file = &self.files[it.file as usize];
            format!(
                "{:?} in {}",
                file.contents.images[it.index as usize].file_name, file.location
            )
        };
        for (file, OpenCoco { path, contents, .. }) in (0..).zip(&self.files) {
            // `instances_val.json` is about the folder `val`, even if `train` has the same names.
            let is_in_its_folder = |&&sample: &&usize| {
                let mut folders = ids.get(sample).rsplit('/').skip(1);
                folders.any(|folder| path.contains(folder))
            };
            let only_one_named = |name: &str| {
                let name = last_part(name);
                let same = by_name
                    .get(&name[..extension_start(name)])
                    .or(by_name.get(name))?;
                let mut likely = same
                    .iter()
                    .filter(|it| same.len() == 1 || is_in_its_folder(it));
                likely.next().copied().filter(|_| likely.next().is_none())
            };
            for (index, image) in (0..).zip(&contents.images) {
                let by_path = names.find_from(path, &image.file_name).map(SampleId::index);
                let is_by_name = by_path.is_none();
                let mut listed = ListedImage {
                    file,
                    index,
                    is_by_name,
                    picture: None,
                };
                if let Some(sample) = by_path.or_else(|| only_one_named(&image.file_name)) {
                    let Some(other) = self.images[sample].replace(listed) else {
                        continue;
                    };
                    if other.is_by_name == is_by_name {
                        let ([first, second], id) =
                            ([other, listed].map(describe), ids.get(sample));
                        let cause = format!("{first} and {second} are both the sample {id:?}");
                        let help = "let \"coco\" match only one file for each photo";
                        return Err(Error::config(cause).with_help(help));
                    } else if is_by_name {
                        self.images[sample] = Some(other);
                    } else {
                        listed = other;
                    }
                }
                self.unmatched
                    .get_or_insert_with(|| (0, describe(listed)))
                    .0 += 1;
            }
        }
        match &self.unmatched {
            Some((_, first)) if ids.len() > 0 && self.images.iter().all(Option::is_none) => {
                let cause = format!("no image is a sample: the first is {first}");
                let help = format!(
                    "let the photos' \"files\" find it; the ids are like {:?}",
                    ids.get(0)
                );
                Err(Error::new(ErrorKind::Missing, cause).with_help(help))
            }
            _ => Ok(()),
        }
    }

    fn image(&self, entry: EntryId) -> (&OpenCoco, ListedImage) {
        let image = self.images[entry.index()].expect("only a listed image has an entry");
        (&self.files[image.file as usize], image)
    }

    /// Adds an object for each of the `segments_info` of an image, whose PNG is `picture`.
    fn add_segments(
        &self,
        list: &mut ObjectList,
        annotations: Vec<Annotation<'_>>,
        picture: &Array,
    ) -> Result<()> {
        let (&[height, width, 3], Dtype::U8) = (picture.shape(), picture.dtype()) else {
            let cause = format!("an {picture:?} holds no panoptic ids");
            return Err(Error::shape(cause).with_help("give a PNG of 8-bit colours"));
        };
        let size = Size { height, width };
        let colors = picture.bytes().as_chunks().0.iter();
        let ids = colors.map(|&[red, green, blue]| u32::from_le_bytes([red, green, blue, 0]));
        let mut unclaimed = segments(&Vec::from_iter(ids), width)?;
        let differs = |cause: String| {
            Err(Error::corrupt(cause).with_help("use the PNGs that were made with the JSON file"))
        };
        for segment in annotations
            .into_iter()
            .flat_map(|it| it.segments_info)
            .flatten()
        {
            let id = segment.id().unwrap_or_default();
            let Some(rows) = id.parse().ok().and_then(|id| unclaimed.remove(&id)) else {
                return differs(format!("no pixel has the id of the segment {id:?}"));
            };
            if let Some(mut object) = segment.to_object(|id| self.objects.class_of(id))? {
                object.segmentation = Some(Segmentation::of_rows(&rows, size));
                list.objects.push(object);
            }
        }
        match unclaimed.keys().next() {
            Some(id) => differs(format!(
                "no segment has the id {id}, which some pixels have"
            )),
            None => Ok(()),
        }
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The entry of each of `ids` among `files`, if any has one.
fn files_of(files: &mut SampleFiles, ids: &Arc<Ids>) -> Option<Vec<Option<EntryId>>> {
    match files.assign(ids, &mut drop) {
        Entries::PerSample(entries) => Some(entries),
        _ => None,
    }
}

impl TaskSource for CocoObjects {
    fn assign(&mut self, ids: &Arc<Ids>, report: &mut dyn FnMut(Error)) -> Entries {
        self.images = vec![None; ids.len()];
        self.match_images(ids).unwrap_or_else(report);
        if let Some(pictures) = &mut self.pictures {
            let Some(pictures) = files_of(pictures, ids) else {
                return Entries::NotFound;
            };
            for (image, picture) in self.images.iter_mut().zip(pictures) {
                *image = image
                    .filter(|_| picture.is_some())
                    .map(|it| ListedImage { picture, ..it });
            }
        }
        let entry = |(sample, image): (usize, &Option<_>)| image.map(|_| EntryId::new(sample));
        Entries::PerSample(self.images.iter().enumerate().map(entry).collect())
    }

    fn path(&self, entry: EntryId, _: &str) -> Option<String> {
        Some(self.image(entry).0.location.clone())
    }

    fn stamp(&self, entry: EntryId, id: &str) -> Result<Option<u64>> {
        let (file, image) = self.image(entry);
        let mut digest = Digest::default()
            .text(&file.path)
            .numbers([file.stamp, image.index.into()]);
        if let Some((pictures, picture)) = self.pictures.as_ref().zip(image.picture) {
            digest = digest.numbers(pictures.stamp(picture, id)?);
        }
        Ok(Some(digest.finish()))
    }

    fn read(&self, entry: EntryId, id: &str, _: Option<Bytes>) -> Result<Array> {
        let (file, listed) = self.image(entry);
        let image = &file.contents.images[listed.index as usize];
        let annotations = file.contents.annotations_of(listed.index as usize)?;
        let image_id = Some(image.id.clone());
        let mut list = ObjectList {
            size: image.size,
            image_id,
            ..ObjectList::default()
        };
        if let Some((pictures, picture)) = self.pictures.as_ref().zip(listed.picture) {
            let read = pictures.read(picture, id, None);
            let added = read.and_then(|it| self.add_segments(&mut list, annotations, &it));
            added.map_err(|error| error.in_file(pictures.path(picture, id).unwrap_or_default()))?;
        } else {
            for annotation in annotations {
                list.objects
                    .extend(annotation.to_object(|id| self.objects.class_of(id))?);
            }
        }
        list.to_array()
    }

    fn index_files(&self) -> Vec<&str> {
        self.files.iter().map(|file| &*file.path).collect()
    }

    fn samples_listed_in(&self, path: &str) -> Option<Vec<SampleId>> {
        let file = self.files.iter().position(|file| file.path == path)?;
        let is_listed =
            |&sample: &usize| self.images[sample].is_some_and(|it| it.file as usize == file);
        Some(
            (0..self.images.len())
                .filter(is_listed)
                .map(SampleId::new)
                .collect(),
        )
    }

    fn warnings(&self) -> Vec<SourceWarning> {
        let mut warnings =
            Vec::from_iter(self.unmatched.iter().map(|(count, first)| SourceWarning {
                title: "listed images that are no sample",
                help: "add their photos, or expect them to be left out",
                item: format!("{}, such as {first}", wording::counted(*count, "image")),
            }));
        for OpenCoco {
            contents, location, ..
        } in &self.files
        {
            let count = wording::counted(contents.strays.len(), "annotation");
            warnings.extend(contents.strays.first().map(|id| SourceWarning {
                title: "annotations for no image",
                help: "correct their \"image_id\", or list their images",
                item: format!("{count} in {location}, such as for the image {id}"),
            }));
        }
        warnings
    }
}

/// An entry is a sample, which has no objects if it has no file.
pub(in crate::dataset) struct YoloObjects {
    files: SampleFiles,
    file_of_sample: Vec<Option<EntryId>>,
}

impl YoloObjects {
    pub fn new(files: SampleFiles) -> Self {
        Self {
            files,
            file_of_sample: Vec::new(),
        }
    }
}

/// The first folder of an id, if it has the name of a split.
fn folder_of_split(id: &str) -> Option<&str> {
    let (folder, _) = id.split_once('/')?;
    (is_for_training(folder) || is_held_out(folder)).then_some(folder)
}

impl TaskSource for YoloObjects {
    fn assign(&mut self, ids: &Arc<Ids>, _: &mut dyn FnMut(Error)) -> Entries {
        let Some(files) = files_of(&mut self.files, ids) else {
            return Entries::NotFound;
        };
        // A whole split without files has not been labelled, and is no split of empty scenes.
        let with_files = ids.iter().zip(&files).filter(|(_, file)| file.is_some());
        let labelled: HashSet<_> = with_files
            .filter_map(|(id, _)| folder_of_split(id))
            .collect();
        let entry = |(sample, id)| {
            let is_labelled = folder_of_split(id).is_none_or(|it| labelled.contains(it));
            is_labelled.then(|| EntryId::new(sample))
        };
        let entries = ids.iter().enumerate().map(entry).collect();
        self.file_of_sample = files;
        Entries::PerSample(entries)
    }

    fn path(&self, entry: EntryId, id: &str) -> Option<String> {
        self.files.path(self.file_of_sample[entry.index()]?, id)
    }

    fn stamp(&self, entry: EntryId, id: &str) -> Result<Option<u64>> {
        self.file_of_sample[entry.index()].map_or(Ok(Some(0)), |file| self.files.stamp(file, id))
    }

    fn read(&self, entry: EntryId, id: &str, _: Option<Bytes>) -> Result<Array> {
        match self.file_of_sample[entry.index()] {
            Some(file) => self.files.read(file, id, None),
            None => ObjectList::default().to_array(),
        }
    }
}
