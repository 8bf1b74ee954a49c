//! A pass that has run once to find the mean of its colours, and whose result is wanted again.

use bytemuck::{cast_slice, cast_slice_mut};

use super::color::MeanGrey;
use super::planes::{self, EmitPlanes, PlanarRow};
use super::{Band, Pass};
use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::geometry::Size;
use crate::runtime::memory::{Row, Scratch};

pub(super) enum Measured {
    /// Running it again is faster than writing its result to memory and reading that back.
    Repeated(Box<Pass>),
    /// The three planes of the first row, then those of the second, and so on.
    Kept { rows: Scratch, size: Size },
}

impl Measured {
    /// Runs `pass`, and also gives the mean brightness of its result.
    pub fn run(pass: &Pass, source: &Band) -> Result<(Self, f32)> {
        let mut sum = MeanGrey::new(pass.size().width)?;
        let measured = if pass.is_cheap_to_repeat(source) {
            pass.planes(source, &mut |row| sum.add(row))?;
            Self::Repeated(Box::new(pass.clone()))
        } else {
            Self::keep(pass, source, &mut |row| sum.add(row))?
        };
        Ok((measured, sum.get()))
    }

    fn keep(pass: &Pass, source: &Band, emit: EmitPlanes<'_>) -> Result<Self> {
        let size = pass.size();
        let mut rows = room_for_colors(size)?;
        let mut unwritten = cast_slice_mut(&mut rows).chunks_exact_mut(size.width);
        pass.planes(source, &mut |row| {
            for (plane, kept) in row.iter().zip(&mut unwritten) {
                kept.copy_from_slice(plane);
            }
            emit(row);
        })?;
        Ok(Self::Kept { rows, size })
    }

    fn size(&self) -> Size {
        match self {
            Self::Repeated(pass) => pass.size(),
            Self::Kept { size, .. } => *size,
        }
    }

    /// Gives `emit` each row of the result as planes.
    pub fn planes(&self, source: &Band, emit: EmitPlanes<'_>) -> Result<()> {
        let (rows, size) = match self {
            Self::Repeated(pass) => return pass.planes(source, emit),
            Self::Kept { rows, size } => (rows, size),
        };
        let mut row = PlanarRow::new(size.width)?;
        let mut unread = cast_slice(rows).chunks_exact(size.width);
        for _ in 0..size.height {
            for (plane, kept) in row.pixels().into_iter().zip(&mut unread) {
                plane.copy_from_slice(kept);
            }
            emit(row.pixels());
        }
        Ok(())
    }

    /// Gives `emit` each row of the result, channels last.
    pub fn numbers(&self, source: &Band, mut emit: impl FnMut(&mut [f32])) -> Result<()> {
        let mut pixels = Row::zeroed(3 * self.size().width)?;
        self.planes(source, &mut |row| {
            planes::join(row, &mut pixels);
            emit(&mut pixels);
        })
    }

    /// The whole result, for a pass that does not take its pixels in order.
    pub fn to_band(&self, source: &Band) -> Result<Band> {
        let Size { height, width } = self.size();
        let mut memory = room_for_colors(self.size())?;
        let mut unwritten = cast_slice_mut(&mut memory).chunks_exact_mut(3 * width);
        self.planes(source, &mut |row| {
            if let Some(pixels) = unwritten.next() {
                planes::join(row, pixels);
            }
        })?;
        let array = Array::from_bytes(Dtype::F32, vec![height, width, 3], memory.freeze())?;
        Ok(Band::whole(array.into()))
    }
}

fn room_for_colors(size: Size) -> Result<Scratch> {
    Scratch::new(size.pixels() * size_of::<[f32; 3]>())
}
