//! One column of plain values or lists through all row groups, and which bytes hold each row.
//!
//! Only the footer is read at first. A row group's pages are found when one of its rows is needed.
//! Once a page of files without compression has been read, each of its rows is one read.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaData;

use super::pages::PageDecoder;
use super::thrift::PageHeader;
use super::{damaged, guarded};
use crate::error::Result;
use crate::io::source::RangedFile;
use crate::io::table::{Cell, PageCache, TableRequest};
use crate::runtime::cache::lock;

/// A row group's column of no more bytes is read at once, without looking for its pages.
const SMALL_CHUNK_BYTES: u64 = 256 << 10;

/// A page's header mostly takes a few dozen bytes, but old writers put two whole values into it.
const HEADER_REQUEST_BYTES: [u64; 3] = [1 << 10, 64 << 10, 16 << 20];

/// Larger pages take turns, so that memory does not grow with the number of threads.
const LARGE_PAGE_BYTES: u64 = 16 << 20;
static LARGE_PAGES: [Mutex<()>; 4] = [const { Mutex::new(()) }; 4];

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

pub(super) struct Leaf {
    file: RangedFile,
    decoder: PageDecoder,
    chunks: Vec<Chunk>,
    cache: Arc<PageCache>,
    /// It tells its pages from others in the cache.
    number: u64,
    plain_bytes: u64,
}

/// The column in one row group.
struct Chunk {
    rows: Range<usize>,
    bytes: Range<u64>,
    compression: Compression,
    has_nulls: bool,
    pages: OnceLock<ChunkPages>,
}

struct ChunkPages {
    dictionary: Option<Range<u64>>,
    runs: Vec<PageRun>,
}

/// One page, or all of a chunk's if they are few bytes or if their lists may span them.
struct PageRun {
    rows: Range<usize>,
    bytes: Range<u64>,
    /// Where each row's file lies, once it is known that all lie there as they are.
    places: OnceLock<Vec<Range<u64>>>,
}

impl Leaf {
    pub fn new(
        file: &RangedFile,
        metadata: &ParquetMetaData,
        index: usize,
        request: TableRequest<'_>,
    ) -> Result<Self> {
        let schema = metadata.file_metadata().schema_descr();
        let decoder = PageDecoder::new(schema, index, *request.limits);
        let (mut chunks, mut first_row, mut plain_bytes) = (Vec::new(), 0, 0_u64);
        for group in metadata.row_groups().iter().filter(|it| it.num_rows() > 0) {
            let column = group.columns().get(index);
            let column = column.ok_or_else(|| damaged("a row group lacks a column"))?;
            // Some writers give 0 for a dictionary that is not there.
            let dictionary = column.dictionary_page_offset().filter(|&start| start > 0);
            let start = dictionary.unwrap_or(column.data_page_offset()) as u64;
            let end = start.saturating_add(column.compressed_size() as u64);
            let has_all_rows = decoder.has_lists() || column.num_values() == group.num_rows();
            if end > file.len() || !has_all_rows {
                return Err(damaged("its footer contradicts itself"));
            }
            let nulls = column.statistics().and_then(|it| it.null_count_opt());
            let rows = first_row..first_row + group.num_rows() as usize;
            first_row = rows.end;
            plain_bytes = plain_bytes.saturating_add(column.uncompressed_size() as u64);
            chunks.push(Chunk {
                rows,
                bytes: start..end,
                compression: column.compression(),
                has_nulls: nulls != Some(0) && column.column_descr().max_def_level() > 0,
                pages: OnceLock::new(),
            });
        }
        Ok(Self {
            file: file.clone(),
            decoder,
            chunks,
            cache: request.pages.clone(),
            number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed),
            plain_bytes,
        })
    }

    pub fn holds_files(&self) -> bool {
        self.decoder.holds_files()
    }

    /// What its pages take once they are decompressed, as the footer says.
    pub fn plain_bytes(&self) -> u64 {
        self.plain_bytes
    }

    pub fn is_compressed(&self) -> bool {
        let mut chunks = self.chunks.iter();
        chunks.any(|chunk| chunk.compression != Compression::UNCOMPRESSED)
    }

    pub fn may_be_null(&self, row: usize) -> bool {
        self.chunk_of(row).has_nulls
    }

    fn chunk_of(&self, row: usize) -> &Chunk {
        &self.chunks[self.chunks.partition_point(|it| it.rows.end <= row)]
    }

    pub fn for_each(&self, mut visit: impl FnMut(&Cell) -> Result<()>) -> Result<()> {
        for chunk in &self.chunks {
            let pages = self.pages_of(chunk)?;
            for run in &pages.runs {
                let (cells, _) = self.decode(chunk, pages, run)?;
                cells.iter().try_for_each(&mut visit)?;
            }
        }
        Ok(())
    }

    pub fn get(&self, row: usize) -> Result<Cell> {
        let chunk = self.chunk_of(row);
        let pages = self.pages_of(chunk)?;
        let run = &pages.runs[pages.runs.partition_point(|it| it.rows.end <= row)];
        let index = row - run.rows.start;
        if run.places.get().is_none() {
            let cells = self.cache.get((self.number, run.bytes.start), || {
                let (cells, bytes) = self.decode(chunk, pages, run)?;
                Ok(match run.places.get() {
                    Some(_) => (Arc::default(), size_of::<PageRun>()),
                    None => (cells.into(), bytes),
                })
            })?;
            if let Some(cell) = cells.get(index) {
                return Ok(cell.clone());
            }
        }
        match run.places.get().map(|places| places[index].clone()) {
            Some(place) if !place.is_empty() => self.file.read(place).map(Cell::File),
            _ => Ok(Cell::Null),
        }
    }

    fn pages_of<'a>(&self, chunk: &'a Chunk) -> Result<&'a ChunkPages> {
        if let Some(pages) = chunk.pages.get() {
            return Ok(pages);
        }
        let pages = self.find_pages(chunk).map_err(in_rows(&chunk.rows))?;
        Ok(chunk.pages.get_or_init(|| pages))
    }

    fn find_pages(&self, chunk: &Chunk) -> Result<ChunkPages> {
        let mut pages = ChunkPages {
            dictionary: None,
            runs: Vec::new(),
        };
        let mut add_run = |rows, bytes| {
            let places = OnceLock::new();
            pages.runs.push(PageRun {
                rows,
                bytes,
                places,
            });
        };
        if self.decoder.has_lists() || chunk.bytes.end - chunk.bytes.start <= SMALL_CHUNK_BYTES {
            add_run(chunk.rows.clone(), chunk.bytes.clone());
            return Ok(pages);
        }
        let (mut row, mut start) = (chunk.rows.start, chunk.bytes.start);
        while row < chunk.rows.end {
            let header = self.header_at(start..chunk.bytes.end)?;
            let bytes = start..start.saturating_add(header.span());
            let is_too_long =
                !header.is_dictionary && header.values > (chunk.rows.end - row) as u64;
            if bytes.end > chunk.bytes.end || is_too_long {
                return Err(damaged("a page is longer than its row group"));
            }
            start = bytes.end;
            if header.is_dictionary {
                pages.dictionary = Some(bytes);
            } else if header.values > 0 {
                add_run(row..row + header.values as usize, bytes);
                row += header.values as usize;
            }
        }
        Ok(pages)
    }

    fn header_at(&self, bytes: Range<u64>) -> Result<PageHeader> {
        for len in HEADER_REQUEST_BYTES {
            let start = self
                .file
                .read(bytes.start..bytes.end.min(bytes.start + len))?;
            if let Some(header) = PageHeader::parse(&start) {
                return Ok(header);
            }
        }
        Err(damaged("the header of a page cannot be read"))
    }

    /// The cells of a run, and about the bytes that they keep alive. It notes their places.
    fn decode(
        &self,
        chunk: &Chunk,
        pages: &ChunkPages,
        run: &PageRun,
    ) -> Result<(Vec<Cell>, usize)> {
        let len_of = |bytes: &Range<u64>| bytes.end - bytes.start;
        let len = len_of(&run.bytes) + pages.dictionary.as_ref().map_or(0, len_of);
        let turn = &LARGE_PAGES[(run.bytes.start + self.number) as usize % LARGE_PAGES.len()];
        let _turn = (len > LARGE_PAGE_BYTES).then(|| lock(turn));

        let mut fetched: Vec<(u64, Bytes)> = Vec::new();
        let mut fetch = |bytes: &Range<u64>| {
            self.decoder
                .limits()
                .array()
                .admit(len_of(bytes), "a page")?;
            let stored = self.file.read(bytes.clone())?;
            fetched.push((bytes.start, stored.clone()));
            guarded(|| self.decoder.pages_in(stored, chunk.compression))
        };
        let mut decode = || {
            let mut all = fetch(&run.bytes)?;
            if let Some(dictionary) = &pages.dictionary
                && all.iter().any(PageDecoder::needs_dictionary)
            {
                all.splice(..0, fetch(dictionary)?);
            }
            guarded(|| self.decoder.cells(all, run.rows.len()))
        };
        let (cells, bytes) = decode().map_err(in_rows(&run.rows))?;

        let place_of = |cell: &Cell| match cell {
            Cell::Null => Some(0..0),
            Cell::File(file) => fetched.iter().find_map(|(start, stored)| {
                let offset = file.as_ptr().addr().checked_sub(stored.as_ptr().addr())?;
                let start = (offset < stored.len()).then(|| start + offset as u64)?;
                Some(start..start + file.len() as u64)
            }),
            _ => None,
        };
        if self.holds_files()
            && let Some(places) = cells.iter().map(place_of).collect()
        {
            run.places.get_or_init(|| places);
        }
        Ok((cells, bytes))
    }
}

fn in_rows(rows: &Range<usize>) -> impl Fn(crate::Error) -> crate::Error {
    move |error| error.within(format!("rows {} to {}", rows.start, rows.end - 1))
}
