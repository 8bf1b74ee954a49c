//! NumPy's `.npz`: a zip of npy files, stored or deflated.

use std::io::Write;

use bytes::Bytes;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress, inflate_flags};
use rawzip::{
    CompressionMethod, ZipArchive, ZipArchiveEntryWayfinder, ZipArchiveWriter, ZipFileHeaderRecord,
    ZipLocator, ZipSliceArchive,
};

use super::interface::{FileView, required_methods};
use super::{DecodeOptions, Format, Header, npy};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::deflate::{BEST_RATIO, inflate};
use crate::limits::Limits;
use crate::wording;

const DEFAULT_KEY: &str = "arr_0";

/// How much a probe reads at a time. That holds the directory of a few dozen arrays, or the
/// Huffman tables and the npy header at the start of a deflated one.
const PROBE_BUFFER_BYTES: usize = 2048;

/// One array, as the zip's directory describes it.
struct NpzEntry {
    name: String,
    location: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    /// The length of the npy file, once it is inflated.
    len: u64,
    checksum: u32,
}

impl NpzEntry {
    fn new(record: &ZipFileHeaderRecord<'_>) -> Self {
        let path = record.file_path();
        let path = String::from_utf8_lossy(path.as_ref());
        Self {
            name: path.strip_suffix(".npy").unwrap_or(&path).to_owned(),
            location: record.wayfinder(),
            method: record.compression_method(),
            len: record.uncompressed_size_hint(),
            checksum: record.crc32(),
        }
    }

    /// The inflated length, if the limits allow it and the deflated bytes could hold it.
    fn inflated_len(&self, limits: &Limits) -> Result<usize> {
        if self.len / BEST_RATIO as u64 > self.location.compressed_size_hint() {
            return Err(damaged("it declares more than it can hold"));
        }
        limits.array().admit(self.len, "the inflated array")
    }
}

pub(super) struct NpzFormat;

impl Format for NpzFormat {
    required_methods!(&["npz"]);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let mut buffer = [0; PROBE_BUFFER_BYTES];
        let archive = ZipLocator::new()
            .locate_in_reader(file.reader, &mut buffer, file.len)
            .ok()?;
        let mut entries = Vec::new();
        let mut records = archive.entries(&mut buffer);
        while let Some(record) = records.next_entry().ok()? {
            entries.push(NpzEntry::new(&record));
        }
        let entry = choose(&entries, options.key).ok()?;
        let (start, end) = archive
            .get_entry(entry.location)
            .ok()?
            .compressed_data_range();
        if end > file.len {
            return None;
        }

        let stored_len = end - start;
        let wanted = stored_len.min(PROBE_BUFFER_BYTES as u64) as usize;
        let stored = file.read_at(start, &mut buffer[..wanted])?;
        match entry.method {
            CompressionMethod::STORE if stored_len == entry.len => {
                npy::probe_prefix(stored, entry.len, options)
            }
            CompressionMethod::DEFLATE => {
                entry.inflated_len(options.limits).ok()?;
                let mut prefix = [0; npy::PROBED_BYTES];
                npy::probe_prefix(inflate_prefix(stored, &mut prefix), entry.len, options)
            }
            _ => None,
        }
    }

    fn probes_in_parts(&self) -> bool {
        true
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let archive = ZipArchive::from_slice(&bytes[..]).map_err(damaged_by)?;
        let entries = entries_of(&archive)?;
        let entry = choose(&entries, options.key)?;
        let stored = archive
            .get_entry(entry.location)
            .map_err(damaged_by)?
            .data();
        let contents = match entry.method {
            CompressionMethod::STORE => bytes.slice_ref(stored),
            CompressionMethod::DEFLATE => {
                inflate(stored, entry.inflated_len(options.limits)?, damaged_by)?
            }
            other => {
                let cause = format!("the npz is compressed by method {other}");
                return Err(Error::new(ErrorKind::Unsupported, cause)
                    .with_help("save it with numpy.savez or numpy.savez_compressed"));
            }
        };
        if contents.len() as u64 != entry.len || crc32fast::hash(&contents) != entry.checksum {
            return Err(damaged("its checksum does not match"));
        }
        npy::NpyFormat.read_array(contents, options)
    }

    fn read_keys(&self, bytes: Bytes, _: &DecodeOptions<'_>) -> Result<Vec<String>> {
        let archive = ZipArchive::from_slice(&bytes[..]).map_err(damaged_by)?;
        let entries = entries_of(&archive)?;
        Ok(entries.into_iter().map(|entry| entry.name).collect())
    }
}

fn entries_of(archive: &ZipSliceArchive<&[u8]>) -> Result<Vec<NpzEntry>> {
    let mut entries = Vec::new();
    for record in archive.entries() {
        entries.push(NpzEntry::new(&record.map_err(damaged_by)?));
    }
    Ok(entries)
}

/// The entry called `key`. Without a key, that is NumPy's default name or else the only entry.
fn choose<'a>(entries: &'a [NpzEntry], key: Option<&str>) -> Result<&'a NpzEntry> {
    let name = key.unwrap_or(DEFAULT_KEY);
    // As in NumPy, the last of several entries of one name counts.
    if let Some(entry) = entries.iter().rfind(|entry| entry.name == name) {
        return Ok(entry);
    }
    match entries {
        [] => Err(Error::corrupt("the npz holds no array")),
        [only] if key.is_none() => Ok(only),
        _ => {
            let names = wording::quoted_list(entries.iter().map(|entry| &entry.name));
            let cause = format!("the npz has no array {name:?}, but {names}");
            Err(Error::new(ErrorKind::Missing, cause)
                .with_help("name one of them with the task's \"key\""))
        }
    }
}

/// Inflates until `buffer` is full or the input ends, which libdeflate cannot do.
fn inflate_prefix<'a>(deflated: &[u8], buffer: &'a mut [u8]) -> &'a [u8] {
    let flags = inflate_flags::TINFL_FLAG_HAS_MORE_INPUT
        | inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
    let (_, _, written) = decompress(&mut DecompressorOxide::new(), deflated, buffer, 0, flags);
    &buffer[..written]
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the npz is cut short or damaged ({cause})"))
}

fn damaged_by(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    damaged(&error).with_source(error)
}

pub(super) fn write(array: &Array, key: Option<&str>, compress: bool) -> Result<Vec<u8>> {
    let contents = npy::write(array)?;
    let name = format!("{}.npy", key.unwrap_or(DEFAULT_KEY));
    let archive = if compress {
        zip_of_one(
            &name,
            &contents,
            &deflate(&contents)?,
            CompressionMethod::DEFLATE,
        )
    } else {
        zip_of_one(&name, &contents, &contents, CompressionMethod::STORE)
    };
    archive.map_err(Error::config_from)
}

fn deflate(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut compressor = libdeflater::Compressor::default();
    let mut deflated = vec![0; compressor.deflate_compress_bound(bytes.len())];
    let len = compressor
        .deflate_compress(bytes, &mut deflated)
        .map_err(Error::config_from)?;
    deflated.truncate(len);
    Ok(deflated)
}

/// A zip of one file, whose `contents` have become `stored` by `method`.
fn zip_of_one(
    name: &str,
    contents: &[u8],
    stored: &[u8],
    method: CompressionMethod,
) -> Result<Vec<u8>, rawzip::Error> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    let (mut entry, config) = archive.new_file(name).compression_method(method).start()?;
    entry.write_all(stored)?;
    // libdeflate does not stream, so the plain bytes pass through the writer only to be measured.
    let mut measurer = config.wrap(std::io::sink());
    measurer.write_all(contents)?;
    let (_, measurements) = measurer.finish()?;
    entry.finish(measurements)?;
    archive.finish()
}
