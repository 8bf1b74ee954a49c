//! NumPy's `.npz`: a zip of npy files, stored or deflated.

use std::io::Write;

use bytes::Bytes;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter, ZipFileHeaderRecord};

use super::{Options, npy};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::memory::Scratch;
use crate::wording;

const DEFAULT_KEY: &str = "arr_0";

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the npz is cut short or damaged ({error})"))
}

pub(super) fn read(bytes: Bytes, options: &Options<'_>) -> Result<Array> {
    let archive = ZipArchive::from_slice(&bytes[..]).map_err(damaged)?;
    let records = archive
        .entries()
        .collect::<Result<Vec<_>, _>>()
        .map_err(damaged)?;
    let record = choose(&records, options.key)?;
    let data = archive
        .get_entry(record.wayfinder())
        .map_err(damaged)?
        .data();
    let declared = record.uncompressed_size_hint();
    let contents = match record.compression_method() {
        CompressionMethod::STORE => bytes.slice_ref(data),
        CompressionMethod::DEFLATE
            if declared / super::BEST_DEFLATE_RATIO as u64 > data.len() as u64 =>
        {
            return Err(damaged("it declares more than it can hold"));
        }
        CompressionMethod::DEFLATE => {
            let mut inflated = Scratch::new(
                options
                    .limits
                    .array()
                    .admit(declared, "the inflated array")?,
            )?;
            let len = libdeflater::Decompressor::new()
                .deflate_decompress(data, &mut inflated)
                .map_err(damaged)?;
            inflated.freeze().slice(..len)
        }
        other => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("the npz is compressed by method {other}"),
            )
            .with_help("save it with numpy.savez or numpy.savez_compressed"));
        }
    };
    if contents.len() as u64 != declared || crc32fast::hash(&contents) != record.crc32() {
        return Err(damaged("its checksum does not match"));
    }
    npy::read(contents, options)
}

fn choose<'a, 'b>(
    records: &'a [ZipFileHeaderRecord<'b>],
    key: Option<&str>,
) -> Result<&'a ZipFileHeaderRecord<'b>> {
    let name = |record: &ZipFileHeaderRecord<'_>| {
        let path = String::from_utf8_lossy(record.file_path().as_ref()).into_owned();
        path.strip_suffix(".npy").unwrap_or(&path).to_owned()
    };
    // As in NumPy, the last of several entries of one name counts.
    match (
        records
            .iter()
            .rfind(|record| name(record) == key.unwrap_or(DEFAULT_KEY)),
        records,
        key,
    ) {
        (Some(record), _, _) | (None, [record], None) => Ok(record),
        (None, [], _) => Err(Error::corrupt("the npz holds no array")),
        (None, _, _) => {
            let names = wording::list(records.iter().map(|record| format!("{:?}", name(record))));
            Err(Error::new(
                ErrorKind::Missing,
                format!(
                    "the npz has no array {:?}, but {names}",
                    key.unwrap_or(DEFAULT_KEY)
                ),
            )
            .with_help("name one of them with the task's \"key\""))
        }
    }
}

fn deflated(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut compressor = libdeflater::Compressor::default();
    let mut deflated = vec![0; compressor.deflate_compress_bound(bytes.len())];
    let len = compressor
        .deflate_compress(bytes, &mut deflated)
        .map_err(Error::config)?;
    deflated.truncate(len);
    Ok(deflated)
}

pub(super) fn write(array: &Array, key: Option<&str>, deflate: bool) -> Result<Vec<u8>> {
    let contents = npy::write(array)?;
    let deflated = deflate.then(|| deflated(&contents)).transpose()?;
    let method = if deflate {
        CompressionMethod::DEFLATE
    } else {
        CompressionMethod::STORE
    };
    let mut archive = ZipArchiveWriter::new(Vec::new());
    let name = format!("{}.npy", key.unwrap_or(DEFAULT_KEY));
    let (mut entry, config) = archive
        .new_file(name.as_str())
        .compression_method(method)
        .start()
        .map_err(Error::config)?;
    entry.write_all(deflated.as_ref().unwrap_or(&contents))?;
    // libdeflate does not stream, so the plain bytes pass through the writer only to be measured.
    let mut measure = config.wrap(std::io::sink());
    measure.write_all(&contents)?;
    entry
        .finish(measure.finish().map_err(Error::config)?.1)
        .map_err(Error::config)?;
    archive.finish().map_err(Error::config)
}
