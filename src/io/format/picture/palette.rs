//! The colours of a picture whose pixels are indices.

pub(super) const OPAQUE: u8 = u8::MAX;

/// The colour of each index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Palette {
    pub colors: Vec<[u8; 3]>,
    /// The opacity of the first colours; the others are opaque. Empty for a picture without alpha.
    pub alphas: Vec<u8>,
}

impl Palette {
    /// An opaque palette from the red, green and blue of each colour.
    pub fn from_rgb(bytes: &[u8]) -> Self {
        let (colors, _) = bytes.as_chunks::<3>();
        Self {
            colors: colors.to_vec(),
            alphas: Vec::new(),
        }
    }

    pub(super) fn is_grey(&self) -> bool {
        let is_grey = |&[red, green, blue]: &[u8; 3]| red == green && green == blue;
        self.colors.iter().all(is_grey)
    }

    /// Whether it is opaque and each index is its own grey.
    pub(super) fn is_identity(&self) -> bool {
        let is_own_grey = |(index, color): (usize, &[u8; 3])| color.map(usize::from) == [index; 3];
        self.alphas.is_empty() && self.colors.iter().enumerate().all(is_own_grey)
    }

    /// An index past the end is black, as in PNG.
    pub(super) fn rgba(&self, index: u8) -> [u8; 4] {
        let index = usize::from(index);
        let [red, green, blue] = self.colors.get(index).copied().unwrap_or_default();
        let alpha = self.alphas.get(index).copied().unwrap_or(OPAQUE);
        [red, green, blue, alpha]
    }
}
