//! Rows of floats that start on a cache line, so that no vector straddles two.

use std::ops::{Deref, DerefMut};

use super::zeroed;
use crate::error::Result;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; 16]);

pub(crate) struct Row {
    lines: Vec<CacheLine>,
    len: usize,
}

impl Row {
    pub fn zeroed(len: usize) -> Result<Self> {
        Ok(Self {
            lines: zeroed(len.div_ceil(16))?,
            len,
        })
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
