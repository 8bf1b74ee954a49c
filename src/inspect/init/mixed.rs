//! Parting photos from masks that their paths have put into one group.

use std::collections::BTreeMap;

use super::guess::{FileAccess, Look, look};
use super::leftovers::Leftovers;
use super::tree::{Group, GroupFile, MOST_TASKS_IN_FOLDER, words};
use super::warnings::GIVE_PATTERNS;

/// This many pairs of neighbouring files are looked at.
const PAIRS: usize = 6;

/// What may tell a file's task.
type Feature = fn(&GroupFile<'_>) -> String;

const FEATURES: [Feature; 4] = [extension, first_folder, last_folder, letters_of_name];

/// The group as it is, or its parts if it has both photos and masks, or else nothing.
pub(super) fn separate<'a>(
    group: Group<'a>,
    access: &FileAccess<'_>,
    leftovers: &mut Leftovers<'a>,
) -> Vec<Group<'a>> {
    let looks = Looks::of(&group, access);
    if !looks.are_mixed() {
        return vec![group];
    }
    for feature in FEATURES {
        if looks.are_told_apart_by(feature)
            && let Some(parts) = parts_by(&group, feature)
        {
            return parts;
        }
    }
    let cause = format!(
        "{} is a photo and {} a mask, and their paths do not tell which is which; {GIVE_PATTERNS}",
        looks.photos[0].path, looks.masks[0].path
    );
    leftovers.leave_out(&group, cause);
    Vec::new()
}

/// Some files of a group, by what they look like.
#[derive(Default)]
struct Looks<'g, 'a> {
    photos: Vec<&'g GroupFile<'a>>,
    masks: Vec<&'g GroupFile<'a>>,
}

impl<'g, 'a> Looks<'g, 'a> {
    fn of(group: &'g Group<'a>, access: &FileAccess<'_>) -> Self {
        let mut looks = Self::default();
        let parts = group.files.chunks(group.files.len().div_ceil(PAIRS));
        let tried = parts.flat_map(|part| part.iter().take(2));
        for file in tried.filter(|file| access.formats.is_picture(file.path)) {
            match look(access, file.path) {
                Some(Look::Photo) => looks.photos.push(file),
                Some(Look::Mask) => looks.masks.push(file),
                _ => {}
            }
        }
        looks
    }

    /// A few files that differ from the rest are mistakes, which the guess names.
    fn are_mixed(&self) -> bool {
        let fewer = self.photos.len().min(self.masks.len());
        fewer >= 2 && 3 * fewer >= self.photos.len() + self.masks.len()
    }

    fn are_told_apart_by(&self, feature: Feature) -> bool {
        let of_photos: Vec<_> = self.photos.iter().map(|photo| feature(photo)).collect();
        !self
            .masks
            .iter()
            .any(|mask| of_photos.contains(&feature(mask)))
    }
}

/// A group for each value of a feature, if there are few, and some value comes more than once.
fn parts_by<'a>(group: &Group<'a>, feature: Feature) -> Option<Vec<Group<'a>>> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for file in &group.files {
        parts.entry(feature(file)).or_default().push(file.clone());
    }
    if parts.len() > MOST_TASKS_IN_FOLDER || parts.len() == group.files.len() {
        return None;
    }
    let part = |(value, files): (String, _)| {
        group.part(words::join_name([group.name.as_str(), &value]), files)
    };
    Some(parts.into_iter().map(part).collect())
}

fn extension(file: &GroupFile<'_>) -> String {
    file.extension.to_owned()
}

fn first_folder(file: &GroupFile<'_>) -> String {
    let folder = file.stem.split_once('/').map(|(folder, _)| folder);
    folder.unwrap_or_default().to_owned()
}

fn last_folder(file: &GroupFile<'_>) -> String {
    words::file_name(words::folder_of(&file.stem)).to_owned()
}

fn letters_of_name(file: &GroupFile<'_>) -> String {
    words::without_digits(words::file_name(&file.stem))
}
