//! MATLAB's `.mat`: version 5, which `save -v6` and `save -v7` write too, and version 7.3.
//!
//! Version 5 is read here because no crate can be kept within the limits. matfile inflates without
//! a bound, prints, and has no structs. matrw decodes every variable at once, and unwraps what the
//! file may lack.

use std::borrow::Cow;

use bytes::Bytes;
use miniz_oxide::inflate::decompress_slice_iter_to_slice;

use super::interface::{FileView, required_methods};
use super::registry::extensions;
use super::{DecodeOptions, Format, Header};
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, ErrorKind, Result};
use crate::io::deflate;
use crate::limits::Limits;
use crate::runtime::memory::Scratch;
use crate::wording;

const HEADER_BYTES: usize = 128;

/// The header ends in two bytes for the version, and two that tell the byte order.
const VERSION_AT: usize = HEADER_BYTES - 4;

const SAVE_AS_7: &str = "save it again with save -v7";

enum Version {
    Five(ByteOrder),
    SevenThree,
}

pub(super) struct MatlabFormat;

impl Format for MatlabFormat {
    required_methods!(extensions::MATLAB);

    /// A key that leads into a struct or a cell gives `None`, as all before it has to be inflated.
    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let bytes = file.whole()?;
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

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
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

    /// The names of the variables.
    #[cfg_attr(not(feature = "hdf5"), allow(unused_variables))]
    fn read_keys(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Vec<String>> {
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
    let mut elements = DataElements::new(&bytes[HEADER_BYTES..], order);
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
    let index = variable_index(&names, name)?;
    Ok(variables.swap_remove(index))
}

/// Where `wanted` is among the names of a file's variables. Without it there must be only one.
fn variable_index(names: &[&str], wanted: Option<&str>) -> Result<usize> {
    if names.is_empty() {
        return Err(Error::corrupt("the MATLAB file holds no variable"));
    }
    let known = || wording::quoted_list(names);
    let cause = match wanted {
        None if names.len() == 1 => return Ok(0),
        None => format!("the MATLAB file has the variables {}", known()),
        // As in MATLAB, the last of several variables of one name counts.
        Some(wanted) => match names.iter().rposition(|&name| name == wanted) {
            Some(index) => return Ok(index),
            None => format!("the MATLAB file has no {wanted:?}, but {}", known()),
        },
    };
    Err(Error::new(ErrorKind::Missing, cause).with_help("name one of them with the task's \"key\""))
}

/// This holds a matrix's flags, 32 axes, and a name far longer than MATLAB's 63 characters.
const START_BYTES: usize = 1024;

/// A variable of a file of version 5. Only the one that is asked for is inflated whole.
struct Variable<'a> {
    name: String,
    element: DataElement<'a>,
    order: ByteOrder,
    /// The length of the matrix with its tag, if it is compressed.
    inflated_len: Option<usize>,
}

impl<'a> Variable<'a> {
    fn new(element: DataElement<'a>, order: ByteOrder) -> Result<Self> {
        let start = Start::of(element, order)?;
        Ok(Self {
            name: Matrix::parse(&start.bytes, order)?.name(),
            element,
            order,
            inflated_len: start.inflated_len,
        })
    }

    fn probe(&self, limits: &Limits) -> Option<Header> {
        if let Some(len) = self.inflated_len {
            self.check_inflated_len(len, limits).ok()?;
        }
        let start = Start::of(self.element, self.order).ok()?;
        let matrix = Matrix::parse(&start.bytes, self.order).ok()?;
        matrix.header(&self.name, limits).ok()
    }

    /// The whole matrix without its tag. `file` is what the variable was found in.
    fn contents(&self, file: &Bytes, limits: &Limits) -> Result<Bytes> {
        let Some(declared_len) = self.inflated_len else {
            return Ok(file.slice_ref(self.element.data));
        };
        self.check_inflated_len(declared_len, limits)?;
        let mut inflated = Scratch::new(declared_len)?;
        let len = libdeflater::Decompressor::new()
            .zlib_decompress(self.element.data, &mut inflated)
            .map_err(|error| damaged(&error).with_source(error))?;
        Ok(inflated.freeze().slice(TAG_BYTES.min(len)..len))
    }

    fn check_inflated_len(&self, len: usize, limits: &Limits) -> Result<()> {
        if len / deflate::BEST_RATIO > self.element.data.len() {
            return Err(damaged("it declares more than it can hold"));
        }
        limits.array().admit(len as u64, "the inflated variable")?;
        Ok(())
    }
}

/// Enough of a variable's matrix to tell its name, class and shape.
struct Start<'a> {
    bytes: Cow<'a, [u8]>,
    inflated_len: Option<usize>,
}

impl<'a> Start<'a> {
    fn of(element: DataElement<'a>, order: ByteOrder) -> Result<Self> {
        match element.code {
            MATRIX => Ok(Self {
                bytes: element.data.into(),
                inflated_len: None,
            }),
            COMPRESSED => Self::inflate(element.data, order),
            code => Err(damaged(format!("a variable has the unknown type {code}"))),
        }
    }

    fn inflate(deflated: &[u8], order: ByteOrder) -> Result<Self> {
        use miniz_oxide::inflate::TINFLStatus::HasMoreOutput;
        let has_zlib_header = true;
        let ignore_checksum = false;
        let mut buffer = [0; START_BYTES];
        let input = std::iter::once(deflated);
        let result =
            decompress_slice_iter_to_slice(&mut buffer, input, has_zlib_header, ignore_checksum);
        let inflated = match result {
            Ok(len) => &buffer[..len],
            Err(HasMoreOutput) => &buffer[..],
            Err(_) => return Err(damaged("a variable cannot be inflated")),
        };
        let tag = Tag::parse(inflated, order)?;
        if tag.code != MATRIX || tag.start != TAG_BYTES {
            return Err(damaged("a variable is no matrix"));
        }
        Ok(Self {
            bytes: inflated[TAG_BYTES..].to_vec().into(),
            inflated_len: Some(tag.end()),
        })
    }
}

const COMPLEX_FLAG: u32 = 0x0800;
const LOGICAL_FLAG: u32 = 0x0200;

/// As in NumPy and HDF5.
const MOST_AXES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Numbers(Dtype),
    Cell,
    Struct,
    /// An object of a recent MATLAB, such as a string or a table. It has no shape.
    Opaque,
    /// Something else that is not read, in words.
    Other(&'static str),
}

impl Class {
    fn of(flags: u32) -> Result<Self> {
        let [code, ..] = flags.to_le_bytes();
        let dtype = match code {
            1 => return Ok(Self::Cell),
            2 => return Ok(Self::Struct),
            3 => return Ok(Self::Other("an object")),
            4 => return Ok(Self::Other("text")),
            5 => return Ok(Self::Other("a sparse matrix")),
            6 => Dtype::F64,
            7 => Dtype::F32,
            8 => Dtype::I8,
            9 => Dtype::U8,
            10 => Dtype::I16,
            11 => Dtype::U16,
            12 => Dtype::I32,
            13 => Dtype::U32,
            14 => Dtype::I64,
            15 => Dtype::U64,
            16 => return Ok(Self::Other("a function")),
            17 => return Ok(Self::Opaque),
            _ => return Err(damaged(format!("a value has the unknown class {code}"))),
        };
        Ok(if flags & COMPLEX_FLAG != 0 {
            Self::Other("an array of complex numbers")
        } else if flags & LOGICAL_FLAG != 0 {
            Self::Numbers(Dtype::Bool)
        } else {
            Self::Numbers(dtype)
        })
    }
}

/// A value of any class: numbers, or a struct or cell array that holds further values.
struct Matrix<'a> {
    class: Class,
    shape: Vec<usize>,
    name: &'a [u8],
    /// What follows the name, which depends on the class.
    body: DataElements<'a>,
}

impl<'a> Matrix<'a> {
    /// Reads the flags, the shape and the name. The rest may be cut off.
    fn parse(bytes: &'a [u8], order: ByteOrder) -> Result<Self> {
        let mut body = DataElements::new(bytes, order);
        // A field or a cell that was never set has no bytes at all.
        if body.is_empty() {
            return Ok(Self {
                class: Class::Other("empty"),
                shape: Vec::new(),
                name: &[],
                body,
            });
        }
        let flags = order.words(body.take()?.data).next();
        let class = Class::of(flags.ok_or_else(|| damaged("a value has no class"))?)?;
        let mut shape = Vec::new();
        if class != Class::Opaque {
            let sides = order.words(body.take()?.data).take(MOST_AXES + 1);
            shape.extend(sides.map(|side| side as usize));
        }
        let name = body.take()?.data;
        Ok(Self {
            class,
            shape,
            name,
            body,
        })
    }

    fn name(&self) -> String {
        String::from_utf8_lossy(self.name).into_owned()
    }

    /// The dtype and shape of an array of numbers. Messages call the value `path`.
    fn header(&self, path: &str, limits: &Limits) -> Result<Header> {
        let Class::Numbers(dtype) = self.class else {
            return Err(self.why_it_is_no_array(path));
        };
        if self.shape.len() > MOST_AXES {
            return Err(unsupported(path, "an array of too many axes"));
        }
        limits.array_size(&self.shape, dtype.size())?;
        Ok(Header::new(dtype, self.shape.clone()))
    }

    /// The numbers in the dtype of their class. The matrix is a part of `contents`.
    fn read(mut self, contents: &Bytes, path: &str, limits: &Limits) -> Result<Array> {
        let header = self.header(path, limits)?;
        // MATLAB stores numbers in the smallest type that holds them all.
        let numbers = self.body.take()?;
        // It also stores columns first, so the axes of what is stored are in reverse order.
        self.shape.reverse();
        let stored = Header::new(numbers.dtype()?, self.shape);
        stored.check_len(numbers.data.len() as u64, limits)?;
        let mut array = stored.into_array(contents.slice_ref(numbers.data))?;
        if self.body.order == ByteOrder::Big {
            array = array.byte_swapped()?;
        }
        array
            .with_reversed_axes()?
            .cast(header.dtype, Overflow::Wrap)
    }

    /// The field of a struct, or the cell, that one part of a dotted key names.
    fn child(mut self, part: &str, path: &str) -> Result<Self> {
        let index = match self.class {
            Class::Struct if self.len() == 1 => {
                let fields = take_field_names(&mut self.body)?;
                let index = fields.clone().position(|field| field == part);
                index.ok_or_else(|| wording::unknown(ErrorKind::Missing, "field", part, fields))?
            }
            Class::Cell => {
                let index = part.parse().ok().filter(|&index| index < self.len());
                index.ok_or_else(|| self.why_it_is_no_array(path))?
            }
            Class::Numbers(_) => {
                let cause = format!("{path:?} is an array, and has no field {part:?}");
                return Err(Error::new(ErrorKind::Missing, cause)
                    .with_help(format!("set the task's \"key\" to {path:?}")));
            }
            _ => return Err(self.why_it_is_no_array(path)),
        };
        for _ in 0..index {
            self.body.take()?;
        }
        let element = self.body.take()?;
        if element.code != MATRIX {
            return Err(damaged("a field or a cell is no matrix"));
        }
        Self::parse(element.data, self.body.order)
    }

    fn len(&self) -> usize {
        self.shape.iter().copied().fold(1, usize::saturating_mul)
    }

    fn why_it_is_no_array(&self, path: &str) -> Error {
        let mut body = self.body;
        match self.class {
            Class::Struct if self.len() == 1 => match take_field_names(&mut body) {
                Ok(fields) => {
                    let keys = wording::list(fields.map(|field| format!("\"{path}.{field}\"")));
                    Error::new(ErrorKind::Missing, format!("{path:?} is a struct"))
                        .with_help(format!("set the task's \"key\" to one of {keys}"))
                }
                Err(error) => error,
            },
            Class::Struct => unsupported(path, "an array of structs"),
            Class::Cell => {
                let cause = format!("{path:?} has {} cells, which count from 0", self.len());
                Error::new(ErrorKind::Missing, cause)
                    .with_help(format!("name one with a \"key\" such as \"{path}.0\""))
            }
            Class::Other(what) => unsupported(path, what),
            Class::Opaque | Class::Numbers(_) => unsupported(path, "an object"),
        }
    }
}

/// A struct's body starts with the width of a name, and then all names, padded with zeros.
fn take_field_names<'a>(
    body: &mut DataElements<'a>,
) -> Result<impl Iterator<Item = &'a str> + Clone + use<'a>> {
    let width = body.order.words(body.take()?.data).next().unwrap_or(0);
    let names = body.take()?.data;
    Ok(names.chunks(width.max(1) as usize).map(|padded| {
        let name = padded.split(|&byte| byte == 0).next().unwrap_or_default();
        str::from_utf8(name).unwrap_or_default()
    }))
}

const TAG_BYTES: usize = 8;
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;

/// DataElements start at multiples of this, except after a compressed one.
const ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// The whole numbers of four bytes that `bytes` hold.
    fn words(self, bytes: &[u8]) -> impl Iterator<Item = u32> {
        let (words, _) = bytes.as_chunks::<4>();
        words.iter().map(move |&word| match self {
            Self::Little => u32::from_le_bytes(word),
            Self::Big => u32::from_be_bytes(word),
        })
    }
}

/// What the first bytes of an element say.
struct Tag {
    code: u32,
    /// Where the data starts in the element.
    start: usize,
    len: usize,
}

impl Tag {
    fn parse(bytes: &[u8], order: ByteOrder) -> Result<Self> {
        const HALF_WORD: u32 = 1 << 16;
        let mut words = order.words(bytes);
        let (Some(first), Some(second)) = (words.next(), words.next()) else {
            return Err(damaged("a tag is incomplete"));
        };
        // An element of up to four bytes has its length in the upper half of the first word.
        Ok(match first / HALF_WORD {
            0 => Self {
                code: first,
                start: TAG_BYTES,
                len: second as usize,
            },
            len => Self {
                code: first % HALF_WORD,
                start: TAG_BYTES / 2,
                len: len as usize,
            },
        })
    }

    fn end(&self) -> usize {
        self.start.saturating_add(self.len)
    }
}

/// A piece of a file of version 5. Each has a tag with its type and its length.
#[derive(Clone, Copy)]
struct DataElement<'a> {
    code: u32,
    data: &'a [u8],
}

impl DataElement<'_> {
    /// The type of the numbers that it holds.
    fn dtype(self) -> Result<Dtype> {
        Ok(match self.code {
            1 => Dtype::I8,
            2 => Dtype::U8,
            3 => Dtype::I16,
            4 => Dtype::U16,
            5 => Dtype::I32,
            6 => Dtype::U32,
            7 => Dtype::F32,
            9 => Dtype::F64,
            12 => Dtype::I64,
            13 => Dtype::U64,
            code => return Err(damaged(format!("numbers have the unknown type {code}"))),
        })
    }
}

/// DataElements that follow one another.
#[derive(Clone, Copy)]
struct DataElements<'a> {
    rest: &'a [u8],
    order: ByteOrder,
}

impl<'a> DataElements<'a> {
    fn new(rest: &'a [u8], order: ByteOrder) -> Self {
        Self { rest, order }
    }

    fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Returns the next element, and moves past it.
    fn take(&mut self) -> Result<DataElement<'a>> {
        let tag = Tag::parse(self.rest, self.order)?;
        let Some(data) = self.rest.get(tag.start..tag.end()) else {
            return Err(damaged("it declares more than it holds"));
        };
        let next = match tag.code {
            COMPRESSED => tag.end(),
            _ => tag.end().next_multiple_of(ALIGNMENT),
        };
        self.rest = self.rest.get(next..).unwrap_or_default();
        Ok(DataElement {
            code: tag.code,
            data,
        })
    }
}

fn unsupported(path: &str, what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{path:?} is {what}"))
        .with_help("name or save a full array of real numbers or logicals")
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the MATLAB file is cut short or damaged ({cause})"))
}

/// Version 7.3, which is HDF5 behind MATLAB's header. A struct is a group, and an array is a
/// dataset whose axes are reversed.
#[cfg(feature = "hdf5")]
mod version_7_3 {
    use bytes::Bytes;

    use super::{unsupported, variable_index};
    use crate::array::{Array, Dtype, Overflow};
    use crate::error::Result;
    use crate::io::format::hdf5::{Container, StoredArray};
    use crate::io::format::{DecodeOptions, Header};

    const NUMERIC_CLASSES: [&str; 10] = [
        "double", "single", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64",
        "uint64",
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
        let index = variable_index(&keys, options.key)?;
        let stored = container.find(&paths[index], options.limits)?;
        let variable = stored.and_then(Variable::new);
        variable.ok_or_else(|| unsupported(keys[index], "empty, text, sparse or an object"))
    }

    impl Variable {
        /// Text, objects and the shapes of empty arrays give `None`, though stored as integers.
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
}
