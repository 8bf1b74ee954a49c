//! From the bytes of pages to cells. Each declared size is checked before the crate sees it.

use std::sync::Arc;

use bytes::Bytes;
use half::f16;
use parquet::basic::{Compression, ConvertedType, Encoding, LogicalType, Repetition, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::damaged;
use super::thrift::PageHeader;
use crate::error::{Error, ErrorKind, Result};
use crate::io::table::Cell;
use crate::limits::Limits;

/// What a value takes on its way into a cell.
const BYTES_PER_VALUE: u64 = size_of::<Cell>() as u64;

/// Decodes the pages of one column.
pub(super) struct PageDecoder {
    column: ColumnDescPtr,
    /// For each list that a value lies in, the level of definition from which that has an item.
    list_levels: Vec<i16>,
    limits: Limits,
}

impl PageDecoder {
    pub fn new(schema: &SchemaDescriptor, index: usize, limits: Limits) -> Self {
        let column = schema.column(index);
        let (mut level, mut list_levels) = (0, Vec::new());
        let mut field = Some(schema.get_column_root(index));
        let mut inner_names = column.path().parts().iter().skip(1);
        while let Some(outer) = field {
            let info = outer.get_basic_info();
            let repetition = info.has_repetition().then(|| info.repetition());
            level += i16::from(repetition.is_some_and(|it| it != Repetition::REQUIRED));
            list_levels.extend((repetition == Some(Repetition::REPEATED)).then_some(level));
            let name = inner_names.next().filter(|_| outer.is_group());
            field = name
                .and_then(|name| outer.get_fields().iter().find(|it| it.name() == name))
                .map(Arc::as_ref);
        }
        Self {
            column,
            list_levels,
            limits,
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn has_lists(&self) -> bool {
        self.column.max_rep_level() > 0
    }

    /// Whether each cell is bytes that stand for no text or number.
    pub fn holds_files(&self) -> bool {
        self.column.physical_type() == Type::BYTE_ARRAY
            && self.column.converted_type() == ConvertedType::NONE
            && !self.has_lists()
    }

    pub fn needs_dictionary(page: &Page) -> bool {
        let encoding = page.encoding();
        matches!(
            encoding,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
        )
    }

    /// The decompressed pages in `stored`.
    pub fn pages_in(&self, mut stored: Bytes, compression: Compression) -> Result<Vec<Page>> {
        let (mut pages, mut plain_bytes, mut values) = (Vec::new(), 0_u64, 0_u64);
        while !stored.is_empty() {
            let header = PageHeader::parse(&stored).filter(|it| it.span() <= stored.len() as u64);
            let header = header.ok_or_else(|| damaged("the header of a page cannot be read"))?;
            plain_bytes = plain_bytes.saturating_add(header.plain_bytes);
            values = values.saturating_add(header.values);
            let bound = self.limits.array();
            bound.admit(plain_bytes, "a page")?;
            let what = format_args!("a page of {values} values");
            bound.admit(values.saturating_mul(BYTES_PER_VALUE), what)?;
            let page = stored.split_to(header.span() as usize);
            pages.extend(self.decompress(page, header, compression)?);
        }
        // pyarrow may write an empty page, which the crate takes for the end.
        pages.retain(|page| page.num_values() > 0 || page.is_dictionary_page());
        Ok(pages)
    }

    fn decompress(
        &self,
        stored: Bytes,
        header: PageHeader,
        codec: Compression,
    ) -> Result<Option<Page>> {
        let is_gzip = matches!(codec, Compression::GZIP(_));
        if matches!(codec, Compression::BROTLI(_) | Compression::LZO) {
            return Err(unsupported("are compressed with Brotli or LZO"));
        }
        let chunk = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(if is_gzip {
                Compression::UNCOMPRESSED
            } else {
                codec
            })
            .set_total_compressed_size(stored.len() as i64)
            .build();
        let reader = SerializedPageReader::new(Arc::new(stored), &chunk.map_err(damaged)?, 0, None);
        let page = reader.and_then(|mut reader| reader.get_next_page());
        let Some(mut page) = page.map_err(damaged)? else {
            return Ok(None);
        };
        // The crate would allocate for as many values as these declare inside the page.
        if let Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY = page.encoding() {
            return Err(unsupported(&format!(
                "have the encoding {}",
                page.encoding()
            )));
        }
        if is_gzip {
            gunzip(&mut page, header.plain_bytes as usize)?;
        }
        Ok(Some(page))
    }

    /// The cells of `rows` rows, and about the bytes that they keep alive.
    pub fn cells(&self, pages: Vec<Page>, rows: usize) -> Result<(Vec<Cell>, usize)> {
        let buffers: Vec<Bytes> = pages.iter().map(|page| page.buffer().clone()).collect();
        let file_of = |bytes: &[u8]| {
            let page = buffers
                .iter()
                .find(|it| it.as_ptr_range().contains(&bytes.as_ptr()));
            page.map_or(Cell::Null, |page| Cell::File(page.slice_ref(bytes)))
        };
        let converted = self.column.converted_type();
        let is_half = self.column.logical_type_ref() == Some(&LogicalType::Float16);
        let of_integer = |number: i128| match converted {
            ConvertedType::DECIMAL => {
                Cell::Float(number as f64 / 10_f64.powi(self.column.type_scale()))
            }
            ConvertedType::UINT_32 => Cell::Integer((number as u32).into()),
            ConvertedType::UINT_64 if number < 0 => Cell::Text((number as u64).to_string()),
            _ => Cell::Integer(number as i64),
        };
        let of_bytes = |bytes: &[u8]| match (converted, bytes) {
            (ConvertedType::DECIMAL, [first, rest @ ..]) if bytes.len() <= size_of::<i128>() => {
                let more = |number: i128, &byte: &u8| number << 8 | i128::from(byte);
                Ok(of_integer(rest.iter().fold((*first as i8).into(), more)))
            }
            (_, &[low, high]) if is_half => Ok(Cell::Float(f16::from_le_bytes([low, high]).into())),
            (ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON, _) => {
                let text = str::from_utf8(bytes).map_err(damaged)?;
                Ok(Cell::Text(text.to_owned()))
            }
            (_, []) => Ok(Cell::Null),
            _ => Ok(file_of(bytes)),
        };

        use ColumnReader::*;
        let reader = get_column_reader(self.column.clone(), Box::new(Pages(pages.into_iter())));
        let (cells, bytes) = match reader {
            BoolColumnReader(it) => self.rows(it, rows, |&it| Ok(Cell::Integer(it.into()))),
            Int32ColumnReader(it) => self.rows(it, rows, |&it| Ok(of_integer(it.into()))),
            Int64ColumnReader(it) => self.rows(it, rows, |&it| Ok(of_integer(it.into()))),
            Int96ColumnReader(it) => self.rows(it, rows, |it| Ok(Cell::Integer(it.to_nanos()))),
            FloatColumnReader(it) => self.rows(it, rows, |&it| Ok(Cell::Float(it.into()))),
            DoubleColumnReader(it) => self.rows(it, rows, |&it| Ok(Cell::Float(it))),
            ByteArrayColumnReader(it) => self.rows(it, rows, |it| of_bytes(it.data())),
            FixedLenByteArrayColumnReader(it) => self.rows(it, rows, |it| of_bytes(it.data())),
        }?;
        let pages = buffers.iter().map(Bytes::len).sum::<usize>();
        Ok((cells, bytes + if self.holds_files() { pages } else { 0 }))
    }

    /// Puts the values into their rows and lists, by their levels. It also counts their bytes.
    fn rows<T: DataType>(
        &self,
        mut reader: ColumnReaderImpl<T>,
        rows: usize,
        cell_of: impl Fn(&T::T) -> Result<Cell>,
    ) -> Result<(Vec<Cell>, usize)> {
        let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let read = reader.read_records(
            rows + 1,
            Some(&mut defined),
            Some(&mut repeated),
            &mut values,
        );
        let (_, _, levels) = read.map_err(damaged)?;
        let misfit = || damaged("a page does not have the rows that are declared");

        let (mut cells, mut values, mut bytes) = (Vec::new(), values.iter(), 0);
        for index in 0..levels {
            let defined = defined.get(index).copied().unwrap_or(0);
            let depth = repeated.get(index).map_or(0, |&depth| depth as usize);
            let mut cell = Cell::Null;
            if defined == self.column.max_def_level() {
                cell = cell_of(values.next().ok_or_else(misfit)?)?;
            }
            // A dictionary may repeat a long text any number of times.
            bytes += size_of::<Cell>()
                + if let Cell::Text(text) = &cell {
                    text.len()
                } else {
                    0
                };
            self.limits.array().admit(bytes as u64, "a page")?;
            for &level in self
                .list_levels
                .get(depth..)
                .ok_or_else(misfit)?
                .iter()
                .rev()
            {
                cell = match level - defined {
                    ..=0 => Cell::List(vec![cell]),
                    1 => Cell::List(Vec::new()),
                    _ => Cell::Null,
                };
            }
            let mut list = &mut cells;
            for _ in 0..depth {
                let Some(Cell::List(inner)) = list.last_mut() else {
                    return Err(misfit());
                };
                list = inner;
            }
            list.push(cell);
        }
        if cells.len() != rows {
            return Err(misfit());
        }
        Ok((cells, bytes))
    }
}

/// The crate would inflate for as long as the data goes on.
fn gunzip(page: &mut Page, len: usize) -> Result<()> {
    let (buffer, plain) = match page {
        Page::DataPageV2 {
            is_compressed: false,
            ..
        } => return Ok(()),
        Page::DataPageV2 {
            buf,
            def_levels_byte_len,
            rep_levels_byte_len,
            ..
        } => (buf, (*def_levels_byte_len + *rep_levels_byte_len) as usize),
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
    };
    let (levels, stored) = buffer.split_at(plain);
    let mut all = vec![0; len];
    all[..plain].copy_from_slice(levels);
    if plain < len {
        let inflated = libdeflater::Decompressor::new().gzip_decompress(stored, &mut all[plain..]);
        if inflated.map_err(damaged)? != len - plain {
            return Err(damaged("a page is shorter than it declares"));
        }
    }
    *buffer = all.into();
    Ok(())
}

fn unsupported(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("its pages {what}"))
        .with_help("write the file again with pyarrow's defaults")
}

/// Pages that have been checked and decompressed already.
struct Pages(std::vec::IntoIter<Page>);

impl Iterator for Pages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Ok)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        Ok(self.0.next())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        Ok(self.0.as_slice().first().map(|page| PageMetadata {
            num_rows: None,
            num_levels: Some(page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}
