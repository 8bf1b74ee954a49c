//! The segments before the scan, and the blocks that they describe.

/// The pixels along each side of a block.
pub(super) const SIDE: usize = 8;

/// The coefficients of a block, row by row.
pub(super) type DctBlock = [i16; SIDE * SIDE];

pub(super) const MARKER: u8 = 0xff;

const START_OF_IMAGE: u8 = 0xd8;
const BASELINE_FRAME: u8 = 0xc0;
const EXTENDED_FRAME: u8 = 0xc1;
const HUFFMAN_TABLES: u8 = 0xc4;
const START_OF_SCAN: u8 = 0xda;
const QUANTIZATION_TABLES: u8 = 0xdb;
const RESTART_INTERVAL: u8 = 0xdd;
const FIRST_APPLICATION: u8 = 0xe0;
const ADOBE: u8 = 0xee;
const LAST_APPLICATION: u8 = 0xef;
const COMMENT: u8 = 0xfe;

/// The end of a scan's header, if the scan has all bits of the coefficients from 0 to 63.
const ALL_COEFFICIENTS: [u8; 3] = [0, 63, 0];

/// `zune-jpeg` upsamples the narrowest images in another way.
pub(super) const LEAST_WIDTH: usize = 16;

/// A file has room for this many tables of each kind.
const SLOTS: usize = 4;

/// For each coefficient in the order of the file, its index in a block.
pub(super) const ZIGZAG: [u8; 64] = {
    let mut order = [0; 64];
    let mut count = 0;
    let mut step = 0;
    // The order walks along the diagonals, upwards on the even ones and downwards on the odd ones.
    while count < order.len() {
        let diagonal = step / SIDE;
        let along = step % SIDE;
        let row = if diagonal % 2 == 1 {
            along
        } else {
            SIDE - 1 - along
        };
        if row <= diagonal && diagonal - row < SIDE {
            order[count] = (row * SIDE + diagonal - row) as u8;
            count += 1;
        }
        step += 1;
    }
    order
};

pub(super) struct Headers<'a> {
    pub height: usize,
    pub width: usize,
    /// Grey alone, or luma, blue chroma and red chroma.
    pub components: Vec<Component<'a>>,
    /// The MCUs between two restart markers, or 0 if there are none.
    pub restart_interval: usize,
    /// The file from the scan's first code on.
    pub rest: &'a [u8],
}

pub(super) struct Component<'a> {
    /// How many of its blocks lie side by side in an MCU.
    pub blocks_across: usize,
    pub blocks_down: usize,
    /// The factor of each coefficient, row by row.
    pub quantization: [i16; 64],
    pub dc_table: HuffmanTable<'a>,
    pub ac_table: HuffmanTable<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct HuffmanTable<'a> {
    /// How many codes have each length, from 1 bit on.
    pub counts: &'a [u8; 16],
    /// What the codes stand for, from the shortest on.
    pub symbols: &'a [u8],
}

impl<'a> Headers<'a> {
    pub fn read(file: &'a [u8]) -> Option<Self> {
        let mut segments = Segments::default();
        let mut rest = file.strip_prefix(&[MARKER, START_OF_IMAGE])?;
        loop {
            let [MARKER, code, high, low, ..] = *rest else {
                return None;
            };
            // The length counts itself, but not the marker.
            let (segment, after) = rest.split_at_checked(2 + number(high, low))?;
            let body = segment.get(4..)?;
            rest = after;
            if code == START_OF_SCAN {
                return segments.into_headers(body, rest).filter(Self::is_usual);
            }
            segments.add(code, body)?;
        }
    }

    fn is_usual(&self) -> bool {
        let has_one_block =
            |component: &Component<'_>| component.blocks_across == 1 && component.blocks_down == 1;
        match &self.components[..] {
            _ if self.height == 0 || self.width < LEAST_WIDTH => false,
            [grey] => has_one_block(grey),
            [luma, blue, red] => {
                matches!((luma.blocks_across, luma.blocks_down), (1 | 2, 1 | 2))
                    && has_one_block(blue)
                    && has_one_block(red)
            }
            _ => false,
        }
    }

    pub fn mcu_height(&self) -> usize {
        self.components[0].blocks_down * SIDE
    }

    pub fn mcu_width(&self) -> usize {
        self.components[0].blocks_across * SIDE
    }

    pub fn mcus_across(&self) -> usize {
        self.width.div_ceil(self.mcu_width())
    }

    pub fn mcu_count(&self) -> usize {
        self.height.div_ceil(self.mcu_height()) * self.mcus_across()
    }
}

/// What the segments so far have defined.
#[derive(Default)]
struct Segments<'a> {
    frame: &'a [u8],
    quantizations: [Option<&'a [u8; 64]>; SLOTS],
    dc_tables: [Option<HuffmanTable<'a>>; SLOTS],
    ac_tables: [Option<HuffmanTable<'a>>; SLOTS],
    restart_interval: usize,
    may_be_rgb: bool,
}

impl<'a> Segments<'a> {
    fn add(&mut self, code: u8, body: &'a [u8]) -> Option<()> {
        match (code, body) {
            (BASELINE_FRAME | EXTENDED_FRAME, _) if self.frame.is_empty() => self.frame = body,
            (HUFFMAN_TABLES, _) => self.add_huffman_tables(body)?,
            (QUANTIZATION_TABLES, _) => self.add_quantizations(body)?,
            (RESTART_INTERVAL, &[high, low]) => self.restart_interval = number(high, low),
            // Its twelfth byte is 1 if three components are YCbCr.
            (ADOBE, _) if body.starts_with(b"Adobe") => self.may_be_rgb |= *body.get(11)? != 1,
            (FIRST_APPLICATION..=LAST_APPLICATION | COMMENT, _) => {}
            _ => return None,
        }
        Some(())
    }

    fn add_huffman_tables(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&kind_and_slot, rest)) = body.split_first() {
            let (counts, rest) = rest.split_first_chunk()?;
            let count = counts.iter().map(|&count| usize::from(count)).sum();
            let (symbols, rest) = rest.split_at_checked(count)?;
            // The codes must be distinct, and none is all ones.
            let room = (counts.iter()).fold(0u32, |room, &count| 2 * room + u32::from(count));
            if count > 256 || room >= 1 << 16 {
                return None;
            }
            let table = match nibbles(kind_and_slot) {
                [0, slot] => self.dc_tables.get_mut(slot)?,
                [1, slot] => self.ac_tables.get_mut(slot)?,
                _ => return None,
            };
            *table = Some(HuffmanTable { counts, symbols });
            body = rest;
        }
        Some(())
    }

    fn add_quantizations(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&precision_and_slot, rest)) = body.split_first() {
            // Any other precision has factors of 16 bits.
            let [0, slot] = nibbles(precision_and_slot) else {
                return None;
            };
            let (factors, rest) = rest.split_first_chunk()?;
            *self.quantizations.get_mut(slot)? = Some(factors);
            body = rest;
        }
        Some(())
    }

    fn into_headers(self, scan: &[u8], rest: &'a [u8]) -> Option<Headers<'a>> {
        let (start, in_frame) = self.frame.split_first_chunk()?;
        let [8, height_high, height_low, width_high, width_low, count] = *start else {
            return None;
        };
        let (&count_in_scan, in_scan) = scan.strip_suffix(&ALL_COEFFICIENTS)?.split_first()?;
        let ((in_frame, []), (in_scan, [])) = (in_frame.as_chunks(), in_scan.as_chunks()) else {
            return None;
        };
        let are_ycbcr = match *in_frame {
            [[a, _, _], [b, _, _], [c, _, _]] => a < b && b < c && !self.may_be_rgb,
            _ => true,
        };
        if !are_ycbcr
            || [in_frame.len(), in_scan.len(), count_in_scan.into()] != [usize::from(count); 3]
        {
            return None;
        }
        let pairs = in_frame.iter().zip(in_scan);
        let components = pairs.map(|(&in_frame, &in_scan)| self.component(in_frame, in_scan));
        Some(Headers {
            height: number(height_high, height_low),
            width: number(width_high, width_low),
            components: components.collect::<Option<_>>()?,
            restart_interval: self.restart_interval,
            rest,
        })
    }

    /// Joins what the headers of the frame and of the scan say about a component.
    fn component(&self, in_frame: [u8; 3], in_scan: [u8; 2]) -> Option<Component<'a>> {
        let [id, blocks, quantization_slot] = in_frame;
        let [id_in_scan, table_slots] = in_scan;
        if id != id_in_scan {
            return None;
        }
        let [blocks_across, blocks_down] = nibbles(blocks);
        let [dc_slot, ac_slot] = nibbles(table_slots);
        let factors = (*self.quantizations.get(usize::from(quantization_slot))?)?;
        let mut quantization = [0; 64];
        for (index, &factor) in ZIGZAG.into_iter().zip(factors) {
            quantization[usize::from(index)] = factor.into();
        }
        Some(Component {
            blocks_across,
            blocks_down,
            quantization,
            dc_table: (*self.dc_tables.get(dc_slot)?)?,
            ac_table: (*self.ac_tables.get(ac_slot)?)?,
        })
    }
}

fn number(high: u8, low: u8) -> usize {
    u16::from_be_bytes([high, low]).into()
}

/// The upper and the lower four bits.
#[inline(always)]
pub(super) fn nibbles(byte: u8) -> [usize; 2] {
    [usize::from(byte / 16), usize::from(byte % 16)]
}
