//! Finding splits, from folders such as `train/` and from lists such as `val.txt`.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::names::{self, Hint, SplitWord};
use super::tree::MOST_TASKS_IN_FOLDER;
use super::unmatched::UnmatchedFiles;
use crate::dataset::{Dataset, SampleId, SplitSelection};
use crate::limits::Limits;
use crate::reader::{is_for_training, is_held_out, is_only_for_training};

type Splits = IndexMap<String, SplitSelection>;

const LIST_EXTENSIONS: [&str; 4] = ["txt", "csv", "lst", "list"];
/// No more lists than this are read for one split.
const TRIED_LISTS: usize = 8;

/// The usual names of lists. Of two that may not share samples, the earlier one is used.
const LIST_ORDER: [&str; 4] = ["train", "val", "test", "trainval"];

/// Gives the manifest its `splits`, if there are any.
pub(super) fn add(
    manifest: &mut Value,
    dataset: &Dataset,
    limits: &Limits,
    unmatched: &mut UnmatchedFiles<'_>,
) {
    let mut splits = from_folders(dataset);
    let mut lists = lists_by_split(unmatched.unused());
    let mut spare = Vec::new();
    for name in LIST_ORDER {
        let paths = lists.remove(name).unwrap_or_default();
        for (rank, path) in paths.into_iter().enumerate() {
            if splits.contains_key(name) || rank >= TRIED_LISTS {
                spare.push(path);
                continue;
            }
            let selection = SplitSelection::File(path.to_owned());
            let cause = match selection.resolve(dataset, limits) {
                Ok(samples) if samples.is_empty() => "it is empty".to_owned(),
                Ok(samples) => match leak(name, &samples, &splits, dataset, limits) {
                    Some(cause) => cause,
                    None => {
                        splits.insert(name.to_owned(), selection);
                        unmatched.mark_used([path]);
                        continue;
                    }
                },
                Err(_) => "not every line of it names a sample that is here".to_owned(),
            };
            let cause = format!("it is not used as a split, since {cause}");
            unmatched.explain(vec![path], cause);
        }
    }
    let cause =
        "other folders or lists give the splits; to use a list, give it as a split's \"ids\"";
    unmatched.explain(spare, cause.to_owned());

    for (name, selection) in &splits {
        manifest["splits"][name] = match selection {
            SplitSelection::Prefixes(prefixes) if prefixes.len() == 1 => {
                json!({"prefix": prefixes[0]})
            }
            SplitSelection::Prefixes(prefixes) => json!({"prefix": prefixes}),
            SplitSelection::Ids(ids) => json!({"ids": ids}),
            SplitSelection::File(path) => json!({"ids": path}),
        };
    }
    // A reader would not choose among several, and any of them holds only training data.
    let training: Vec<_> = splits.keys().filter(|it| is_for_training(it)).collect();
    if training.len() > 1 && !splits.contains_key("train") {
        manifest["statistics_from"] = json!(training[0]);
    }
}

/// Why the new split `name` would put held-out samples into training.
fn leak(
    name: &str,
    samples: &[SampleId],
    splits: &Splits,
    dataset: &Dataset,
    limits: &Limits,
) -> Option<String> {
    // Beside `train`, a split such as `trainval` supplies no statistics.
    let has_train = name == "train" || splits.contains_key("train");
    let trains = |name: &str| is_only_for_training(name) || !has_train && is_for_training(name);
    for (other, selection) in splits {
        if !(trains(name) && is_held_out(other) || trains(other) && is_held_out(name)) {
            continue;
        }
        let others = selection.resolve(dataset, limits).unwrap_or_default();
        let mut shared = others.iter().filter(|it| samples.binary_search(it).is_ok());
        if let Some(&sample) = shared.next() {
            let id = dataset.id(sample);
            return Some(format!("the split {other:?} has its sample {id:?} too"));
        }
    }
    None
}

/// The files that may list a split, by its usual name, and the likeliest first.
fn lists_by_split(paths: Vec<&str>) -> BTreeMap<&'static str, Vec<&str>> {
    let mut found = Vec::new();
    for path in paths {
        if let Some((stem, extension)) = names::file_name(path).rsplit_once('.')
            && LIST_EXTENSIONS.contains(&extension.to_lowercase().as_str())
            && let Some(word) = SplitWord::find(stem)
        {
            let says_more = word.range.len() < stem.len();
            // Beside lists for other uses, those for labels have a folder named after them.
            let folder = names::file_name(names::folder_of(path));
            let is_for_other_use = Hint::of(folder) != Some(Hint::Labels);
            found.push(((says_more, is_for_other_use), word.usual, path));
        }
    }
    found.sort_by_key(|&(rank, _, _)| rank);
    let mut lists = BTreeMap::<_, Vec<_>>::new();
    for (_, name, path) in found {
        lists.entry(name).or_default().push(path);
    }
    lists
}

/// A split for each name of a folder in the ids, at any depth, that is a split's.
fn from_folders(dataset: &Dataset) -> Splits {
    let mut prefixes = BTreeMap::<_, Vec<_>>::new();
    let children = folders_by_parent(dataset);
    let mut parents = vec![""];
    while let Some(parent) = parents.pop() {
        let Some(folders) = children.get(parent) else {
            continue;
        };
        let are_splits = are_splits(folders);
        let names = folders.iter().map(|folder| names::file_name(folder));
        let plain_splits: BTreeSet<_> = names.filter_map(names::split_named).collect();
        for &folder in folders {
            let name = names::file_name(folder);
            match SplitWord::find(name) {
                Some(word) if are_splits => {
                    let says_more = word.range.len() < name.len();
                    // `train_extra` stays apart from `train`. `paris_train` joins `rome_train`.
                    let has_plain = plain_splits.contains(&word.usual);
                    let own_name = if says_more && !has_plain {
                        word.usual
                    } else {
                        name
                    };
                    let key = (says_more, own_name, word.usual);
                    prefixes.entry(key).or_default().push(format!("{folder}/"));
                }
                _ => parents.push(folder),
            }
        }
    }
    let mut splits = Splits::new();
    for ((_, folder_name, usual), mut prefixes) in prefixes {
        // A split called `train` gives the statistics, so a free usual name is preferred.
        let name = if splits.contains_key(usual) {
            folder_name
        } else {
            usual
        };
        prefixes.sort_unstable();
        let selection = SplitSelection::Prefixes(shortened(prefixes, dataset));
        splits.entry(name.to_owned()).or_insert(selection);
    }
    splits
}

/// `train-` in place of the folders `train-00000-of-01024/` and so on, if nothing else starts so.
fn shortened(prefixes: Vec<String>, dataset: &Dataset) -> Vec<String> {
    let folder = prefixes[0].trim_end_matches('/');
    let name = folder.len() - names::file_name(folder).len();
    let Some(digit) = folder[name..].find(|it: char| it.is_ascii_digit()) else {
        return prefixes;
    };
    let start = &folder[..name + digit];
    let is_listed = |id: &str| {
        let end = id[name..].find('/').map_or(0, |slash| name + slash + 1);
        prefixes
            .binary_search_by(|it| it.as_str().cmp(&id[..end]))
            .is_ok()
    };
    let is_enough = prefixes.iter().all(|prefix| prefix.starts_with(start))
        && dataset
            .index
            .ids
            .iter()
            .filter(|id| id.starts_with(start))
            .all(is_listed);
    if is_enough && start.ends_with('-') {
        return vec![start.to_owned()];
    }
    prefixes
}

/// Takes tables of labels such as `train.csv` and `val.csv` for the splits, if nothing else has
/// given any. Held-out samples would otherwise be trained on.
pub(super) fn add_from_tables(manifest: &mut Value, tables: &[&str]) {
    let split_of = |path: &'_ str| Some(SplitWord::find(names::file_name(path))?.usual);
    let lists = BTreeMap::from_iter(
        tables
            .iter()
            .filter_map(|path| Some((split_of(path)?, path))),
    );
    let has_held_out = lists.keys().any(|name| is_held_out(name));
    if manifest.get("splits").is_none() && has_held_out {
        for name in LIST_ORDER
            .into_iter()
            .filter(|name| lists.contains_key(name))
        {
            manifest["splits"][name] = json!({"ids": lists[name]});
        }
    }
}

/// The path of each folder in the ids, by the path of the folder that holds it.
fn folders_by_parent(dataset: &Dataset) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut children = BTreeMap::<_, BTreeSet<_>>::new();
    for id in dataset.index.ids.iter() {
        let mut folder = names::folder_of(id);
        while !folder.is_empty() {
            let parent = names::folder_of(folder);
            if !children.entry(parent).or_default().insert(folder) {
                break;
            }
            folder = parent;
        }
    }
    children
}

/// Whether folders side by side are splits. Among many scenes, `train` is one with a train in it.
fn are_splits(folders: &BTreeSet<&str>) -> bool {
    let names = folders.iter().map(|folder| names::file_name(folder));
    let with_word = names.clone().filter_map(SplitWord::find).count();
    let has_held_out = names.filter_map(names::split_named).any(is_held_out);
    2 * with_word >= folders.len() || (has_held_out && folders.len() <= MOST_TASKS_IN_FOLDER)
}
