//! Intrinsics and poses from the files of `cameras`, and which listed image is which sample. They
//! add no ids.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;

use super::TaskSource;
use crate::array::Array;
use crate::dataset::SampleNames;
use crate::dataset::index::{Entries, EntryId, Ids};
use crate::dataset::sample_names::tidied;
use crate::dataset::sequences::folder_and_name;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::io::cameras::{self, ListedCamera, ListedImage, colmap, transforms};
use crate::io::format::BUILT_IN_FORMATS;
use crate::io::source::{FileTree, TreeFile};
use crate::runtime::digest::Digest;
use crate::runtime::threads::Workers;
use crate::task::{Task, join_lens};

/// A JSON file, or a COLMAP model.
pub(in crate::dataset) struct CameraFile {
    /// The paths below the root that it is read from. The last one lists the images.
    paths: Vec<String>,
    /// That of the last path, for messages.
    location: String,
    /// What has stood for `{folder}`.
    folder: String,
    stamp: u64,
    images: Vec<ListedImage>,
}

impl CameraFile {
    fn open(tree: &dyn FileTree, task: &Task, file: TreeFile<'_>, folder: &str) -> Result<Self> {
        let (mut paths, mut digest) = (Vec::new(), Digest::default());
        let mut read = |file: TreeFile<'_>| {
            let stamp = file.stamp.map_or_else(|| tree.stamp(file.path), Ok)?;
            digest = std::mem::take(&mut digest).text(file.path).number(stamp);
            paths.push(file.path.to_owned());
            tree.read(file, task.decoder().limits().annotations())
        };
        let bytes = read(file)?;
        let mut location = tree.locate(file.path);
        let images = if cameras::is_json(file.path) {
            transforms::images(&bytes)
        } else {
            let is_binary = colmap::is_binary(file.path);
            let cameras = match is_binary {
                true => colmap::Cameras::from_binary(&bytes),
                false => colmap::Cameras::from_text(&bytes),
            };
            let cameras = cameras.map_err(|error| error.in_file(&location))?;
            let (model, extension) = file.path.rsplit_once("cameras").unwrap_or_default();
            let path = format!("{model}images{extension}");
            location = tree.locate(&path);
            let bytes = read(TreeFile::at(&path))?;
            match is_binary {
                true => cameras.images_from_binary(&bytes),
                false => cameras.images_from_text(&bytes),
            }
        };
        Ok(Self {
            images: images.map_err(|error| error.in_file(&location))?,
            folder: folder.to_owned(),
            stamp: digest.finish(),
            paths,
            location,
        })
    }
}

/// The files of each pattern, so that intrinsics and poses share one reading.
#[derive(Default)]
pub(in crate::dataset) struct CameraFiles(RefCell<HashMap<Vec<String>, OpenedFiles>>);

type OpenedFiles = Result<Arc<[CameraFile]>>;

impl CameraFiles {
    /// `found` has each JSON file or file of COLMAP's cameras, with its folder.
    pub fn open<'a>(
        &self,
        tree: &dyn FileTree,
        task: &Task,
        found: impl Iterator<Item = (TreeFile<'a>, &'a str)>,
        workers: &Workers,
    ) -> OpenedFiles {
        let open_all = || {
            let mut found: Vec<_> = found.collect();
            found.sort_by_key(|(file, _)| file.path);
            // As in COLMAP, the binary form wins.
            let stem = |path: &'a str| path.rsplit_once('.').map(|(stem, _)| stem);
            found.dedup_by_key(|(file, _)| stem(file.path));
            let open = |index: usize| CameraFile::open(tree, task, found[index].0, found[index].1);
            workers.map("cameras", found.len(), open).map(Arc::from)
        };
        let mut known = self.0.borrow_mut();
        known
            .entry(task.storage().place())
            .or_insert_with(open_all)
            .clone()
    }
}

/// An entry is a sample.
pub(in crate::dataset) struct ListedCameras {
    tree: Arc<dyn FileTree>,
    files: Arc<[CameraFile]>,
    task: Task,
    /// All tasks of the dataset, by whose patterns a path can name a sample.
    all_tasks: Vec<Task>,
    /// The path of each id's photo, until the images have been matched.
    photos: HashMap<String, String>,
    /// For each sample, the indices of a file and of an image in it.
    places: Vec<Option<(usize, usize)>>,
}

impl ListedCameras {
    pub fn new(
        tree: &Arc<dyn FileTree>,
        files: Arc<[CameraFile]>,
        task: &Task,
        all_tasks: &[Task],
        photos: HashMap<String, String>,
    ) -> Self {
        Self {
            tree: tree.clone(),
            files,
            task: task.clone(),
            all_tasks: all_tasks.to_vec(),
            photos,
            places: Vec::new(),
        }
    }

    fn match_images(&mut self, ids: &Ids) -> Result<()> {
        let names = SampleNames::new(&std::mem::take(&mut self.all_tasks), ids);
        let photos = std::mem::take(&mut self.photos);
        let describe = |(file, image): (usize, usize)| {
            let file = &self.files[file];
            format!("{:?} in {}", file.images[image].name, file.location)
        };
        let mut matches = Vec::new();
        let mut named_by_paths = HashSet::new();
        for (index, file) in self.files.iter().enumerate() {
            for (image, ListedImage { name, .. }) in file.images.iter().enumerate() {
                let name = tidied(name);
                let shorter = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
                let mut ends = std::iter::once(&*name).chain(shorter);
                let find = |end| names.find_whole(&format!("{}/{end}", file.folder));
                if let Some(sample) = ends.find_map(find).map(|it| it.index()) {
                    let photo = photos.get(ids.get(sample));
                    let is_path = photo.is_some_and(|it| ends_in(it, &name));
                    named_by_paths.extend(is_path.then_some(&file.folder));
                    matches.push(((index, image), sample, photo.filter(|_| !is_path), is_path));
                }
            }
        }
        let mut compared = HashSet::new();
        for (place, sample, elsewhere, is_path) in matches {
            let file = &self.files[place.0];
            // Where names are paths, `right/7.png` is not the photo `left/7.png`.
            if !is_path && named_by_paths.contains(&file.folder) {
                continue;
            }
            if let Some(photo) = elsewhere
                && let Some(rival) = rival_of(photo, &tidied(&file.images[place.1].name))
                && compared.insert(folder_and_name(&rival).0.to_owned())
                && self.tree.stamp(&rival).is_ok()
            {
                let cause = format!("{} is {rival}, and not the photo {photo}", describe(place));
                let help = "let \"cameras\" name the file that lists these photos; a folder of \
                            resized copies starts with the name of theirs, as images_4 does";
                return Err(Error::config(cause).with_help(help));
            }
            if let Some(other) = self.places[sample].replace(place) {
                let [first, second] = [other, place].map(describe);
                let cause = format!(
                    "{first} and {second} are both the sample {:?}",
                    ids.get(sample)
                );
                let help = "let \"cameras\" match one file for each photo, and let the photos' ids \
                            keep the folders that tell them apart";
                return Err(Error::config(cause).with_help(help));
            }
        }
        let first = self.files.iter().position(|file| !file.images.is_empty());
        if ids.len() > 0 && !self.files.is_empty() && self.places.iter().all(Option::is_none) {
            let cause = match first.map(|file| describe((file, 0))) {
                Some(first) => format!("no listed image is a sample: the first is {first}"),
                None => "its files of cameras list no image".to_owned(),
            };
            let help = format!(
                "give \"cameras\" and the photos the same {{folder}}; the ids are like {:?}",
                ids.get(0)
            );
            return Err(Error::new(ErrorKind::Missing, cause).with_help(help));
        }
        Ok(())
    }

    fn listed(&self, entry: EntryId) -> (&CameraFile, &ListedImage) {
        let (file, image) = self.places[entry.index()].expect("only a listed image has an entry");
        (&self.files[file], &self.files[file].images[image])
    }
}

/// Whether `name` is the last parts of `path`, whatever their extensions.
fn ends_in(path: &str, name: &str) -> bool {
    let [path, name] =
        [path, name].map(|it| BUILT_IN_FORMATS.split(it).map_or(it, |(stem, _)| stem));
    let before = path.strip_suffix(name.trim_start_matches("../"));
    before.is_some_and(|it| it.is_empty() || it.ends_with('/'))
}

/// Where `photo` would lie in the folder that `name` has, unless its own is named as a copy of
/// that.
fn rival_of(photo: &str, name: &str) -> Option<String> {
    let (_, named) = folder_and_name(name.rsplit_once('/')?.0);
    let (folders, file) = photo.rsplit_once('/')?;
    let (above, own) = folder_and_name(folders);
    let is_copy = own
        .strip_prefix(named)
        .is_some_and(|it| it.is_empty() || it.starts_with('_'));
    (!is_copy).then(|| tidied(&format!("{above}/{named}/{file}")))
}

/// The stored array of a listed camera, for an image of this size.
pub(in crate::dataset) fn camera_matrix(camera: &ListedCamera, image: Size) -> Result<Array> {
    let matrix = camera.fitted_to(image)?.matrix().transpose();
    let matrix = Array::new(matrix.to_cols_array().to_vec(), [3, 3])?;
    join_lens(matrix, camera.lens.as_deref().copied())
}

impl TaskSource for ListedCameras {
    fn assign(&mut self, ids: &Arc<Ids>, report: &mut dyn FnMut(Error)) -> Entries {
        self.places = vec![None; ids.len()];
        self.match_images(ids).unwrap_or_else(report);
        let entry = |(sample, place): (usize, &Option<_>)| place.map(|_| EntryId::new(sample));
        Entries::PerSample(self.places.iter().enumerate().map(entry).collect())
    }

    fn path(&self, entry: EntryId, _: &str) -> Option<String> {
        Some(self.listed(entry).0.location.clone())
    }

    fn stamp(&self, entry: EntryId, _: &str) -> Result<Option<u64>> {
        let (file, image) = self.listed(entry);
        Ok(Some(
            Digest::default()
                .number(file.stamp)
                .text(&image.name)
                .finish(),
        ))
    }

    fn read(&self, entry: EntryId, _: &str, _: Option<Bytes>) -> Result<Array> {
        let Some(camera) = self.camera(entry) else {
            return Array::new(self.listed(entry).1.pose.to_vec(), [4, 4]);
        };
        let Some(size) = camera.size else {
            let error = Error::config("the camera depends on the size of its image, and has none");
            return Err(error.with_help("add the photos as a task of its view"));
        };
        camera_matrix(camera, size)
    }

    fn camera(&self, entry: EntryId) -> Option<&ListedCamera> {
        self.task
            .geometry()
            .is_camera()
            .then(|| &self.listed(entry).1.camera)
    }

    fn world(&self, entry: EntryId) -> Option<u32> {
        let (file, _) = self.places[entry.index()].filter(|_| self.task.geometry().is_pose())?;
        Some(file as u32)
    }

    fn index_files(&self) -> Vec<&str> {
        self.files
            .iter()
            .flat_map(|file| &file.paths)
            .map(String::as_str)
            .collect()
    }
}
