//! Noticing a dataset whose layout has version 2, as early HDF5 libraries wrote it.
//!
//! The crate takes the fields of that version from the wrong places, and does not tell the version.
//! A valid file would then seem damaged, or to have chunks of billions of elements.

use hdf5_reader::Hdf5File;

/// Those libraries wrote only this version of an object's header.
const HEADER_VERSION: u8 = 1;

/// What comes before the messages of such a header.
const PREFIX_BYTES: usize = 16;

/// Where that prefix has the length of the messages.
const MESSAGES_LEN_AT: usize = 8;

const LAYOUT_MESSAGE: u16 = 8;
const MISREAD_LAYOUT_VERSION: u8 = 2;

/// Whether the dataset whose header lies at `address` has that layout.
pub(super) fn has_old_layout(file: &Hdf5File, address: u64) -> bool {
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
