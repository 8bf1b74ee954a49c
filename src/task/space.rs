//! The spaces that depth can be delivered in.

/// What is delivered for a depth. It is applied after the steps and before normalization.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Space {
    /// The depth itself.
    #[default]
    Linear,
    /// Its natural logarithm. Depth that is not positive becomes a hole.
    Log,
    /// 1 / depth. Depth that is not positive becomes a hole.
    Inverse,
}

impl Space {
    /// Takes depths into this space.
    pub(crate) fn apply(self, depths: &mut [f32]) {
        let convert = match self {
            Self::Linear => return,
            Self::Log => f32::ln,
            Self::Inverse => f32::recip,
        };
        for depth in depths {
            let is_known = *depth > 0.0 && depth.is_finite();
            *depth = if is_known { convert(*depth) } else { f32::NAN };
        }
    }
}
