//! The key `select`: which of a stored array's channels a task keeps.

use super::MAX_CHANNELS;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::runtime::memory::Scratch;
use crate::wording;

/// Indices along the last axis of a stored array, in the order that they are kept in.
#[derive(Clone, Debug)]
pub(crate) struct Selection(pub Vec<usize>);

impl Selection {
    pub fn validate(&self) -> Result<()> {
        let has_fitting_length = (1..=MAX_CHANNELS).contains(&self.0.len());
        if has_fitting_length && self.stored_channels() <= MAX_CHANNELS {
            return Ok(());
        }
        let cause = format!("\"select\" needs 1 to {MAX_CHANNELS} indices, each below that number");
        Err(Error::config(cause).with_help("list the channels to keep, such as [1, 0]"))
    }

    /// The fewest channels that a stored array must have.
    fn stored_channels(&self) -> usize {
        let highest = self.0.iter().copied().max().unwrap_or(0);
        highest.saturating_add(1)
    }

    /// The kept channels of a stored array.
    pub fn apply(&self, stored: Array, is_image: bool, limits: &Limits) -> Result<Array> {
        let channels = Channels::of(&stored, is_image);
        if self.stored_channels() > channels.count {
            let cause = format!(
                "\"select\" asks for channel {}, but the shape is {}",
                self.stored_channels() - 1,
                wording::shape(stored.shape())
            );
            let help = "count channels from 0; if they are stored first, add \"layout\": \"chw\"";
            return Err(Error::shape(cause).with_help(help));
        }
        if self.0.iter().copied().eq(0..channels.count) {
            return Ok(stored);
        }
        channels.gather(&self.0, limits)
    }

    /// An array in which the selection finds `kept`, if there is one. The channels that it passes
    /// over repeat the first.
    pub fn invert(&self, kept: Array, is_image: bool, limits: &Limits) -> Result<Array> {
        let channels = Channels::of(&kept, is_image);
        let mut sources = vec![0; self.stored_channels()];
        for (channel, &stored) in self.0.iter().enumerate().take(channels.count) {
            sources[stored] = channel;
        }
        channels.gather(&sources, limits)
    }
}

/// An array, seen as pixels of some channels.
struct Channels<'a> {
    array: &'a Array,
    /// The shape without the channels.
    pixel_axes: &'a [usize],
    count: usize,
}

impl<'a> Channels<'a> {
    fn of(array: &'a Array, is_image: bool) -> Self {
        let shape = array.shape();
        let is_grey_image = is_image && shape.len() == 2;
        let (pixel_axes, count) = match shape.split_last() {
            Some((&count, pixel_axes)) if !is_grey_image => (pixel_axes, count),
            _ => (shape, 1),
        };
        Self {
            array,
            pixel_axes,
            count,
        }
    }

    /// A new array of the channels `wanted`, in the same dtype.
    fn gather(&self, wanted: &[usize], limits: &Limits) -> Result<Array> {
        let dtype = self.array.dtype();
        let shape = [self.pixel_axes, &[wanted.len()]].concat();
        let mut bytes = Scratch::new(limits.array_size(&shape, dtype.size())?)?;
        match dtype.size() {
            1 => self.copy::<1>(wanted, &mut bytes),
            2 => self.copy::<2>(wanted, &mut bytes),
            4 => self.copy::<4>(wanted, &mut bytes),
            _ => self.copy::<8>(wanted, &mut bytes),
        }
        Array::from_bytes(dtype, shape, bytes.freeze())
    }

    /// `SIZE` is the bytes of an element. As a constant, it makes each copy one instruction.
    fn copy<const SIZE: usize>(&self, wanted: &[usize], out: &mut [u8]) {
        let (elements, _) = self.array.bytes().as_chunks::<SIZE>();
        let (out, _) = out.as_chunks_mut::<SIZE>();
        let pixels = elements.chunks_exact(self.count);
        for (out, pixel) in out.chunks_exact_mut(wanted.len()).zip(pixels) {
            for (element, &channel) in out.iter_mut().zip(wanted) {
                *element = pixel[channel];
            }
        }
    }
}
