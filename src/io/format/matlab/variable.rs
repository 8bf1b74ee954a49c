//! A variable of a file. Only the one that is asked for is inflated whole.

use std::borrow::Cow;

use bytes::Bytes;
use miniz_oxide::inflate::decompress_slice_iter_to_slice;

use super::element::{ByteOrder, COMPRESSED, Element, MATRIX, TAG_BYTES, Tag};
use super::matrix::Matrix;
use super::refusal::damaged;
use crate::error::Result;
use crate::io::deflate;
use crate::io::format::Header;
use crate::limits::Limits;
use crate::runtime::memory::Scratch;

/// This holds a matrix's flags, 32 axes, and a name far longer than MATLAB's 63 characters.
const START_BYTES: usize = 1024;

pub(super) struct Variable<'a> {
    pub name: String,
    element: Element<'a>,
    order: ByteOrder,
    /// The length of the matrix with its tag, if it is compressed.
    inflated_len: Option<usize>,
}

impl<'a> Variable<'a> {
    pub fn new(element: Element<'a>, order: ByteOrder) -> Result<Self> {
        let start = Start::of(element, order)?;
        Ok(Self {
            name: Matrix::parse(&start.bytes, order)?.name(),
            element,
            order,
            inflated_len: start.inflated_len,
        })
    }

    pub fn probe(&self, limits: &Limits) -> Option<Header> {
        if let Some(len) = self.inflated_len {
            self.check_inflated_len(len, limits).ok()?;
        }
        let start = Start::of(self.element, self.order).ok()?;
        let matrix = Matrix::parse(&start.bytes, self.order).ok()?;
        matrix.header(&self.name, limits).ok()
    }

    /// The whole matrix without its tag. `file` is what the variable was found in.
    pub fn contents(&self, file: &Bytes, limits: &Limits) -> Result<Bytes> {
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
    fn of(element: Element<'a>, order: ByteOrder) -> Result<Self> {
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
