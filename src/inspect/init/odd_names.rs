//! Finding the few files that are named unlike their neighbours, such as `img 1.png` among
//! `0.png` to `29.png`. Tasks and patterns are found without them.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::guess::{FileAccess, look};
use super::tree::{FILES_PER_STRAY, words};

/// With more than this, they are a part of the layout.
const MOST_ODD_FILES: usize = 64;

/// For each file with an odd name, a neighbour with a usual name that holds the same sort of thing.
pub(super) type OddFiles<'a> = IndexMap<&'a str, &'a str>;

pub(super) fn find<'a>(paths: &'a [String], access: &FileAccess<'_>) -> OddFiles<'a> {
    let mut neighbours = IndexMap::<_, Vec<_>>::new();
    for path in paths {
        if let Some((stem, extension)) = access.formats.split(path) {
            let place = (words::folder_of(stem), extension);
            neighbours.entry(place).or_default().push(path.as_str());
        }
    }
    let mut folders: Vec<_> = neighbours.values().map(|paths| Styles::of(paths)).collect();
    folders.retain(Styles::are_regular);
    let mut found = OddFiles::new();
    if folders.iter().map(|it| it.odd.len()).sum::<usize>() > MOST_ODD_FILES {
        return found;
    }
    for mut styles in folders {
        for odd in styles.odd {
            // The one mask among the frames of a video has an odd name for a reason.
            let Some(own_look) = look(access, odd) else {
                continue;
            };
            styles.usual.sort_by_key(|usual| shared_end(odd, usual));
            let mut likeliest_first = styles.usual.iter().rev();
            if let Some(peer) = likeliest_first.find(|it| look(access, it) == Some(own_look)) {
                found.insert(odd, peer);
            }
        }
    }
    found
}

/// The names in one folder that have one extension. Those of a style differ only in their numbers.
struct Styles<'a> {
    /// The files that are alone in their style.
    odd: Vec<&'a str>,
    /// One file of each style that many have.
    usual: Vec<&'a str>,
    file_count: usize,
}

impl<'a> Styles<'a> {
    fn of(paths: &[&'a str]) -> Self {
        let mut styles = HashMap::<_, (&str, usize)>::new();
        for path in paths {
            let style = words::without_digits(words::file_name(path));
            styles.entry(style).or_insert((path, 0)).1 += 1;
        }
        let examples = |is_wanted: &dyn Fn(usize) -> bool| {
            let wanted = styles.values().filter(|(_, count)| is_wanted(*count));
            let mut examples: Vec<_> = wanted.map(|(example, _)| *example).collect();
            examples.sort_unstable();
            examples
        };
        Self {
            odd: examples(&|count| count == 1),
            usual: examples(&|count| FILES_PER_STRAY * count > paths.len()),
            file_count: paths.len(),
        }
    }

    fn are_regular(&self) -> bool {
        FILES_PER_STRAY * self.odd.len() <= self.file_count
    }
}

fn shared_end(a: &str, b: &str) -> usize {
    let pairs = a.bytes().rev().zip(b.bytes().rev());
    pairs.take_while(|(a, b)| a == b).count()
}
