//! The manual's manifests load, its links lead somewhere, and its programs are run by a test.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::common::*;

/// The path and text of every page.
fn pages() -> Vec<(PathBuf, String)> {
    let outside = ["README.md", "CHANGELOG.md", "python/README.md"].map(PathBuf::from);
    let files = walkdir::WalkDir::new("docs").sort_by_file_name();
    let inside = files.into_iter().map(|file| file.unwrap().into_path());
    (outside.into_iter().chain(inside))
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .map(|path| {
            let text = fs::read_to_string(&path).unwrap();
            (path, text)
        })
        .collect()
}

fn code_blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// The anchors that GitHub gives to the headings of a page.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
        words.replace(' ', "-").chars().filter(is_kept).collect()
    };
    let text = prose(&fs::read_to_string(page).unwrap());
    let headings = text.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

/// The file and the anchor of each relative link. The anchor may be empty.
fn links(path: &Path, page: &str) -> Vec<(PathBuf, String)> {
    let link = Regex::new(r"\]\(([^)#:\s]*)#?([^)#:\s]*)\)").unwrap();
    link.captures_iter(&prose(page))
        .map(|found| match &found[1] {
            "" => (path.to_owned(), found[2].to_owned()),
            file => (path.with_file_name(file), found[2].to_owned()),
        })
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut dead = Vec::new();
    for (path, page) in pages() {
        for (file, anchor) in links(&path, &page) {
            if !file.exists() || !(anchor.is_empty() || anchors(&file).contains(&anchor)) {
                dead.push(format!("{}: {}#{anchor}", path.display(), file.display()));
            }
        }
    }
    assert!(dead.is_empty(), "{dead:#?}");
}

#[test]
fn the_table_of_contents_has_every_page() -> TestResult {
    let contents = Path::new("docs/README.md");
    let listed = links(contents, &fs::read_to_string(contents)?);
    for (path, _) in pages() {
        if path.starts_with("docs") && path != contents {
            assert!(listed.iter().any(|(file, _)| *file == path), "{path:?}");
        }
    }
    Ok(())
}

#[test]
fn every_page_with_rust_is_a_doc_test() -> TestResult {
    let library = fs::read_to_string("src/lib.rs")?;
    for (path, page) in pages() {
        if !code_blocks(&page, "rust").is_empty() {
            let include = format!("include_str!(\"../{}\")", path.display());
            assert!(library.contains(&include), "src/lib.rs lacks {include}");
        }
    }
    Ok(())
}

/// Blank files under the names of COLMAP's scenes, of KITTI's stereo pairs and of DIV2K.
fn stand_ins() -> TestResult<Data> {
    let data = Data::new();
    let photo =
        |name: String, width, height| image::RgbImage::new(width, height).save(data.path(&name));
    let mut images = String::new();
    for n in 0..3 {
        images += &format!("{n} 1 0 0 0 {n} 0 0 1 {n}.jpg\n\n");
        for (split, long_name) in [("train", "train"), ("val", "valid")] {
            photo(format!("{split}/hall/images/{n}.jpg"), 40, 30)?;
            let model = format!("{split}/hall/sparse/0");
            data.write(&format!("{model}/images.txt"), &images);
            data.write(
                &format!("{model}/cameras.txt"),
                "1 SIMPLE_RADIAL 40 30 40 20 15 0.1",
            );
            photo(format!("DIV2K_{long_name}_HR/{n}.png"), 240, 200)?;
            photo(format!("DIV2K_{long_name}_LR_bicubic/X4/{n}x4.png"), 60, 50)?;
        }
        photo(format!("image_2/{n}_10.png"), 90, 40)?;
        photo(format!("image_3/{n}_10.png"), 90, 40)?;
        data.png(&format!("disp_occ_0/{n}_10.png"), [40, 90, 1], &[9; 3600]);
    }
    Ok(data)
}

/// Loads a batch of each split.
fn load(manifest: &str, stand_ins: &Data) -> TestResult {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(file.path(), manifest)?;
    let has_pets = manifest.contains("\"table\"") || manifest.contains("\"archives\"");
    let pets = candle_multitask::MultiTaskReader::builder(fixture("pets")).no_cache();
    let needs_stand_ins = ["sparse/0", "image_2", "DIV2K"].map(|it| manifest.contains(it));
    let reader = match (has_pets, needs_stand_ins.contains(&true)) {
        (true, _) => pets,
        (_, true) => stand_ins.bare(),
        _ => scene(),
    };
    let reader = reader.manifest_file(file.path()).build()?;
    for (split, _) in reader.splits() {
        assert_eq!(reader.split(split)?.batch(0..2, 0)?.len(), 2);
    }
    assert_eq!(reader.batch(0..1, 0)?.len(), 1);
    Ok(())
}

#[test]
fn every_json_block_is_a_manifest_that_loads() {
    let stand_ins = stand_ins().unwrap();
    let mut loaded = 0;
    for (path, page) in pages() {
        for manifest in code_blocks(&page, "json") {
            load(manifest, &stand_ins)
                .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            loaded += 1;
        }
    }
    assert!(loaded > 10);
}
