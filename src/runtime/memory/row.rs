//! Rows of floats that start on a cache line, so that no vector straddles two.

use std::ops::{Deref, DerefMut};

use super::pages::CACHE_LINE;
use super::zeroed;
use crate::error::Result;

const FLOATS_PER_LINE: usize = CACHE_LINE / size_of::<f32>();

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; FLOATS_PER_LINE]);

#[derive(Default)]
pub(crate) struct Row {
    lines: Vec<CacheLine>,
    len: usize,
}

impl Row {
    pub fn zeroed(len: usize) -> Result<Self> {
        let lines = zeroed(len.div_ceil(FLOATS_PER_LINE))?;
        Ok(Self { lines, len })
    }
}

impl Deref for Row {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl DerefMut for Row {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}
