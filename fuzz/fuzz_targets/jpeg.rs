//! JPEG, with Huffman or arithmetic codes. Whole and cropped reads must agree with `zune-jpeg`.
//!
//! The baseline decoder needs AVX2, so this target refuses an x86-64 processor without it.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use candle_multitask::transform::Crop;
use candle_multitask::{Array, ErrorKind, Limits, MultiTaskReader, Npz, Task};
use candle_multitask_fuzz::put;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

const MOST_BYTES: usize = 1 << 18;
const FILE: &str = "compared/0.jpg";

#[derive(Clone, Copy)]
struct Rectangle {
    top: usize,
    left: usize,
    height: usize,
    width: usize,
}

impl Rectangle {
    const fn new([top, left]: [usize; 2], [height, width]: [usize; 2]) -> Self {
        Self {
            top,
            left,
            height,
            width,
        }
    }
}

/// They start and end at the edges of blocks, and beside them.
const CROPS: [Rectangle; 4] = [
    Rectangle::new([0, 0], [1, 3]),
    Rectangle::new([0, 1], [16, 15]),
    Rectangle::new([7, 9], [10, 8]),
    Rectangle::new([16, 16], [15, 17]),
];

/// Opening takes far longer than reading, so the readers stay and only their file changes.
static GREY: LazyLock<Readers> = LazyLock::new(|| Readers::new(1));
static COLOR: LazyLock<Readers> = LazyLock::new(|| Readers::new(3));

struct Readers {
    whole: MultiTaskReader,
    cropped: [MultiTaskReader; CROPS.len()],
}

impl Readers {
    fn new(channels: usize) -> Self {
        Self {
            whole: open(channels, None),
            cropped: CROPS.map(|crop| open(channels, Some(crop))),
        }
    }
}

fn open(channels: usize, crop: Option<Rectangle>) -> MultiTaskReader {
    let beside = put("compared/readme", b"");
    let folder = beside.parent().and_then(Path::parent).unwrap();
    let task = Task::new(Npz::new("x", channels)).with_exif(false);
    let mut builder = MultiTaskReader::builder(folder)
        .task(task.with_files("compared/{id}.jpg"))
        .limits(Limits::default().array_bytes(4 * MOST_BYTES as u64));
    if let Some(crop) = crop {
        builder = builder.transform(Crop::new([crop.left, crop.top], [crop.height, crop.width]));
    }
    builder.threads(1).no_cache().build().unwrap()
}

fn read(reader: &MultiTaskReader) -> Result<Vec<f32>, ErrorKind> {
    let sample = reader.get(0).map_err(|error| error.kind())?;
    let array = Array::from_tensor(sample.get("x").unwrap()).unwrap();
    Ok(array.to_vec().unwrap())
}

/// What `zune-jpeg` makes of a file whose headers it accepts.
struct Reference {
    height: usize,
    width: usize,
    channels: usize,
    /// `None` if it refuses the rest.
    pixels: Option<Vec<u8>>,
}

impl Reference {
    fn decode(file: &[u8]) -> Option<Self> {
        let lenient = DecoderOptions::default().set_strict_mode(false);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), lenient);
        decoder.decode_headers().ok()?;
        let (width, height) = decoder.dimensions()?;
        let colors = match decoder.input_colorspace()? {
            ColorSpace::Luma => ColorSpace::Luma,
            _ => ColorSpace::RGB,
        };
        let channels = colors.num_components();
        let len = height * width * channels;
        if !(1..=MOST_BYTES).contains(&len) {
            return None;
        }
        let strict = lenient.set_strict_mode(true);
        decoder.set_options(strict.jpeg_set_out_colorspace(colors));
        let mut pixels = vec![0; len];
        let is_valid = decoder.decode_into(&mut pixels).is_ok();
        Some(Self {
            height,
            width,
            channels,
            pixels: is_valid.then_some(pixels),
        })
    }

    /// `None` if the file is refused, or the rectangle leaves the picture.
    fn values_in(&self, crop: Rectangle) -> Option<Vec<f32>> {
        let rows: Vec<&[u8]> = self
            .pixels
            .as_ref()?
            .chunks(self.width * self.channels)
            .collect();
        let columns = crop.left * self.channels..(crop.left + crop.width) * self.channels;
        let mut values = Vec::new();
        for row in rows.get(crop.top..crop.top + crop.height)? {
            values.extend(row.get(columns.clone())?.iter().copied().map(f32::from));
        }
        Some(values)
    }
}

fn compare(file: &[u8]) {
    let Some(reference) = Reference::decode(file) else {
        return;
    };
    put(FILE, file);
    let readers = if reference.channels == 1 {
        &GREY
    } else {
        &COLOR
    };
    let everything = Rectangle::new([0, 0], [reference.height, reference.width]);
    let whole = read(&readers.whole);
    // The reader has checks of its own, so it may refuse more than the crate, but never less.
    if let Ok(found) = &whole {
        assert!(Some(found) == reference.values_in(everything).as_ref());
    }
    for (reader, crop) in readers.cropped.iter().zip(CROPS) {
        let found = read(reader);
        assert!(found != Err(ErrorKind::Panic));
        if whole.is_err() {
            assert!(found.is_err(), "only the whole picture is refused");
        } else if let Some(expected) = reference.values_in(crop) {
            // The first read has verified the file, and only the second decodes the crop alone.
            assert!(read(reader) == found);
            assert!(found == Ok(expected));
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    #[cfg(target_arch = "x86_64")]
    assert!(is_x86_feature_detected!("avx2"), "this target needs AVX2");
    candle_multitask_fuzz::load(&["jpg"], bytes);
    compare(bytes);
});
