//! The square of pixels that a JPEG codes as one.

/// The pixels along each side of a block.
pub(super) const SIDE: usize = 8;

/// The coefficients of a block, row by row.
pub(super) type Block = [i16; SIDE * SIDE];
