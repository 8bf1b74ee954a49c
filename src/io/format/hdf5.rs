//! HDF5, which also hides behind Spring's `.flo5` and `.dsp5`.
//!
//! The crate is given bytes and no way to open files, so it cannot follow a link out of the file.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use hdf5_reader::error::Error as Hdf5Error;
use hdf5_reader::filters::{FILTER_DEFLATE, FILTER_FLETCHER32, FILTER_SHUFFLE};
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::DataspaceType;
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use hdf5_reader::messages::layout::{ChunkIndexing, DataLayout};
use hdf5_reader::{
    ByteOrder, Dataset, Datatype, EnumMember, FilterRegistry, H5Type, Hdf5File, OpenOptions,
    RangeRequestStorage, SliceInfo, SliceInfoElem,
};

use super::interface::{FileView, check_expansion, required_methods};
use super::registry::extensions;
use super::{DecodeOptions, Format, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::RangedFile;
use crate::limits::Limits;
use crate::runtime::memory::Scratch;
use crate::runtime::threads;
use crate::wording;

/// Datasets are listed down to this many groups. Deeper ones can still be named by a key.
const DEEPEST_LISTING: usize = 32;

pub(super) struct Hdf5Format;

impl Format for Hdf5Format {
    required_methods!(extensions::HDF5);

    fn read_header(&self, file: &FileView<'_>, options: &DecodeOptions<'_>) -> Option<Header> {
        let bytes = file.whole()?;
        // The crate cannot borrow its input.
        let stored = chosen(Bytes::copy_from_slice(bytes), options).ok()?;
        Some(stored.header)
    }

    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        chosen(bytes, options)?.read()
    }

    fn read_keys(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Vec<String>> {
        Container::open(bytes, options.limits)?.paths()
    }
}

fn chosen(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<StoredArray> {
    chosen_in(&Container::open(bytes, options.limits)?, options)
}

/// A dataset that stays in its file, and may be larger than the limit on arrays.
pub(super) fn in_parts(file: RangedFile, options: &DecodeOptions<'_>) -> Result<StoredArray> {
    let (len, bound) = (file.len(), options.limits.array());
    let storage = RangeRequestStorage::new(len, move |start, count| {
        let range = start..start.saturating_add(count as u64);
        let bytes = (bound.admit(count as u64, "one chunk")).and_then(|_| file.read(range));
        Ok(bytes.map_err(std::io::Error::other)?.to_vec())
    });
    let open = |it| Hdf5File::from_storage_with_options(Arc::new(storage), it);
    guarded(|| {
        let mut container = Container::open_with(open, len, options.limits)?;
        container.is_read_by_rows = true;
        chosen_in(&container, options)
    })
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let damaged = |message| {
        Err(Error::corrupt(format!(
            "the HDF5 file is damaged ({message})"
        )))
    };
    threads::catching(work).unwrap_or_else(damaged)
}

fn chosen_in(container: &Container, options: &DecodeOptions<'_>) -> Result<StoredArray> {
    let path = match options.key {
        Some(key) => key.to_owned(),
        None => only_one(container.paths()?)?,
    };
    match container.find(&path, options.limits)? {
        Some(stored) => Ok(stored),
        None => Err(no_such_dataset(&path, &container.paths()?)),
    }
}

/// An open HDF5 file.
pub(super) struct Container {
    file: Hdf5File,
    file_len: u64,
    /// Whether the limit on arrays applies only to a row and a chunk.
    is_read_by_rows: bool,
}

impl Container {
    pub fn open(bytes: Bytes, limits: &Limits) -> Result<Self> {
        let len = bytes.len() as u64;
        Self::open_with(|options| Hdf5File::from_owner(bytes, options), len, limits)
    }

    fn open_with(
        open: impl FnOnce(OpenOptions) -> Result<Hdf5File, Hdf5Error>,
        file_len: u64,
        limits: &Limits,
    ) -> Result<Self> {
        let largest_array = limits.array().bytes.try_into().unwrap_or(usize::MAX);
        // Each chunk is read once, so a cache would only hold memory.
        let options = OpenOptions::default()
            .with_chunk_cache_bytes(0)
            .with_filter_registry(filters_with_lzf(largest_array))
            .with_max_chunk_bytes(largest_array)
            .with_max_object_header_bytes(largest_array.min(file_len as usize));
        let file = open(options).map_err(explain)?;
        let declared_len = file.superblock().eof_address;
        if declared_len > file_len {
            return Err(Error::corrupt(format!(
                "the HDF5 file is cut short: it has {file_len} of its {declared_len} bytes"
            )));
        }
        Ok(Self {
            file,
            file_len,
            is_read_by_rows: false,
        })
    }

    /// The paths of all datasets, in alphabetical order.
    pub fn paths(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        // A link may lead back to a group that it is in.
        let mut visited = HashSet::new();
        let mut waiting = vec![(String::new(), self.file.root_group().map_err(explain)?)];
        while let Some((prefix, group)) = waiting.pop() {
            if !visited.insert(group.address()) {
                continue;
            }
            if prefix.matches('/').count() > DEEPEST_LISTING {
                let cause = "the HDF5 file's groups are nested too deeply to be searched";
                return Err(Error::new(ErrorKind::Unsupported, cause)
                    .with_help("give the dataset's whole path as the task's \"key\""));
            }
            let (groups, datasets) = group.member_names().map_err(explain)?;
            for name in datasets {
                paths.push(format!("{prefix}{name}"));
            }
            for name in groups {
                let inner = group.group(&name).map_err(explain)?;
                waiting.push((format!("{prefix}{name}/"), inner));
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// The dataset at `path`, if there is one. It is an error if it cannot be read.
    pub fn find(&self, path: &str, limits: &Limits) -> Result<Option<StoredArray>> {
        match self.file.dataset(path) {
            Ok(dataset) => {
                let stored = StoredArray::new(self, dataset, limits)?;
                // Chunks that were never written take no room.
                check_expansion(stored.header.shape.iter().product(), self.file_len, limits)?;
                Ok(Some(stored))
            }
            Err(error) => match root_cause(&error) {
                Hdf5Error::DatasetNotFound(_) | Hdf5Error::GroupNotFound(_) => Ok(None),
                _ => Err(explain(error)),
            },
        }
    }
}

fn only_one(mut paths: Vec<String>) -> Result<String> {
    if paths.len() > 1 {
        let cause = format!(
            "the HDF5 file has the datasets {}",
            wording::quoted_list(&paths)
        );
        return Err(Error::new(ErrorKind::Missing, cause)
            .with_help("name one of them with the task's \"key\""));
    }
    paths.pop().ok_or_else(no_datasets)
}

fn no_such_dataset(path: &str, paths: &[String]) -> Error {
    if paths.is_empty() {
        return no_datasets();
    }
    let known = wording::quoted_list(paths);
    let cause = format!("the HDF5 file has no dataset {path:?}, but {known}");
    Error::new(ErrorKind::Missing, cause).with_help(
        "name one of them with the task's \"key\"; links to other files are never followed",
    )
}

fn no_datasets() -> Error {
    Error::new(ErrorKind::Missing, "the HDF5 file holds no dataset")
        .with_help("save one in the file itself; links to other files are never followed")
}

const READABLE_FILTERS: [u16; 4] = [
    FILTER_DEFLATE,
    FILTER_LZF,
    FILTER_SHUFFLE,
    FILTER_FLETCHER32,
];

/// HDF5's own bound on both the axes and the filters of a dataset.
const MOST_AXES_OR_FILTERS: usize = 32;

/// A dataset that is supported and within the limits.
pub(super) struct StoredArray {
    pub header: Header,
    dataset: Dataset,
    byte_order: ByteOrder,
    byte_len: usize,
}

impl StoredArray {
    fn new(container: &Container, dataset: Dataset, limits: &Limits) -> Result<Self> {
        let file = &container.file;
        let whole = match container.is_read_by_rows {
            true => &limits.array_bytes(u64::MAX),
            false => limits,
        };
        if has_old_layout(file, dataset.address()) {
            let error = unsupported("has the layout of an early HDF5 library (version 2)");
            return Err(error.with_help("save it again with a recent h5py or MATLAB"));
        }
        let element = ElementType::of(&dataset)?;
        if dataset.ndim() > MOST_AXES_OR_FILTERS {
            return Err(damaged("too many axes"));
        }
        let sides = dataset.shape().iter();
        let shape: Vec<usize> = sides
            .map(|&side| side.try_into().unwrap_or(usize::MAX))
            .collect();
        let stored = Self {
            byte_len: whole.array_size(&shape, element.dtype.size())?,
            header: Header::new(element.dtype, shape),
            byte_order: element.byte_order,
            dataset,
        };
        let object = file.get_or_parse_header(stored.dataset.address());
        for message in &object.map_err(explain)?.messages {
            stored.check(message, limits)?;
        }
        Ok(stored)
    }

    pub fn read(&self) -> Result<Array> {
        let mut elements = Scratch::new(self.byte_len)?;
        if self.byte_len > 0 {
            let result = self.dataset.read_raw_bytes_into(&mut elements);
            result.map_err(explain)?;
        }
        self.in_our_order(self.header.clone().into_array(elements.freeze())?)
    }

    pub fn read_row(&self, row: usize) -> Result<Array> {
        let header = Header::new(self.header.dtype, &self.header.shape[1..]);
        let range = |start: usize, end: usize| SliceInfoElem::Slice {
            start: start as u64,
            end: end as u64,
            step: 1,
        };
        let mut selections = vec![range(row, row + 1)];
        selections.extend(header.shape.iter().map(|&side| range(0, side)));
        let slice = SliceInfo { selections };
        let bytes = guarded(|| match header.dtype.size() {
            1 => self.raw_slice::<1>(&slice),
            2 => self.raw_slice::<2>(&slice),
            4 => self.raw_slice::<4>(&slice),
            _ => self.raw_slice::<8>(&slice),
        })?;
        self.in_our_order(header.into_array(bytes.into())?)
    }

    fn raw_slice<const BYTES: usize>(&self, slice: &SliceInfo) -> Result<Vec<u8>> {
        let elements = self.dataset.read_slice::<RawElement<BYTES>>(slice);
        let elements = Vec::from_iter(elements.map_err(explain)?.iter().map(|it| it.0));
        Ok(elements.into_flattened())
    }

    fn in_our_order(&self, array: Array) -> Result<Array> {
        match self.byte_order {
            ByteOrder::LittleEndian => Ok(array),
            ByteOrder::BigEndian => array.byte_swapped(),
        }
    }

    /// For its attributes.
    #[cfg(feature = "matlab")]
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    fn check(&self, message: &HdfMessage, limits: &Limits) -> Result<()> {
        match message {
            HdfMessage::ExternalFiles(_) => Err(unsupported("keeps its numbers in other files")),
            HdfMessage::Dataspace(space) if space.dataspace_type == DataspaceType::Null => {
                Err(unsupported("has no shape"))
            }
            HdfMessage::FilterPipeline(pipeline) => check_filters(&pipeline.filters),
            HdfMessage::DataLayout(message) => self.check_layout(&message.layout, limits),
            _ => Ok(()),
        }
    }

    fn check_layout(&self, layout: &DataLayout, limits: &Limits) -> Result<()> {
        match layout {
            DataLayout::Compact { data } => self.header.check_len(data.len() as u64, limits),
            // Its size has been held to the limit, where that applies.
            DataLayout::Contiguous { size, .. } => {
                self.header.check_len(*size, &limits.array_bytes(u64::MAX))
            }
            DataLayout::Chunked { chunk_indexing, .. } => {
                let chunk = self.dataset.chunks().unwrap_or_default();
                if chunk.len() != self.dataset.ndim() || chunk.is_empty() || chunk.contains(&0) {
                    return Err(damaged("chunks that do not fit its axes"));
                }
                let shape: Vec<usize> = chunk.iter().map(|&side| side as usize).collect();
                let allowed = limits.array_size(&shape, self.header.dtype.size());
                allowed.map_err(|error| error.within("one chunk"))?;
                self.check_chunk_numbers(&chunk, chunk_indexing.as_ref())
            }
        }
    }

    /// Two kinds of index number their chunks by the shape that the dataset may grow to. The crate
    /// goes by the present shape, and would put chunks in the wrong places where that differs.
    fn check_chunk_numbers(&self, chunk: &[u32], index: Option<&ChunkIndexing>) -> Result<()> {
        let Some(ChunkIndexing::FixedArray { .. } | ChunkIndexing::Implicit) = index else {
            return Ok(());
        };
        let shape = self.dataset.shape();
        let largest_shape = self.dataset.max_dims().unwrap_or(shape);
        // The first axis has no part in the numbers.
        for (axis, largest_side) in largest_shape.iter().enumerate().skip(1) {
            let chunk_side = u64::from(chunk[axis]);
            if largest_side.div_ceil(chunk_side) != shape[axis].div_ceil(chunk_side) {
                let error = unsupported("has room to grow along an axis other than its first");
                return Err(error.with_help("save it without a maxshape"));
            }
        }
        Ok(())
    }
}

/// An element as it is stored. The crate reads a slice only as some type, and has none for f16.
#[derive(Clone)]
struct RawElement<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> H5Type for RawElement<BYTES> {
    fn hdf5_type() -> Datatype {
        Datatype::FixedPoint {
            size: BYTES as u8,
            signed: false,
            byte_order: ByteOrder::LittleEndian,
        }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> Result<Self, Hdf5Error> {
        let short = || Hdf5Error::InvalidData("an element is cut short".to_owned());
        bytes.first_chunk().copied().map(Self).ok_or_else(short)
    }

    fn element_size(_: &Datatype) -> usize {
        BYTES
    }

    fn decode_vec(raw: &[u8], _: &Datatype, count: usize) -> Option<Result<Vec<Self>, Hdf5Error>> {
        let elements = raw.as_chunks().0.get(..count)?;
        Some(Ok(elements.iter().copied().map(Self).collect()))
    }
}

fn check_filters(filters: &[FilterDescription]) -> Result<()> {
    if filters.len() > MOST_AXES_OR_FILTERS {
        return Err(damaged("too many filters"));
    }
    for filter in filters {
        if !READABLE_FILTERS.contains(&filter.id) {
            return Err(unsupported(match &filter.name {
                Some(name) => format!("is compressed by the filter {name:?}"),
                None => format!("is compressed by the filter with the number {}", filter.id),
            }));
        }
    }
    Ok(())
}

fn damaged(what: &str) -> Error {
    Error::corrupt(format!("the HDF5 dataset declares {what}"))
}

/// Where a datatype message has the number of bits in use. Its version, flags, size and the
/// offset of those bits come before.
const PRECISION_AT: usize = 10;

/// Where the message of a float has the number of bits in its exponent.
const EXPONENT_BITS_AT: usize = 13;

/// How a dataset stores one element.
#[derive(Clone, Copy)]
struct ElementType {
    dtype: Dtype,
    byte_order: ByteOrder,
}

impl ElementType {
    fn of(dataset: &Dataset) -> Result<Self> {
        match dataset.dtype() {
            Datatype::Enum { base, members } => {
                let mut element = Self::of_integer(base)?;
                if element.dtype.size() == 1 && is_boolean(members) {
                    element.dtype = Dtype::Bool;
                }
                Ok(element)
            }
            &Datatype::FloatingPoint { size, byte_order } => {
                let dtype = float_dtype(size, &full_width_message(dataset, size)?)?;
                Ok(Self { dtype, byte_order })
            }
            integer @ &Datatype::FixedPoint { size, .. } => {
                full_width_message(dataset, size)?;
                Self::of_integer(integer)
            }
            Datatype::String { .. } | Datatype::VarLen { .. } => {
                Err(unsupported("holds text, or lists of varying length"))
            }
            Datatype::Compound { .. } => Err(unsupported("holds records or complex numbers")),
            _ => Err(unsupported("does not hold plain numbers")),
        }
    }

    fn of_integer(datatype: &Datatype) -> Result<Self> {
        let &Datatype::FixedPoint {
            size,
            signed,
            byte_order,
        } = datatype
        else {
            return Err(unsupported("does not hold plain numbers"));
        };
        let letter = if signed { 'i' } else { 'u' };
        match Dtype::from_numpy_code(&format!("{letter}{size}")) {
            Some(dtype) => Ok(Self { dtype, byte_order }),
            None => Err(unsupported(format!("holds integers of {size} bytes"))),
        }
    }
}

/// HDF5 has no booleans, so h5py writes them as this enumeration.
fn is_boolean(members: &[EnumMember]) -> bool {
    let is =
        |member: &EnumMember, name: &str, value: u8| member.name == name && member.value == [value];
    matches!(members, [no, yes] if is(no, "FALSE", 0) && is(yes, "TRUE", 1))
}

/// The datatype as it is stored, if its numbers use all their bits. The crate takes that for
/// granted, and would misread an integer of 12 bits.
fn full_width_message(dataset: &Dataset, size: u8) -> Result<Vec<u8>> {
    let message = dataset.raw_datatype().map_err(explain)?;
    let all_bits = u16::from(size) * 8;
    if message.get(PRECISION_AT..PRECISION_AT + 2) != Some(&all_bits.to_le_bytes()[..]) {
        return Err(unsupported("holds numbers that do not fill their bytes"));
    }
    Ok(message)
}

/// The crate tells only a float's size, which is the same for f16 and bf16.
fn float_dtype(size: u8, message: &[u8]) -> Result<Dtype> {
    match (size, message.get(EXPONENT_BITS_AT)) {
        (2, Some(5)) => Ok(Dtype::F16),
        (2, Some(8)) => Ok(Dtype::BF16),
        (4, Some(8)) => Ok(Dtype::F32),
        (8, Some(11)) => Ok(Dtype::F64),
        _ => Err(unsupported(format!("holds unusual floats of {size} bytes"))),
    }
}

/// Early HDF5 libraries wrote only this version of an object's header.
const HEADER_VERSION: u8 = 1;

/// What comes before the messages of such a header.
const PREFIX_BYTES: usize = 16;

/// Where that prefix has the length of the messages.
const MESSAGES_LEN_AT: usize = 8;

const LAYOUT_MESSAGE: u16 = 8;
const MISREAD_LAYOUT_VERSION: u8 = 2;

/// Whether the dataset whose header lies at `address` has the layout of those libraries.
///
/// The crate takes the fields of its version 2 from the wrong places, and does not tell the
/// version. A valid file would then seem damaged, or to have chunks of billions of elements.
fn has_old_layout(file: &Hdf5File, address: u64) -> bool {
    layout_version(file, address) == Some(MISREAD_LAYOUT_VERSION)
}

/// It looks only in the first block of the header, where a new dataset gets its layout.
fn layout_version(file: &Hdf5File, address: u64) -> Option<u8> {
    let prefix = file.storage().read_range(address, PREFIX_BYTES).ok()?;
    let prefix: &[u8] = prefix.as_ref();
    if prefix.first() != Some(&HEADER_VERSION) {
        return None;
    }
    let messages_len = u32::from_le_bytes(*prefix.get(MESSAGES_LEN_AT..)?.first_chunk()?);
    let start = address + PREFIX_BYTES as u64;
    let messages = file
        .storage()
        .read_range(start, messages_len as usize)
        .ok()?;

    let mut rest: &[u8] = messages.as_ref();
    loop {
        // A message is its type, the length of its body, four bytes of flags, and the body.
        let (message_type, after_type) = rest.split_first_chunk::<2>()?;
        let (len, after_len) = after_type.split_first_chunk::<2>()?;
        let (_, after_flags) = after_len.split_first_chunk::<4>()?;
        let (body, after_body) = after_flags.split_at_checked(u16::from_le_bytes(*len).into())?;
        if u16::from_le_bytes(*message_type) == LAYOUT_MESSAGE {
            return body.first().copied();
        }
        rest = after_body;
    }
}

/// LZF is the fast compression that h5py brings. The crate for it is deprecated.
const FILTER_LZF: u16 = 32000;

/// The length in a token's first byte that says that another byte adds to it.
const LONG_MATCH: usize = 7;

/// The crate's filters, and LZF for chunks of up to `most_bytes`.
fn filters_with_lzf(most_bytes: usize) -> FilterRegistry {
    let mut filters = FilterRegistry::new();
    filters.register(
        FILTER_LZF,
        Box::new(move |_, stored, _| {
            let invalid = || Hdf5Error::DecompressionError("invalid LZF".to_owned());
            decompress_lzf(stored, most_bytes).ok_or_else(invalid)
        }),
    );
    filters
}

/// Each token starts with three bits of a length and five of a number. With no length, that number
/// counts the bytes that follow as they are. Otherwise it starts the distance to bytes to repeat.
fn decompress_lzf(mut stored: &[u8], most_bytes: usize) -> Option<Vec<u8>> {
    let next_byte = |stored: &mut &[u8]| stored.split_off_first().map(|&byte| usize::from(byte));
    let mut out = Vec::with_capacity(stored.len());
    while let Some(token) = next_byte(&mut stored) {
        let (mut len, number) = (token / 32, token % 32);
        if len == 0 {
            out.extend_from_slice(stored.split_off(..=number)?);
        } else {
            if len == LONG_MATCH {
                len += next_byte(&mut stored)?;
            }
            let distance = number * 256 + next_byte(&mut stored)? + 1;
            let start = out.len().checked_sub(distance)?;
            let end = out.len() + len + 2;
            // The repeated bytes may include those that are being written.
            while out.len() < end {
                let count = (end - out.len()).min(out.len() - start);
                out.extend_from_within(start..start + count);
            }
        }
        if out.len() > most_bytes {
            return None;
        }
    }
    Some(out)
}

const SAVE_PLAINLY: &str =
    "save a dataset of plain numbers in the file itself, with gzip, LZF or no compression";

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("the HDF5 dataset {what}")).with_help(SAVE_PLAINLY)
}

fn root_cause(mut error: &Hdf5Error) -> &Hdf5Error {
    while let Hdf5Error::Context { source, .. } = error {
        error = source;
    }
    error
}

/// The crate calls any unknown number unsupported. Only those that HDF5 defines are no damage.
fn explain(error: Hdf5Error) -> Error {
    const VIRTUAL_LAYOUT: u8 = 3;
    const COMPLEX_CLASS: u8 = 11;
    // A failed read of a file that is not in memory is no damage.
    if let Hdf5Error::Io(failure) = root_cause(&error)
        && let Some(own) = failure.get_ref().and_then(|it| it.downcast_ref::<Error>())
    {
        return own.clone();
    }
    let explained = match root_cause(&error) {
        Hdf5Error::InvalidMagic => Error::corrupt("this is not an HDF5 file"),
        Hdf5Error::UnsupportedLayoutClass(VIRTUAL_LAYOUT) => {
            unsupported("is virtual, or lies beside one that is")
        }
        Hdf5Error::UnsupportedDatatypeClass(COMPLEX_CLASS) => unsupported("holds complex numbers"),
        Hdf5Error::UnsupportedFilter(_) | Hdf5Error::UnsupportedEncoding(_) => {
            unsupported(format!("cannot be read ({error})"))
        }
        _ => Error::corrupt(format!("the HDF5 file is damaged ({error})")),
    };
    explained.with_source(error)
}
