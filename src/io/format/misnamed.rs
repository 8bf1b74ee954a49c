//! Telling a sound file under another format's name from a damaged one.

use crate::error::{Error, ErrorKind};

/// How a file starts, what it then is, and the extension under which that is read, if any.
const SIGNATURES: &[(&[u8], &str, Option<&str>)] = &[
    (b"\x93NUMPY", "an npy file", Some("npy")),
    (b"PK\x03\x04", "a zip, such as an npz", Some("npz")),
    (b"\x89HDF\r\n", "an HDF5 file", Some("h5")),
    (b"MATLAB ", "a MATLAB file", Some("mat")),
    (b"v/1\x01", "an OpenEXR file", Some("exr")),
    (b"\x89PNG\r\n", "a PNG", Some("png")),
    (b"\xff\xd8\xff", "a JPEG", Some("jpg")),
    (b"II*\0", "a TIFF", Some("tif")),
    (b"MM\0*", "a TIFF", Some("tif")),
    (b"PF4", "a PFM of four channels", None),
    (b"PF", "a PFM", Some("pfm")),
    (b"Pf", "a PFM", Some("pfm")),
    (b"PH\n", "a PFM of half floats", None),
    (b"Ph\n", "a PFM of half floats", None),
    (b"\0\0\0\x0cjP  ", "a picture in JPEG 2000", None),
    (b"\xff\x4f\xff\x51", "a picture in JPEG 2000", None),
    (b"\0\0\0\x0cJXL ", "a picture in JPEG XL", None),
    (b"\xff\x0a", "a picture in JPEG XL", None),
    (b"\x1f\x8b\x08", "compressed with gzip", None),
    (b"\x80\x02", "a pickle, which is never loaded", None),
    (b"\x80\x03", "a pickle, which is never loaded", None),
    (b"\x80\x04", "a pickle, which is never loaded", None),
    (b"\x80\x05", "a pickle, which is never loaded", None),
];

/// The error for a file that the format with these `extensions` has refused, if it starts as
/// another format does.
pub(super) fn misnamed(bytes: &[u8], extensions: &[&str]) -> Option<Error> {
    let mut signatures = SIGNATURES.iter();
    let &(_, what, extension) = signatures.find(|(start, ..)| bytes.starts_with(start))?;
    let help = match extension {
        Some(extension) if extensions.contains(&extension) => return None,
        Some(extension) => format!("give it the extension .{extension}"),
        None => "convert it to PNG or npy".to_owned(),
    };
    let cause = format!("despite its name, this is {what}");
    Some(Error::new(ErrorKind::Unsupported, cause).with_help(help))
}
