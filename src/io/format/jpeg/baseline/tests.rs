//! Comparisons with `zune-jpeg`, on seeded pictures and on damaged copies of them.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::headers::LEAST_WIDTH;
use super::*;

fn decode(file: &[u8], area: &Area) -> Option<Bytes> {
    super::decode(file, area, Boxes::new(1), &RowStarts::new())
}

const SAMPLINGS: [SamplingFactor; 4] = [
    SamplingFactor::F_1_1,
    SamplingFactor::F_2_1,
    SamplingFactor::F_1_2,
    SamplingFactor::F_2_2,
];

struct Photo {
    file: Vec<u8>,
    height: usize,
    width: usize,
    channels: usize,
}

impl Photo {
    /// Slopes with noise on them, from none to so much that every coefficient is in use.
    fn random(rng: &mut ChaCha8Rng) -> Self {
        let height = rng.random_range(1..100);
        let width = rng.random_range(LEAST_WIDTH..100);
        let channels = if rng.random_ratio(1, 5) { 1 } else { 3 };
        let noise = [0, 3, 15, 63, 255][rng.random_range(0..5)];
        let mut pixels = vec![0; height * width * channels];
        rng.fill(&mut pixels[..]);
        for (index, value) in pixels.iter_mut().enumerate() {
            let pixel = index / channels;
            let slope = pixel / width * 2 + pixel % width * (index % channels + 1);
            *value = (slope as u8).wrapping_add(*value & noise);
        }

        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, [5, 50, 75, 90, 100][rng.random_range(0..5)]);
        encoder.set_sampling_factor(SAMPLINGS[rng.random_range(0..SAMPLINGS.len())]);
        if rng.random() {
            encoder.set_restart_interval(rng.random_range(1..40));
        }
        let colors = if channels == 1 {
            ColorType::Luma
        } else {
            ColorType::Rgb
        };
        encoder
            .encode(&pixels, width as u16, height as u16, colors)
            .unwrap();
        Self {
            file,
            height,
            width,
            channels,
        }
    }

    fn whole(&self) -> Area {
        Area::whole(self.height, self.width)
    }

    fn random_area(&self, rng: &mut ChaCha8Rng) -> Area {
        let mut range_within = |len: usize| {
            let start = rng.random_range(0..len);
            start..rng.random_range(start + 1..=len + len / 4).min(len)
        };
        Area {
            rows: range_within(self.height),
            columns: range_within(self.width),
        }
    }

    /// The whole picture as `zune-jpeg` decodes it.
    fn reference(&self) -> Option<Vec<u8>> {
        let colors = if self.channels == 1 {
            ColorSpace::Luma
        } else {
            ColorSpace::RGB
        };
        let options = DecoderOptions::default().set_strict_mode(true);
        let options = options.jpeg_set_out_colorspace(colors);
        JpegDecoder::new_with_options(ZCursor::new(&self.file), options)
            .decode()
            .ok()
    }

    fn crop(&self, pixels: &[u8], area: &Area) -> Vec<u8> {
        let columns = area.columns.start * self.channels..area.columns.end * self.channels;
        let rows: Vec<_> = pixels.chunks(self.width * self.channels).collect();
        let rows = rows[area.rows.clone()].iter();
        rows.flat_map(|row| &row[columns.clone()])
            .copied()
            .collect()
    }

    fn start_of_scan(&self) -> usize {
        self.file.len() - Headers::read(&self.file).unwrap().rest.len()
    }
}

/// Runs `test` on seeded photos. Where the decoder cannot run it declines every file, which most of
/// these tests would take for right.
fn for_photos(count: u64, test: impl Fn(Photo, &mut ChaCha8Rng)) {
    assert!(
        simd::level().as_avx2().is_some(),
        "this decoder cannot be tested without AVX2; leave it out with `--skip jpeg::baseline`"
    );
    for seed in 0..count {
        println!("seed {seed}");
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        test(Photo::random(&mut rng), &mut rng);
    }
}

#[test]
fn every_area_of_a_usual_photo_has_the_values_of_the_crate() {
    for_photos(150, |photo, rng| {
        let expected = photo.reference().unwrap();
        assert!(decode(&photo.file, &photo.whole()).unwrap() == expected);
        // The first read fills the first, and the second is that of a file without room for them.
        let starts = [RowStarts::new(), RowStarts::from(Box::from([]))];
        for read in 0..8 {
            let (area, starts) = (photo.random_area(rng), &starts[read / 6]);
            let found = super::decode(&photo.file, &area, Boxes::new(1), starts).unwrap();
            assert!(found == photo.crop(&expected, &area), "{area:?}");
        }
    });
}

#[test]
fn a_damaged_scan_is_left_to_the_crate_or_has_its_values() {
    for_photos(200, |mut photo, rng| {
        let byte = rng.random_range(photo.start_of_scan()..photo.file.len());
        photo.file[byte] ^= 1 << rng.random_range(0..8);
        let expected = photo.reference();
        if let Some(found) = decode(&photo.file, &photo.whole()) {
            assert!(Some(found.to_vec()) == expected);
        }
        let area = photo.random_area(rng);
        if let Some(found) = decode(&photo.file, &area) {
            assert!(found == photo.crop(&expected.unwrap(), &area), "{area:?}");
        }
    });
}

#[test]
fn padding_before_the_end_marker_changes_no_pixel() {
    for_photos(10, |mut photo, _| {
        let end = photo.file.len() - 2;
        photo.file.splice(end..end, [0x55; 40]);
        assert!(decode(&photo.file, &photo.whole()).unwrap() == photo.reference().unwrap());
    });
}

#[test]
fn numbers_beyond_sixteen_bits_are_left_to_the_crate() {
    for_photos(30, |mut photo, rng| {
        let table = photo.file.windows(2).position(|pair| pair == [0xff, 0xdb]);
        photo.file[table.unwrap() + 5..][..64].fill(rng.random());
        if let Some(found) = decode(&photo.file, &photo.whole()) {
            assert!(found == photo.reference().unwrap());
        }
    });
}

#[test]
fn a_file_that_is_cut_below_the_area_is_left_to_the_crate() {
    for_photos(10, |photo, rng| {
        let len = photo.file.len();
        for kept in [
            len - 1,
            len - 2,
            rng.random_range(photo.start_of_scan()..len),
        ] {
            assert!(decode(&photo.file[..kept], &Area::whole(1, 1)).is_none());
        }
    });
}
