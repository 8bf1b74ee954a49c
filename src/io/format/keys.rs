//! The keys of the arrays in a file that can hold several.

use bytes::Bytes;

use super::{DecodeOptions, Found, blaming_the_file, cam, json, npz, text};

/// What a task's `key` can name in the file called `path`. A damaged file has none.
pub(crate) fn keys(path: &str, bytes: Bytes, options: &DecodeOptions<'_>) -> Vec<String> {
    let Some((Found::BuiltIn(format), _)) = options.formats.find(path) else {
        return Vec::new();
    };
    let keys = blaming_the_file(|| match format.extensions[0] {
        "npz" => npz::keys(&bytes),
        "json" => json::keys(&bytes, options.limits),
        "txt" => text::keys(&bytes),
        #[cfg(feature = "hdf5")]
        "h5" => super::hdf5::Container::open(bytes, options.limits)?.paths(),
        #[cfg(feature = "matlab")]
        "mat" => super::matlab::keys(bytes, options),
        "cam" => Ok(cam::KEYS.map(str::to_owned).into()),
        _ => Ok(Vec::new()),
    });
    keys.unwrap_or_default()
}
