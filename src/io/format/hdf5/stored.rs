//! One dataset: the checks that come before any memory is allocated, and then its elements.

use hdf5_reader::filters::{FILTER_DEFLATE, FILTER_FLETCHER32, FILTER_SHUFFLE};
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::DataspaceType;
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use hdf5_reader::messages::layout::{ChunkIndexing, DataLayout};
use hdf5_reader::{ByteOrder, Dataset, Hdf5File};

use super::element::ElementType;
use super::lzf::FILTER_LZF;
use super::old_layout::has_old_layout;
use super::refusal::{explain, unsupported};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::format::Header;
use crate::limits::Limits;
use crate::runtime::memory::Scratch;

const READABLE_FILTERS: [u16; 4] = [
    FILTER_DEFLATE,
    FILTER_LZF,
    FILTER_SHUFFLE,
    FILTER_FLETCHER32,
];

/// HDF5's own bound on both the axes and the filters of a dataset.
const MOST_AXES_OR_FILTERS: usize = 32;

/// A dataset that is supported and within the limits.
pub(in crate::io::format) struct StoredArray {
    pub header: Header,
    dataset: Dataset,
    byte_order: ByteOrder,
    byte_len: usize,
}

impl StoredArray {
    pub(super) fn new(file: &Hdf5File, dataset: Dataset, limits: &Limits) -> Result<Self> {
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
            byte_len: limits.array_size(&shape, element.dtype.size())?,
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
        let array = self.header.clone().into_array(elements.freeze())?;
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
            DataLayout::Contiguous { size, .. } => self.header.check_len(*size, limits),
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
