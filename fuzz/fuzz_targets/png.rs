//! A crop of a PNG, and the inflater that stops at its last row, against the `png` crate's whole
//! picture.
//!
//! The file is built around the input with right checksums, so that the input reaches the decoder.
#![no_main]

use std::io::Cursor;
use std::ops::Range;

use candle_multitask::transform::Crop;
use candle_multitask::{Array, ErrorKind, MultiTaskReader, Npz, Result, Task};
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_with_limit;
use png::{BitDepth, ColorType};

const COLORS: [ColorType; 5] = [
    ColorType::Grayscale,
    ColorType::GrayscaleAlpha,
    ColorType::Rgb,
    ColorType::Rgba,
    ColorType::Indexed,
];
const FILTER_COUNT: u8 = 5;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
const MOST_INFLATED_BYTES: usize = 1 << 18;

/// What the input's last bytes choose.
struct Case {
    color: ColorType,
    depth: BitDepth,
    height: usize,
    width: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Case {
    fn new(choices: [u8; 8]) -> Self {
        let [color, depth, height, width, top, bottom, left, right] = choices.map(usize::from);
        let color = COLORS[color % COLORS.len()];
        let has_16_bits = depth % 2 == 1 && color != ColorType::Indexed;
        Self {
            color,
            depth: if has_16_bits {
                BitDepth::Sixteen
            } else {
                BitDepth::Eight
            },
            height: height + 1,
            width: width + 1,
            rows: span(top, bottom, height + 1),
            columns: span(left, right, width + 1),
        }
    }

    fn number_bytes(&self) -> usize {
        self.depth as usize / 8
    }

    /// The picture's filtered rows, from `filling` repeated as often as it takes.
    fn stored_rows(&self, filling: &[u8]) -> Vec<u8> {
        let row_bytes = 1 + self.width * self.color.samples() * self.number_bytes();
        let mut rows = filling.repeat((self.height * row_bytes).div_ceil(filling.len()));
        rows.truncate(self.height * row_bytes);
        for row in rows.chunks_exact_mut(row_bytes) {
            // One code is left as it is, to be refused.
            if row[0] != u8::MAX {
                row[0] %= FILTER_COUNT;
            }
        }
        rows
    }

    fn file(&self, stream: &[u8], chunk_len: usize) -> Vec<u8> {
        let mut header = (self.width as u32).to_be_bytes().to_vec();
        header.extend((self.height as u32).to_be_bytes());
        header.extend([self.depth as u8, self.color as u8, 0, 0, 0]);
        let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
        push_chunk(&mut file, b"IHDR", &header);
        if self.color == ColorType::Indexed {
            push_chunk(&mut file, b"PLTE", &[0; 3 * 256]);
        }
        for data in stream.chunks(chunk_len) {
            push_chunk(&mut file, b"IDAT", data);
        }
        push_chunk(&mut file, b"IEND", &[]);
        file
    }

    /// The crop's numbers, if the crate reads the file.
    fn expected(&self, file: &[u8]) -> Option<Vec<f32>> {
        let mut reader = png::Decoder::new(Cursor::new(file)).read_info().ok()?;
        let mut bytes = vec![0; reader.output_buffer_size()?];
        let frame = reader.next_frame(&mut bytes).ok()?;
        reader.finish().ok()?;

        let pixel_bytes = self.color.samples() * self.number_bytes();
        let mut numbers = Vec::new();
        for row in self.rows.clone() {
            let start = row * frame.line_size + self.columns.start * pixel_bytes;
            let cropped = &bytes[start..][..self.columns.len() * pixel_bytes];
            numbers.extend(cropped.chunks(self.number_bytes()).map(big_endian));
        }
        Some(numbers)
    }

    fn found(&self, file: &[u8]) -> Result<Vec<f32>> {
        let path = candle_multitask_fuzz::put("cropped/0.png", file);
        let task = Task::new(Npz::new("x", self.color.samples())).with_files("{id}.png");
        let corner = [self.columns.start, self.rows.start];
        let reader = MultiTaskReader::builder(path.parent().unwrap())
            .task(task)
            .transform(Crop::new(corner, [self.rows.len(), self.columns.len()]))
            .threads(1)
            .no_cache()
            .build()?;
        let batch = reader.batch(0..1, 0)?;
        Array::from_tensor(batch.get("x").unwrap())?.to_vec()
    }
}

/// The indices from one choice to the other, among `len`.
fn span(first: usize, second: usize, len: usize) -> Range<usize> {
    let first = first % len;
    let second = second % len;
    first.min(second)..first.max(second) + 1
}

fn big_endian(bytes: &[u8]) -> f32 {
    bytes
        .iter()
        .fold(0.0, |number, &byte| number * 256.0 + f32::from(byte))
}

fn push_chunk(file: &mut Vec<u8>, name: &[u8; 4], data: &[u8]) {
    let checked = [name, data].concat();
    file.extend((data.len() as u32).to_be_bytes());
    file.extend(&checked);
    file.extend(crc32fast::hash(&checked).to_be_bytes());
}

/// A zlib stream around deflated bytes, with the right checksum if they can be inflated.
fn as_zlib(deflated: &[u8]) -> Vec<u8> {
    let inflated = decompress_to_vec_with_limit(deflated, MOST_INFLATED_BYTES).unwrap_or_default();
    let checksum = miniz_oxide::mz_adler32_oxide(miniz_oxide::MZ_ADLER32_INIT, &inflated);
    [&ZLIB_HEADER, deflated, &checksum.to_be_bytes()].concat()
}

/// The compressed pixels. `way` chooses whether `body` is their rows or is deflated already, and
/// whether they are damaged afterwards.
fn stream(case: &Case, body: &[u8], way: u8, position: u8) -> Vec<u8> {
    let compressed = |level| compress_to_vec_zlib(&case.stored_rows(body), level);
    let mut stream = match way % 4 {
        0 => as_zlib(body),
        1 => compressed(0),
        _ => compressed(1),
    };
    let position = stream.len() * usize::from(position) / 256;
    match way / 4 % 8 {
        0 => stream.truncate(position + 1),
        1 => stream[position] ^= body[0],
        _ => {}
    }
    stream
}

fn compare(input: &[u8]) -> Option<()> {
    let (input, choices) = input.split_last_chunk()?;
    let (body, &[way, position, chunk_len]) = input.split_last_chunk()?;
    if body.is_empty() {
        return None;
    }
    let case = Case::new(*choices);
    let stream = stream(&case, body, way, position);
    let file = case.file(&stream, 1 + usize::from(chunk_len).pow(2));
    match (case.found(&file), case.expected(&file)) {
        (Ok(found), Some(expected)) => assert!(found == expected, "the pixels differ"),
        // A crop need not find what is wrong with the rows below it.
        (Ok(_), None) => assert!(case.rows.end < case.height, "only the crate refuses it"),
        (Err(error), Some(_)) => panic!("only the crate reads it: {error}"),
        (Err(error), None) => assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}"),
    }
    Some(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    compare(input);
});
