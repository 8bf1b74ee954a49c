//! The formats that predictions are written in.

use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::io::format;

/// A format for [`Writer::format`](super::Writer::format).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFormat {
    /// As `numpy.save` writes it.
    Npy,
    /// As `numpy.savez_compressed` writes it.
    Npz,
    /// PNG with 8 bits for each of one to four channels.
    Png8,
    /// PNG with 16 bits for each of one to four channels.
    Png16,
    /// Middlebury's format for optical flow.
    Flo,
    /// A portable float map, of one to three channels.
    Pfm,
}

impl FileFormat {
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::Png8 | Self::Png16 => "png",
            Self::Flo => "flo",
            Self::Pfm => "pfm",
        }
    }

    /// The only dtype that it holds, unless it holds any.
    pub(super) fn dtype(self) -> Option<Dtype> {
        match self {
            Self::Npy | Self::Npz => None,
            Self::Png8 => Some(Dtype::U8),
            Self::Png16 => Some(Dtype::U16),
            Self::Flo | Self::Pfm => Some(Dtype::F32),
        }
    }

    pub(super) fn is_png(self) -> bool {
        matches!(self, Self::Png8 | Self::Png16)
    }

    /// The PNG that holds this dtype, or else npy.
    pub(super) fn png_or_npy(dtype: Dtype) -> Self {
        match dtype {
            Dtype::Bool | Dtype::U8 => Self::Png8,
            Dtype::U16 => Self::Png16,
            _ => Self::Npy,
        }
    }

    /// The contents of a file. An npz has the array under `key`.
    pub(super) fn contents(self, array: &Array, key: Option<&str>) -> Result<Vec<u8>> {
        let deflate = true;
        match self {
            Self::Npy => format::write("prediction.npy", array, key, deflate),
            Self::Npz => format::write("prediction.npz", array, key, deflate),
            Self::Png8 | Self::Png16 => format::write_png(array),
            Self::Flo => format::write_flo(array),
            Self::Pfm => format::write_pfm(array),
        }
    }
}
