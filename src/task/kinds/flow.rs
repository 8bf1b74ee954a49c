use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::{Geometry, Representation, draw};
use crate::wording;

/// Optical flow in pixels, with holes: `(H, W, 2)`, x to the right and y down.
#[derive(Clone, Debug)]
#[must_use]
pub struct Flow {
    name: String,
    encoding: Option<Encoding>,
}

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    Kitti,
}

const KITTI_ZERO: f32 = 32768.0;
const KITTI_STEPS: f32 = 64.0;

impl Flow {
    /// Flow that is stored as it is.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            encoding: None,
        }
    }

    /// Flow in KITTI's 16-bit PNGs: (stored − 32768) / 64, with no data where the third channel is 0.
    pub fn kitti(self) -> Self {
        Self {
            encoding: Some(Encoding::Kitti),
            ..self
        }
    }

    pub(super) fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            encoding: keys.optional("encoding")?,
        })
    }
}

impl Representation for Flow {
    super::built_in!(channels: 2);

    fn geometry(&self) -> Geometry {
        Geometry::image()
            .with_holes()
            .in_pixels(Some(0), Some(1))
            .signed(Some(0), Some(1))
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        let found = || format!("{} {}", stored.dtype(), wording::shape(stored.shape()));
        match (self.encoding, stored.dtype(), stored.shape()) {
            (Some(Encoding::Kitti), Dtype::U16, &[height, width, 3]) => {
                let flow = |&[u, v, known]: &[f32; 3]| {
                    [u, v].map(|x| {
                        if known == 0.0 {
                            f32::NAN
                        } else {
                            (x - KITTI_ZERO) / KITTI_STEPS
                        }
                    })
                };
                Values::new(
                    stored
                        .to_vec()?
                        .as_chunks()
                        .0
                        .iter()
                        .flat_map(flow)
                        .collect(),
                    [height, width, 2],
                )
            }
            (Some(Encoding::Kitti), ..) => Err(Error::shape(format!(
                "KITTI flow is uint16 (H, W, 3), not {}",
                found()
            ))
            .with_help(
                "a program that saves 8 bits has spoilt it, or \"encoding\" does not belong here",
            )),
            (None, Dtype::U16, [_, _, 3]) => Err(Error::shape(format!(
                "flow is (H, W, 2), not {}",
                found()
            ))
            .with_help("if this is KITTI's format, add \"encoding\": \"kitti\" to the task")),
            // PFM cannot hold two channels, so flow is stored there with a third that is zero.
            (None, Dtype::F32, &[height, width, 3])
                if stored
                    .to_vec::<f32>()?
                    .iter()
                    .skip(2)
                    .step_by(3)
                    .all(|&x| x == 0.0) =>
            {
                Ok(stored
                    .strided(0, &[(height, 3 * width as isize), (width, 3), (2, 1)])?
                    .into())
            }
            (None, ..) => Ok(stored.into()),
        }
    }

    fn encode(&self, values: &Values) -> Result<Array> {
        let Some(Encoding::Kitti) = self.encoding else {
            return values.to_array();
        };
        let [height, width] = values.size()?;
        let step = |x: f32| (x * KITTI_STEPS + KITTI_ZERO) as u16;
        let stored = |&[u, v]: &[f32; 2]| [step(u), step(v), u16::from(!u.is_nan())];
        Array::new(
            values
                .to_f32()?
                .as_chunks()
                .0
                .iter()
                .flat_map(stored)
                .collect(),
            [height, width, 3],
        )
    }

    /// From rest to the speed that nearly all pixels stay below.
    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        let [_, fast] = draw::percentiles(
            values
                .to_f32()?
                .as_chunks()
                .0
                .iter()
                .map(|&[u, v]| u.hypot(v)),
            0.01,
        );
        Ok([0.0, fast.max(1e-6)])
    }

    fn draw(&self, values: &Values, range: [f32; 2]) -> Result<Array> {
        draw::paint(values, |flow| {
            let speed = draw::fraction(flow[0].hypot(flow[1]), range);
            wheel(flow[1].atan2(flow[0])).map(|hue| draw::byte(1.0 - speed * (1.0 - hue)))
        })
    }
}

/// The Middlebury colour wheel (Baker et al.): red to the right, then yellow down, blue left and violet up.
fn wheel(angle: f32) -> [f32; 3] {
    // Each corner of the colour cube, with the number of steps from it to the next.
    const CORNERS: [([f32; 3], f32); 6] = [
        ([1., 0., 0.], 15.),
        ([1., 1., 0.], 6.),
        ([0., 1., 0.], 4.),
        ([0., 1., 1.], 11.),
        ([0., 0., 1.], 13.),
        ([1., 0., 1.], 6.),
    ];
    let mut step = (angle / std::f32::consts::TAU).rem_euclid(1.0) * 54.0;
    for (corner, (from, steps)) in CORNERS.into_iter().enumerate() {
        if step <= steps {
            let to = CORNERS[(corner + 1) % 6].0;
            return [0, 1, 2]
                .map(|channel| from[channel] + (to[channel] - from[channel]) * step / steps);
        }
        step -= steps;
    }
    CORNERS[0].0
}
