//! Which format an extension stands for.

use std::fmt;
use std::sync::Arc;

use super::Format;
use super::built_in::{BuiltIn, Precedence};
use crate::runtime::digest::Digest;

/// The built-in formats, and those that a user has added.
#[derive(Clone, Default)]
pub(crate) struct Formats {
    /// The newest is first, so that it replaces any other of its extension.
    own: Vec<Arc<dyn Format>>,
}

/// The built-in formats alone.
pub(crate) static BUILT_IN_FORMATS: Formats = Formats { own: Vec::new() };

#[derive(Clone, Copy)]
pub(super) enum Found<'a> {
    BuiltIn(&'static BuiltIn),
    Own(&'a dyn Format),
}

impl Formats {
    pub fn add(&mut self, format: Arc<dyn Format>) {
        self.own.insert(0, format);
    }

    /// A path's stem and its extension as the format spells it, if that is a known one.
    pub fn split<'p>(&self, path: &'p str) -> Option<(&'p str, &str)> {
        let (stem, _) = path.rsplit_once('.')?;
        let (_, extension) = self.find(path)?;
        Some((stem, extension))
    }

    pub fn precedence(&self, path: &str) -> Option<Precedence> {
        match BUILT_IN_FORMATS.find(path) {
            Some((Found::BuiltIn(format), _)) if format.precedence != Precedence::Text => {
                Some(format.precedence)
            }
            // A user's format for text need not be one for a few numbers.
            _ => match self.find(path)? {
                (Found::BuiltIn(format), _) => Some(format.precedence),
                (Found::Own(_), _) => Some(Precedence::Fallback),
            },
        }
    }

    /// Whether a user's format reads this file.
    pub fn is_own(&self, path: &str) -> bool {
        matches!(self.find(path), Some((Found::Own(_), _)))
    }

    pub fn is_picture(&self, path: &str) -> bool {
        matches!(self.find(path), Some((Found::BuiltIn(format), _)) if format.is_picture())
    }

    /// The known extensions, for messages.
    pub fn extensions(&self) -> String {
        let built_in = BuiltIn::all().iter().flat_map(|format| format.extensions);
        let mut all: Vec<&str> = built_in.copied().collect();
        for format in &self.own {
            all.extend(format.extensions());
        }
        all.join(", ")
    }

    /// A hash of the user's formats, unless one has no fingerprint and so may have changed unseen.
    pub fn fingerprint(&self) -> Option<u64> {
        let mut digest = Digest::default();
        for format in &self.own {
            let text = Some(format.fingerprint()).filter(|text| !text.is_empty())?;
            digest = digest.text(&format.extensions().join(" ")).text(&text);
        }
        Some(digest.finish())
    }

    /// The format that a path's extension names, and its own spelling of that.
    pub(super) fn find(&self, path: &str) -> Option<(Found<'_>, &str)> {
        let (_, extension) = path.rsplit_once('.')?;
        for format in &self.own {
            if let Some(spelling) = spelling_among(format.extensions(), extension) {
                return Some((Found::Own(&**format), spelling));
            }
        }
        BuiltIn::all().iter().find_map(|format| {
            let spelling = spelling_among(format.extensions, extension)?;
            Some((Found::BuiltIn(format), spelling))
        })
    }
}

fn spelling_among<'a>(known: &[&'a str], extension: &str) -> Option<&'a str> {
    let mut spellings = known.iter().map(|known| known.trim_start_matches('.'));
    spellings.find(|spelling| spelling.eq_ignore_ascii_case(extension))
}

impl fmt::Debug for Formats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extensions = self.own.iter().flat_map(|format| format.extensions());
        f.debug_list().entries(extensions).finish()
    }
}
