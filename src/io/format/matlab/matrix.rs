//! A value of any class: numbers, or a struct or cell array that holds further values.

use bytes::Bytes;

use super::element::{ByteOrder, Elements, MATRIX};
use super::refusal::{damaged, unsupported};
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::Header;
use crate::limits::Limits;
use crate::wording;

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

pub(super) struct Matrix<'a> {
    class: Class,
    shape: Vec<usize>,
    name: &'a [u8],
    /// What follows the name, which depends on the class.
    body: Elements<'a>,
}

impl<'a> Matrix<'a> {
    /// Reads the flags, the shape and the name. The rest may be cut off.
    pub fn parse(bytes: &'a [u8], order: ByteOrder) -> Result<Self> {
        let mut body = Elements::new(bytes, order);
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

    pub fn name(&self) -> String {
        String::from_utf8_lossy(self.name).into_owned()
    }

    /// The dtype and shape of an array of numbers. Messages call the value `path`.
    pub fn header(&self, path: &str, limits: &Limits) -> Result<Header> {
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
    pub fn read(mut self, contents: &Bytes, path: &str, limits: &Limits) -> Result<Array> {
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
    pub fn child(mut self, part: &str, path: &str) -> Result<Self> {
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
    body: &mut Elements<'a>,
) -> Result<impl Iterator<Item = &'a str> + Clone + use<'a>> {
    let width = body.order.words(body.take()?.data).next().unwrap_or(0);
    let names = body.take()?.data;
    Ok(names.chunks(width.max(1) as usize).map(|padded| {
        let name = padded.split(|&byte| byte == 0).next().unwrap_or_default();
        str::from_utf8(name).unwrap_or_default()
    }))
}
