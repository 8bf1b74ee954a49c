//! Conventions for where a camera's x, y and z point.

use std::fmt::{self, Write};
use std::str::FromStr;

use glam::DMat3;

use crate::error::{Error, Result};

/// The letters for this crate's x, y and z, and for the opposite of each.
const LETTERS: [(char, char); 3] = [('r', 'l'), ('d', 'u'), ('f', 'b')];

/// Where a stored x, y and z point, as seen from the camera.
///
/// It is written as one letter for each: `r` or `l` (right, left), `d` or `u` (down, up), and `f`
/// or `b` (forward, back).
///
/// ```
/// use candle_multitask::Axes;
///
/// let north_east_down: Axes = "frd".parse()?;
/// assert_eq!(north_east_down.matrix(), [[0., 1., 0.], [0., 0., 1.], [1., 0., 0.]]);
/// assert_eq!(Axes::OPENGL.to_string(), "rub");
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Axes([Axis; 3]);

/// Where one stored axis points.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Axis {
    /// It lies along this crate's x (0), y (1) or z (2).
    along: u8,
    is_reversed: bool,
}

impl Axis {
    const RIGHT: Self = Self::along(0);
    const DOWN: Self = Self::along(1);
    const FORWARD: Self = Self::along(2);
    const ALL: [Self; 6] = [
        Self::RIGHT,
        Self::RIGHT.reversed(),
        Self::DOWN,
        Self::DOWN.reversed(),
        Self::FORWARD,
        Self::FORWARD.reversed(),
    ];

    const fn along(along: u8) -> Self {
        Self {
            along,
            is_reversed: false,
        }
    }

    const fn reversed(self) -> Self {
        Self {
            is_reversed: !self.is_reversed,
            ..self
        }
    }

    fn index(self) -> usize {
        self.along.into()
    }

    fn letter(self) -> char {
        let (same, opposite) = LETTERS[self.index()];
        if self.is_reversed { opposite } else { same }
    }

    fn from_letter(letter: char) -> Option<Self> {
        let letter = letter.to_ascii_lowercase();
        Self::ALL.into_iter().find(|axis| axis.letter() == letter)
    }
}

impl Axes {
    /// `rdf`: right, down and forward. Values are delivered in these axes.
    pub const OPENCV: Self = Self([Axis::RIGHT, Axis::DOWN, Axis::FORWARD]);

    /// `rub`: right, up and back, as in OpenGL, Blender and NeRF.
    pub const OPENGL: Self = Self([Axis::RIGHT, Axis::DOWN.reversed(), Axis::FORWARD.reversed()]);

    /// All 48, of which 24 are right-handed. The first is `rdf`.
    pub fn all() -> impl Iterator<Item = Self> {
        let mut all = Vec::new();
        for x in Axis::ALL {
            for y in Axis::ALL {
                for z in Axis::ALL {
                    all.extend(Self::new([x, y, z]));
                }
            }
        }
        all.into_iter()
    }

    /// The matrix, by rows, that takes a vector in these axes to one in `rdf`.
    pub fn matrix(self) -> [[f64; 3]; 3] {
        let mut rows = [[0.0; 3]; 3];
        for (column, axis) in self.0.into_iter().enumerate() {
            rows[axis.index()][column] = if axis.is_reversed { -1.0 } else { 1.0 };
        }
        rows
    }

    /// Whether a rotation, with no mirror, takes these axes to `rdf`.
    pub fn is_right_handed(self) -> bool {
        self.to_rdf().determinant() > 0.0
    }

    /// As [`matrix`](Self::matrix).
    pub(crate) fn to_rdf(self) -> DMat3 {
        DMat3::from_cols_array_2d(&self.matrix()).transpose()
    }

    /// The axes whose matrix undoes that of these.
    pub(crate) fn inverse(self) -> Self {
        let mut inverse = self.0;
        for (along, axis) in (0..).zip(self.0) {
            inverse[axis.index()] = Axis { along, ..axis };
        }
        Self(inverse)
    }

    /// For each stored axis, whether it lies along x (0), y (1) or z (2) of `rdf`.
    pub(crate) fn indices(self) -> [usize; 3] {
        self.0.map(Axis::index)
    }

    /// For each stored axis, whether it points left, up or back.
    pub(crate) fn are_reversed(self) -> [bool; 3] {
        self.0.map(|axis| axis.is_reversed)
    }

    /// `None` if two of them lie along one line.
    fn new(axes: [Axis; 3]) -> Option<Self> {
        let [x, y, z] = axes.map(|axis| axis.along);
        (x != y && y != z && z != x).then_some(Self(axes))
    }

    fn from_letters(text: &str) -> Option<Self> {
        let axes: Option<Vec<_>> = text.trim().chars().map(Axis::from_letter).collect();
        Self::new(axes?.try_into().ok()?)
    }
}

const HOW_TO_WRITE: &str = "say where x, y and z point with one letter each of r/l, d/u and f/b, \
                            such as \"rdf\" for OpenCV or \"rub\" for OpenGL";

/// `rdf`.
impl Default for Axes {
    fn default() -> Self {
        Self::OPENCV
    }
}

/// Three letters, in either case.
impl FromStr for Axes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_letters(text).ok_or_else(|| {
            Error::config(format!("\"axes\" cannot be {text:?}")).with_help(HOW_TO_WRITE)
        })
    }
}

impl<'de> serde::Deserialize<'de> for Axes {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::from_letters(&text).ok_or_else(|| serde::de::Error::custom(HOW_TO_WRITE))
    }
}

/// Three letters in lower case, as in a manifest.
impl fmt::Display for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for axis in self.0 {
            f.write_char(axis.letter())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Axes({self})")
    }
}
