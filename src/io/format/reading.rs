//! Probing and decoding a file, with the format that its name and contents call for.

use bytes::Bytes;

use super::interface::FileView;
use super::registry::Registered;
use super::{DecodeOptions, Formats, Header, PictureFacts};
use crate::array::{Area, Array, ImagePart};
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::{FileTree, FileVersion, TreeFile};

/// Reading a file of this size costs less than opening it a second time.
const SMALL_FILE_BYTES: u64 = 64 << 10;

/// What [`probe`] has learnt of a file.
#[derive(Default)]
pub(crate) struct Probed {
    /// The dtype and shape that [`read`] gives. It is `None` if only decoding can
    /// tell, or if the file is damaged, unsupported or over the limits: reading it then says why.
    /// Damage among the elements is not seen here, so `read` may still fail.
    pub header: Option<Header>,
    /// The whole file, if it had to be fetched.
    pub bytes: Option<Bytes>,
    /// The version of a large local file, from just before its header was read.
    pub version: Option<FileVersion>,
}

/// Looks at a file's header. It is an error only if the file cannot be fetched.
///
/// A large local file is not read whole where its format allows that. The caller can then read it
/// just before using it, so that it is still in the processor's cache.
pub(crate) fn probe(
    formats: &Formats,
    source: &dyn FileTree,
    file: TreeFile<'_>,
    options: &DecodeOptions<'_>,
) -> Result<Probed> {
    let Some((registered, _)) = formats.find(file.path) else {
        return Ok(Probed::default());
    };
    match probe_as(registered, source, file, options) {
        Err(error) if error.kind() == ErrorKind::Limit => Ok(Probed::default()),
        result => result,
    }
}

fn probe_as(
    registered: Registered<'_>,
    source: &dyn FileTree,
    file: TreeFile<'_>,
    options: &DecodeOptions<'_>,
) -> Result<Probed> {
    let bound = options.limits.array();
    let bytes = if registered.format.probes_in_parts()
        && let Some(open) = source.open_local(file, bound)?
    {
        if open.len() > SMALL_FILE_BYTES {
            let version = open.version();
            return Ok(Probed {
                header: header_of(registered, &FileView::on_disk(&open), options),
                bytes: None,
                version,
            });
        }
        let whole = open.read_whole(bound);
        whole.map_err(|error| error.in_file(source.locate(file.path)))?
    } else {
        source.read(file, bound)?
    };
    Ok(Probed {
        header: probe_bytes(registered, &bytes, options),
        bytes: Some(bytes),
        version: None,
    })
}

fn probe_bytes(
    registered: Registered<'_>,
    bytes: &[u8],
    options: &DecodeOptions<'_>,
) -> Option<Header> {
    let registered = registered.corrected_by(bytes).ok()?;
    header_of(registered, &FileView::in_memory(&bytes), options)
}

fn header_of(
    registered: Registered<'_>,
    file: &FileView<'_>,
    options: &DecodeOptions<'_>,
) -> Option<Header> {
    let header = registered.run(|format| Ok(format.read_header(file, options)));
    header.ok()?
}

/// The header of the file called `path`, as [`probe`] finds it.
pub(crate) fn header_in(
    formats: &Formats,
    path: &str,
    bytes: &[u8],
    options: &DecodeOptions<'_>,
) -> Option<Header> {
    probe_bytes(formats.find(path)?.0, bytes, options)
}

impl PictureFacts {
    /// The facts of a file, without decoding its pixels. `None` if it is no picture that can be
    /// read.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let registered = Registered::with_signature(image::guess_format(bytes).ok()?)?;
        let facts = registered.run(|format| Ok(format.picture_facts(bytes)));
        facts.ok()?
    }
}

/// What a task's `key` can name in the file called `path`. A damaged file has none.
pub(crate) fn keys(
    formats: &Formats,
    path: &str,
    bytes: Bytes,
    options: &DecodeOptions<'_>,
) -> Vec<String> {
    let Some((registered, _)) = formats.find(path) else {
        return Vec::new();
    };
    let keys = registered.run(|format| format.read_keys(bytes, options));
    keys.unwrap_or_default()
}

/// The array in the file called `path`, whose contents are `bytes`.
pub(crate) fn read(
    formats: &Formats,
    path: &str,
    bytes: Bytes,
    options: &DecodeOptions<'_>,
) -> Result<Array> {
    read_as(identify(formats, path, &bytes, options)?, bytes, options)
}

/// As [`read`], but perhaps with no more of an image than `area`.
pub(crate) fn read_part(
    formats: &Formats,
    path: &str,
    bytes: Bytes,
    area: &Area,
    options: &DecodeOptions<'_>,
) -> Result<ImagePart> {
    let registered = identify(formats, path, &bytes, options)?;
    match registered.run(|format| format.read_part(&bytes, area, options)) {
        Ok(Some(part)) => Ok(part),
        Err(error) if error.kind() != ErrorKind::Corrupt => Err(error),
        // Damage is judged on the whole file, so that a crop is refused in the same words.
        Ok(None) | Err(_) => read_as(registered, bytes, options).map(ImagePart::whole),
    }
}

/// Whether [`read_part`] heeds the options `row_starts` and `draft`, as it does for a JPEG.
pub(crate) fn has_row_starts(formats: &Formats, path: &str, bytes: &[u8]) -> bool {
    let Some((registered, _)) = formats.find(path) else {
        return false;
    };
    let registered = registered.corrected_by(bytes);
    registered.is_ok_and(|registered| registered.format.has_row_starts())
}

/// The format that is to decode a file, unless it is plain that none can.
fn identify<'a>(
    formats: &'a Formats,
    path: &str,
    bytes: &[u8],
    options: &DecodeOptions<'_>,
) -> Result<Registered<'a>> {
    let Some((registered, _)) = formats.find(path) else {
        let help = format!("use one of {}", formats.extensions());
        return Err(Error::new(ErrorKind::Unsupported, "the extension is unknown").with_help(help));
    };
    if bytes.is_empty() && !(options.allows_empty && registered.may_have_empty_files()) {
        return Err(Error::corrupt("the file is empty"));
    }
    refuse_lfs_pointer(bytes)?;
    registered.corrected_by(bytes)
}

pub(crate) fn refuse_lfs_pointer(bytes: &[u8]) -> Result<()> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(Error::corrupt("this is a Git LFS pointer, not the data")
            .with_help("run `git lfs pull`"));
    }
    Ok(())
}

fn read_as(registered: Registered<'_>, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let array = registered.run(|format| format.read_array(bytes.clone(), options));
    array.map_err(|error| match error.kind() {
        ErrorKind::Corrupt => registered.misnamed(&bytes).unwrap_or(error),
        _ => error,
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::*;
    use crate::array::Dtype;
    use crate::io::format::{self, BUILT_IN_FORMATS, Pixels};
    use crate::io::source::{self, Remote};
    use crate::limits::Limits;

    fn fixtures() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/formats")
    }

    fn fixture_names() -> Vec<String> {
        let entries = fs::read_dir(fixtures()).unwrap();
        entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    fn plain(limits: &Limits) -> DecodeOptions<'_> {
        DecodeOptions::plain(limits)
    }

    fn every_option(limits: &Limits) -> Vec<DecodeOptions<'_>> {
        let mut options = Vec::new();
        for pixels in [
            Pixels::Colors,
            Pixels::Stored,
            Pixels::Indices,
            Pixels::IndicesOrColors,
            Pixels::Gray,
            Pixels::Mask,
        ] {
            for exif in [true, false] {
                options.push(DecodeOptions {
                    pixels,
                    exif,
                    ..plain(limits)
                });
            }
        }
        for key in ["right", "other", "depth", "absent"] {
            options.push(DecodeOptions {
                key: Some(key),
                ..plain(limits)
            });
        }
        options
    }

    fn probe_in(folder: &Path, name: &str, options: &DecodeOptions<'_>) -> Result<Probed> {
        let source = source::open(folder, &Remote::default())?;
        probe(&BUILT_IN_FORMATS, &*source, TreeFile::at(name), options)
    }

    fn probe_written(name: &str, bytes: &[u8], options: &DecodeOptions<'_>) -> Probed {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), bytes).unwrap();
        probe_in(folder.path(), name, options).unwrap()
    }

    fn read_header(name: &str, bytes: &[u8], options: &DecodeOptions<'_>) -> Result<Header> {
        let array = format::read(
            &BUILT_IN_FORMATS,
            name,
            Bytes::copy_from_slice(bytes),
            options,
        )?;
        Ok(Header {
            dtype: array.dtype(),
            shape: array.shape().to_vec(),
        })
    }

    #[test]
    fn probing_agrees_with_reading_on_every_fixture_and_option() {
        let small_arrays = Limits::default().array_bytes(700);
        let short_headers = Limits::default().header_bytes(20);
        for name in fixture_names() {
            let bytes = fs::read(fixtures().join(&name)).unwrap();
            let default = Limits::default();
            let mut options = every_option(&default);
            options.push(plain(&short_headers));
            // A file that is itself over the limit is never fetched.
            if bytes.len() as u64 <= small_arrays.array().bytes {
                options.push(plain(&small_arrays));
            }
            for options in options {
                let probed = probe_in(&fixtures(), &name, &options).unwrap();
                assert_eq!(probed.bytes.as_deref(), Some(&bytes[..]), "{name}");
                match read_header(&name, &bytes, &options) {
                    // Only the pixels can tell that a picture is not grey.
                    Err(error) if error.cause().starts_with("this is a colour image") => {}
                    read => assert_eq!(probed.header, read.ok(), "{name}"),
                }
            }
        }
    }

    #[test]
    fn a_picture_under_the_other_extension_is_probed_as_what_it_is() {
        let limits = Limits::default();
        let shape_as = |fixture: &str, name: &str| {
            let bytes = fs::read(fixtures().join(fixture)).unwrap();
            probe_written(name, &bytes, &plain(&limits))
                .header
                .unwrap()
                .shape
        };
        assert_eq!(shape_as("exif-6.jpg", "a.png"), [4, 2, 3]);
        assert_eq!(shape_as("exif-late.png", "a.JPEG"), [3, 2]);
    }

    /// Files of 200×300 pixels of floats, with the number of their channels.
    fn large_files() -> Vec<(&'static str, Vec<u8>, usize)> {
        let floats = |channels: usize| -> Vec<f32> {
            (0..200 * 300 * channels)
                .map(|index| (index as f32).sin())
                .collect()
        };
        let after =
            |header: &[u8], channels| [header, bytemuck::cast_slice(&floats(channels))].concat();
        let array = Array::new(floats(2), [200, 300, 2]).unwrap();
        let middlebury = [*b"PIEH", 300u32.to_le_bytes(), 200u32.to_le_bytes()].concat();
        vec![
            ("a.npy", format::npy::write(&array).unwrap(), 2),
            (
                "stored.npz",
                format::npz::write(&array, Some("x"), false).unwrap(),
                2,
            ),
            (
                "deflated.npz",
                format::npz::write(&array, None, true).unwrap(),
                2,
            ),
            ("a.flo", after(&middlebury, 2), 2),
            ("a.dpt", after(&middlebury, 1), 1),
            ("a.pfm", after(b"PF\n300 200\n-1.0\n", 3), 3),
        ]
    }

    #[test]
    fn a_large_file_is_probed_without_being_fetched() {
        let limits = Limits::default();
        let small_arrays = limits.array_bytes(100_000);
        for (name, bytes, channels) in large_files() {
            let expected = Header {
                dtype: Dtype::F32,
                shape: vec![200, 300, channels],
            };
            assert_eq!(
                read_header(name, &bytes, &plain(&limits)).unwrap(),
                expected
            );
            let probed = probe_written(name, &bytes, &plain(&limits));
            assert_eq!(probed.header, Some(expected), "{name}");
            assert!(probed.bytes.is_none(), "{name}");

            let cut = &bytes[..bytes.len() - 1];
            assert_eq!(
                probe_written(name, cut, &plain(&limits)).header,
                None,
                "{name}"
            );
            assert_eq!(
                probe_written(name, &bytes, &plain(&small_arrays)).header,
                None,
                "{name}"
            );
        }
    }

    #[test]
    fn json_is_fetched_but_has_no_header() {
        let probed = probe_written("a.json", b"[1, 2]", &plain(&Limits::default()));
        assert_eq!(probed.header, None);
        assert_eq!(probed.bytes.unwrap(), &b"[1, 2]"[..]);
    }

    #[test]
    fn a_file_that_cannot_be_fetched_is_an_error_that_names_it() {
        for name in ["absent.npy", "absent.png"] {
            let error = probe_in(&fixtures(), name, &plain(&Limits::default()))
                .err()
                .unwrap();
            assert_eq!(error.kind(), ErrorKind::Missing);
            assert!(error.file().unwrap().ends_with(name));
        }
    }

    #[test]
    fn a_mutated_file_that_can_still_be_read_is_probed_as_it_is_read() {
        let limits = Limits::default().array_bytes(1 << 16);
        let options = DecodeOptions {
            pixels: Pixels::Colors,
            ..plain(&limits)
        };
        let names = "big-u2.npy version-3.npy stored.npz deflated.npz palette-alpha.png \
                     exif-late.png exif-6.jpg progressive-grey.jpg flow.flo big.pfm";
        for name in names.split(' ') {
            let check = |bytes: &[u8]| {
                let (registered, _) = BUILT_IN_FORMATS.find(name).unwrap();
                let probed = probe_bytes(registered, bytes, &options);
                if let Ok(read) = read_header(name, bytes, &options) {
                    assert_eq!(probed, Some(read), "{name}: {bytes:?}");
                }
            };
            let original = fs::read(fixtures().join(name)).unwrap();
            for position in 0..original.len() {
                check(&original[..position]);
                for flipped_bits in [0x01, 0xff] {
                    let mut mutated = original.clone();
                    mutated[position] ^= flipped_bits;
                    check(&mutated);
                }
            }
        }
    }

    #[test]
    fn the_documented_methods_of_a_built_in_format_read_its_files() {
        let array = Array::new(vec![1., 2., 3., 4., 5., 6_f64], [2, 3]).unwrap();
        let npz = format::npz::write(&array, Some("x"), true).unwrap();
        for (name, file) in [
            ("a.npz", &npz[..]),
            ("a.json", br#"{"x": [[1, 2, 3], [4, 5, 6]]}"#),
        ] {
            let (Registered { format, .. }, _) = BUILT_IN_FORMATS.find(name).unwrap();
            let header = format.probe(file, Some("x")).unwrap();
            assert_eq!(header, Header::new(Dtype::F64, [2, 3]), "{name}");
            assert_eq!(format.decode(file, Some("x")).unwrap(), array, "{name}");
            let error = format.probe(file, Some("y")).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Missing, "{name}");
        }
    }

    #[test]
    fn a_list_may_have_no_rows_but_a_binary_file_must_have_a_header() {
        let limits = Limits::default();
        let for_a_list = DecodeOptions {
            allows_empty: true,
            ..plain(&limits)
        };
        let no_rows = Array::new(Vec::<f32>::new(), [0, 2]).unwrap();
        let npy = format::npy::write(&no_rows).unwrap();
        let npz = format::npz::write(&no_rows, None, true).unwrap();
        for (name, file, shape) in [
            ("a.npy", &npy[..], &[0, 2][..]),
            ("a.npz", &npz, &[0, 2]),
            ("a.json", b"[]", &[0]),
        ] {
            assert_eq!(read_header(name, file, &for_a_list).unwrap().shape, shape);
            let error = read_header(name, b"", &for_a_list).unwrap_err();
            assert_eq!(error.cause(), "the file is empty");
        }
        for (text, cause) in [
            ("", "the file is empty"),
            ("\n", "the file holds no numbers"),
            ("x,y\n# none\n", "the file holds no numbers"),
        ] {
            let header = read_header("a.csv", text.as_bytes(), &for_a_list).unwrap();
            assert_eq!(header.shape, [0]);
            let error = read_header("a.csv", text.as_bytes(), &plain(&limits)).unwrap_err();
            assert_eq!(error.cause(), cause);
        }
    }
}
