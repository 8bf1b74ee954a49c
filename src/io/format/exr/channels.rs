//! Which channels of an OpenEXR file a task reads, in which order, and as which dtype.

use std::collections::HashSet;

use exr::meta::attribute::SampleType;
use exr::meta::header::Header as Part;

use crate::array::Dtype;
use crate::error::{Error, ErrorKind, Result};
use crate::wording;

const COLOR_ORDER: [&str; 4] = ["R", "G", "B", "A"];

pub(super) struct Channel {
    /// The layer, if there is one, and the channel's own name, as in `diffuse.R`.
    name: String,
    pub dtype: Dtype,
    /// The bytes that one pixel takes in the channels that are stored before this one.
    pub bytes_before: usize,
}

impl Channel {
    fn own_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// The name up to and with its last dot.
    fn layer(&self) -> &str {
        &self.name[..self.name.len() - self.own_name().len()]
    }

    fn color_index(&self) -> Option<usize> {
        let is_own_name = |color: &&str| color.eq_ignore_ascii_case(self.own_name());
        COLOR_ORDER.iter().position(is_own_name)
    }
}

/// The channels that become the array.
pub(super) struct Selection {
    /// The index of the part that they are in.
    pub part: usize,
    pub channels: Vec<Channel>,
}

impl Selection {
    /// All channels of the only part, or those of the part, layer or channel that `key` names.
    pub fn new(parts: &[Part], key: Option<&str>) -> Result<Self> {
        let mut found = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let mut channels = channels_of(part);
            if let Some(key) = key {
                channels.retain(|channel| is_named_by(key, part, channel));
            }
            if !channels.is_empty() {
                found.push(Self {
                    part: index,
                    channels: in_delivered_order(channels),
                });
            }
        }
        match (found.len(), key) {
            (1, _) => Ok(found.remove(0)),
            (0, Some(key)) => Err(no_such_key(key, parts)),
            (0, None) => Err(super::damaged("it has no channels")),
            _ => Err(several_parts(parts)),
        }
    }

    /// The smallest dtype that holds the values of every channel exactly.
    pub fn dtype(&self) -> Dtype {
        let first = self.channels[0].dtype;
        if self.channels.iter().all(|channel| channel.dtype == first) {
            first
        } else if self.channels.iter().all(|channel| channel.dtype.is_float()) {
            Dtype::F32
        } else {
            Dtype::F64
        }
    }

    /// Whether the channels are R, G and B, with or without A.
    pub fn is_a_picture(&self) -> bool {
        let mut channels = self.channels.iter().enumerate();
        self.channels.len() >= 3
            && channels.all(|(index, channel)| channel.color_index() == Some(index))
    }
}

fn channels_of(part: &Part) -> Vec<Channel> {
    let mut channels = Vec::new();
    let mut bytes_before = 0;
    for stored in &part.channels.list {
        let dtype = match stored.sample_type {
            SampleType::F16 => Dtype::F16,
            SampleType::F32 => Dtype::F32,
            SampleType::U32 => Dtype::U32,
        };
        channels.push(Channel {
            name: String::from_utf8_lossy(stored.name.as_slice()).into_owned(),
            dtype,
            bytes_before,
        });
        bytes_before += dtype.size();
    }
    channels
}

fn name_of(part: &Part) -> Option<String> {
    let name = part.own_attributes.layer_name.as_ref()?;
    Some(String::from_utf8_lossy(name.as_slice()).into_owned())
}

/// A key may start with the name of the part, or leave it out.
fn is_named_by(key: &str, part: &Part, channel: &Channel) -> bool {
    let starts_with_key = |name: &str| match name.strip_prefix(key) {
        Some(rest) => rest.is_empty() || rest.starts_with('.'),
        None => false,
    };
    starts_with_key(&channel.name)
        || name_of(part).is_some_and(|part| starts_with_key(&format!("{part}.{}", channel.name)))
}

/// Alphabetical order, except that a layer with an R starts with R, G, B and A. In other layers,
/// such as one of A, B and C, those letters are not colours.
fn in_delivered_order(mut channels: Vec<Channel>) -> Vec<Channel> {
    let reds = channels.iter().filter(|red| red.color_index() == Some(0));
    let color_layers: HashSet<String> = reds.map(|red| red.layer().to_owned()).collect();
    channels.sort_by_cached_key(|channel| match channel.color_index() {
        Some(index) if color_layers.contains(channel.layer()) => {
            (channel.layer().to_owned(), index)
        }
        _ => (channel.name.clone(), 0),
    });
    channels
}

fn no_such_key(key: &str, parts: &[Part]) -> Error {
    let mut names = Vec::new();
    for part in parts {
        names.extend(name_of(part));
        names.extend(channels_of(part).into_iter().map(|channel| channel.name));
    }
    let cause = format!(
        "it has no part, layer or channel {key:?}, only {}",
        wording::list(names)
    );
    Error::new(ErrorKind::Missing, cause).with_help("name one of them with the task's \"key\"")
}

fn several_parts(parts: &[Part]) -> Error {
    let names = wording::list(parts.iter().filter_map(name_of));
    let cause = format!("reading several parts of an OpenEXR file is not supported: {names}");
    Error::new(ErrorKind::Unsupported, cause).with_help("name one of them with the task's \"key\"")
}
