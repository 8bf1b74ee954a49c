//! Version 7.3, which is HDF5 behind MATLAB's header. A struct is a group, and an array is a
//! dataset whose axes are reversed.

use bytes::Bytes;

use super::choice::position;
use super::refusal::unsupported;
use crate::array::{Array, Dtype, Overflow};
use crate::error::Result;
use crate::io::format::hdf5::{Container, StoredArray};
use crate::io::format::{DecodeOptions, Header};

const NUMERIC_CLASSES: [&str; 10] = [
    "double", "single", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
];

struct Variable {
    stored: StoredArray,
    /// This differs from the stored dtype for logicals, which are stored as bytes.
    dtype: Dtype,
}

pub(super) fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let variable = choose(bytes, options)?;
    let array = variable.stored.read()?.with_reversed_axes()?;
    array.cast(variable.dtype, Overflow::Wrap)
}

pub(super) fn probe(bytes: &[u8], options: &DecodeOptions<'_>) -> Option<Header> {
    let variable = choose(Bytes::copy_from_slice(bytes), options).ok()?;
    let mut shape = variable.stored.header.shape;
    shape.reverse();
    Some(Header::new(variable.dtype, shape))
}

pub(super) fn keys(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Vec<String>> {
    let paths = variable_paths(&Container::open(bytes, options.limits)?)?;
    Ok(paths.iter().map(|path| path.replace('/', ".")).collect())
}

fn variable_paths(container: &Container) -> Result<Vec<String>> {
    let mut paths = container.paths()?;
    // MATLAB keeps the insides of cells and objects in the groups `#refs#` and `#subsystem#`.
    paths.retain(|path| !path.starts_with('#'));
    Ok(paths)
}

fn choose(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Variable> {
    let container = Container::open(bytes, options.limits)?;
    let paths = variable_paths(&container)?;
    let keys: Vec<String> = paths.iter().map(|path| path.replace('/', ".")).collect();
    let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
    let index = position(&keys, options.key)?;
    let stored = container.find(&paths[index], options.limits)?;
    let variable = stored.and_then(Variable::new);
    variable.ok_or_else(|| unsupported(keys[index], "empty, text, sparse or an object"))
}

impl Variable {
    /// Text, objects and the shapes of empty arrays are stored as integers too, and give `None`.
    fn new(stored: StoredArray) -> Option<Self> {
        let dataset = stored.dataset();
        if dataset.attribute("MATLAB_empty").is_ok() {
            return None;
        }
        let class = dataset.attribute("MATLAB_class").ok()?.read_string().ok()?;
        let dtype = match class.as_str() {
            "logical" => Dtype::Bool,
            class if NUMERIC_CLASSES.contains(&class) => stored.header.dtype,
            _ => return None,
        };
        Some(Self { stored, dtype })
    }
}
