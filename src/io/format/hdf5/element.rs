//! HDF5's datatypes as dtypes.

use hdf5_reader::{ByteOrder, Dataset, Datatype, EnumMember};

use super::refusal::{explain, unsupported};
use crate::array::Dtype;
use crate::error::Result;

/// Where a datatype message has the number of bits in use. Its version, flags, size and the
/// offset of those bits come before.
const PRECISION_AT: usize = 10;

/// Where the message of a float has the number of bits in its exponent.
const EXPONENT_BITS_AT: usize = 13;

/// How a dataset stores one element.
#[derive(Clone, Copy)]
pub(super) struct ElementType {
    pub dtype: Dtype,
    pub byte_order: ByteOrder,
}

impl ElementType {
    pub fn of(dataset: &Dataset) -> Result<Self> {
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
