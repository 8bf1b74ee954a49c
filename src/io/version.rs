//! The version numbers of the formats that this crate stores.

use crate::error::{Error, ErrorKind, Result};

/// One kind of stored file. Each kind has its own number, so that they can change one at a time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredFormat {
    /// What the file is for. Checksummed files store this name, so it never changes.
    pub name: &'static str,
    /// The version that this release writes. It reads every version from 1 up to this one.
    pub version: u64,
}

impl StoredFormat {
    /// Refuses a version that this release cannot read.
    pub fn check(self, found: u64) -> Result<()> {
        if (1..=self.version).contains(&found) {
            return Ok(());
        }
        let readable = match self.version {
            1 => "version 1".to_owned(),
            newest => format!("versions 1 to {newest}"),
        };
        let cause = format!("it has version {found}, and this release reads {readable}");
        Err(Error::new(ErrorKind::Unsupported, cause).with_help("upgrade candle-multitask"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_from_one_to_the_newest_are_read() {
        let format = StoredFormat {
            name: "test",
            version: 2,
        };
        let readable = [0, 1, 2, 3].map(|found| format.check(found).is_ok());
        assert_eq!(readable, [false, true, true, false]);
        assert_eq!(
            format.check(3).unwrap_err().cause(),
            "it has version 3, and this release reads versions 1 to 2"
        );
    }
}
