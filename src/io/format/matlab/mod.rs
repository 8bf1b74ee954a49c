//! MATLAB's `.mat`: version 5, which `save -v6` and `save -v7` write too, and version 7.3.
//!
//! Version 5 is read here because no crate can be kept within the limits. matfile inflates without
//! a bound, prints, and has no structs. matrw decodes every variable at once, and unwraps what the
//! file may lack.

mod choice;
mod element;
mod matrix;
mod refusal;
mod variable;
#[cfg(feature = "hdf5")]
mod version_7_3;

use bytes::Bytes;
use choice::position;
use element::{ByteOrder, Elements};
use matrix::Matrix;
use variable::Variable;

use super::codec::{Codec, Probe};
use super::{DecodeOptions, Header};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};

const HEADER_BYTES: usize = 128;

/// The header ends in two bytes for the version, and two that tell the byte order.
const VERSION_AT: usize = HEADER_BYTES - 4;

const SAVE_AS_7: &str = "save it again with save -v7";

enum Version {
    Five(ByteOrder),
    SevenThree,
}

pub(super) const CODEC: Codec = Codec::new(read, Probe::Whole(probe)).with_keys(keys);

fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    match version(&bytes)? {
        Version::Five(order) => read_version_5(&bytes, order, options),
        #[cfg(feature = "hdf5")]
        Version::SevenThree => version_7_3::read(bytes, options),
        #[cfg(not(feature = "hdf5"))]
        Version::SevenThree => {
            let cause = "a MATLAB 7.3 file is HDF5, which this build cannot read";
            Err(Error::new(ErrorKind::Unsupported, cause)
                .with_help("turn on the Cargo feature \"hdf5\""))
        }
    }
}

/// A key that leads into a struct or a cell gives `None`, as all before it has to be inflated.
fn probe(bytes: &[u8], options: &DecodeOptions<'_>) -> Option<Header> {
    match version(bytes).ok()? {
        Version::Five(order) => {
            let variable = choose(bytes, order, options.key).ok()?;
            variable.probe(options.limits)
        }
        #[cfg(feature = "hdf5")]
        Version::SevenThree => version_7_3::probe(bytes, options),
        #[cfg(not(feature = "hdf5"))]
        Version::SevenThree => None,
    }
}

/// The names of the variables.
#[cfg_attr(not(feature = "hdf5"), allow(unused_variables))]
fn keys(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Vec<String>> {
    match version(&bytes)? {
        Version::Five(order) => {
            let variables = variables(&bytes, order)?;
            Ok(variables.into_iter().map(|found| found.name).collect())
        }
        #[cfg(feature = "hdf5")]
        Version::SevenThree => version_7_3::keys(bytes, options),
        #[cfg(not(feature = "hdf5"))]
        Version::SevenThree => Ok(Vec::new()),
    }
}

fn version(bytes: &[u8]) -> Result<Version> {
    match bytes.get(VERSION_AT..HEADER_BYTES) {
        Some(b"\x00\x01IM") => Ok(Version::Five(ByteOrder::Little)),
        Some(b"\x01\x00MI") => Ok(Version::Five(ByteOrder::Big)),
        Some(b"\x00\x02IM" | b"\x02\x00MI") => Ok(Version::SevenThree),
        _ => {
            // Version 4 starts with a small number of four bytes, where later ones have text.
            let cause = match bytes {
                [_, _, 0, 0, ..] | [0, 0, ..] => "this seems to be a file of MATLAB 4",
                [b'#', ..] => "this seems to be a text file of Octave",
                _ => return Err(Error::corrupt("this is not a MATLAB file")),
            };
            Err(Error::new(ErrorKind::Unsupported, cause).with_help(SAVE_AS_7))
        }
    }
}

fn read_version_5(bytes: &Bytes, order: ByteOrder, options: &DecodeOptions<'_>) -> Result<Array> {
    let mut parts = options.key.into_iter().flat_map(|key| key.split('.'));
    let variable = choose(bytes, order, parts.next())?;
    let contents = variable.contents(bytes, options.limits)?;
    let mut matrix = Matrix::parse(&contents, order)?;
    let mut path = variable.name;
    for part in parts {
        matrix = matrix.child(part, &path)?;
        path = format!("{path}.{part}");
    }
    matrix.read(&contents, &path, options.limits)
}

fn variables(bytes: &[u8], order: ByteOrder) -> Result<Vec<Variable<'_>>> {
    let mut elements = Elements::new(&bytes[HEADER_BYTES..], order);
    let mut variables = Vec::new();
    while !elements.is_empty() {
        let variable = Variable::new(elements.take()?, order)?;
        // MATLAB keeps the insides of objects in a variable without a name.
        if !variable.name.is_empty() {
            variables.push(variable);
        }
    }
    Ok(variables)
}

/// The variable called `name`, or the only one.
fn choose<'a>(bytes: &'a [u8], order: ByteOrder, name: Option<&str>) -> Result<Variable<'a>> {
    let mut variables = variables(bytes, order)?;
    let names: Vec<&str> = variables.iter().map(|found| found.name.as_str()).collect();
    let index = position(&names, name)?;
    Ok(variables.swap_remove(index))
}
