//! The sizes and counts in Parquet's headers. The crate allocates and recurses by them unchecked,
//! and shows them to nobody, so they are read here first.

/// No struct of Parquet's is nested as deeply.
const DEEPEST_STRUCT: usize = 32;

/// What precedes each page.
#[derive(Clone, Copy, Default)]
pub(super) struct PageHeader {
    /// Of the header itself.
    pub len: u64,
    pub stored_bytes: u64,
    pub plain_bytes: u64,
    /// How many cells, or items of lists, it has. Nulls count.
    pub values: u64,
    pub is_dictionary: bool,
}

impl PageHeader {
    /// `None` if `bytes` do not start with a whole header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        const DICTIONARY_PAGE: u64 = 2;
        let mut header = Self::default();
        let len = walk(bytes, &mut |path, number| match (path, number) {
            ([1], Some(kind)) => header.is_dictionary = kind as u64 == DICTIONARY_PAGE,
            ([2], Some(bytes)) => header.plain_bytes = bytes as u64,
            ([3], Some(bytes)) => header.stored_bytes = bytes as u64,
            ([5 | 7 | 8, 1], Some(count)) => header.values = header.values.max(count as u64),
            _ => {}
        })?;
        header.len = len as u64;
        Some(header)
    }

    /// The bytes from its start to that of the next page.
    pub fn span(&self) -> u64 {
        self.len.saturating_add(self.stored_bytes)
    }
}

/// How deeply the fields of a footer's schema are nested, unless the footer is damaged.
pub(super) fn schema_depth(footer: &[u8]) -> Option<usize> {
    // The schema lists its fields depth first, each with the number of its children.
    let mut children_left: Vec<i64> = Vec::new();
    let (mut children, mut depth) = (0, 0);
    walk(footer, &mut |path, number| match (path, number) {
        ([2, 5], Some(count)) => children = count,
        ([2], None) => {
            while children_left.pop_if(|left| *left <= 0).is_some() {}
            if let Some(left) = children_left.last_mut() {
                *left -= 1;
            }
            children_left.push(std::mem::take(&mut children));
            depth = depth.max(children_left.len());
        }
        _ => {}
    })?;
    Some(depth)
}

/// It is given the ids of the fields on the way to an integer, or to the end of a struct.
type Visit<'a> = dyn FnMut(&[i64], Option<i64>) + 'a;

/// Goes through the struct at the start of `bytes`, in Thrift's compact protocol. It gives its
/// length.
fn walk(bytes: &[u8], visit: &mut Visit<'_>) -> Option<usize> {
    let mut walker = Walker {
        rest: bytes,
        path: Vec::new(),
        visit,
    };
    walker.value(STRUCT, 0)?;
    Some(bytes.len() - walker.rest.len())
}

const STRUCT: u8 = 12;

struct Walker<'a, 'visit> {
    rest: &'a [u8],
    path: Vec<i64>,
    visit: &'a mut Visit<'visit>,
}

impl Walker<'_, '_> {
    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn skip(&mut self, bytes: u64) -> Option<()> {
        self.rest.split_off(..bytes.try_into().ok()?).map(drop)
    }

    fn unsigned(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn signed(&mut self) -> Option<i64> {
        let zigzag = self.unsigned()?;
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Every kind takes at least one byte, so no count can make this run long.
    fn value(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > DEEPEST_STRUCT => None,
            1..=3 => self.skip(1),
            4..=6 => {
                let number = self.signed()?;
                (self.visit)(&self.path, Some(number));
                Some(())
            }
            7 => self.skip(8),
            8 => self.unsigned().and_then(|len| self.skip(len)),
            9 | 10 => {
                let head = self.byte()?;
                let count = match head >> 4 {
                    15 => self.unsigned()?,
                    count => count.into(),
                };
                (0..count).try_for_each(|_| self.value(head & 15, depth + 1))
            }
            STRUCT => self.fields(depth + 1),
            13 => self.skip(16),
            _ => None,
        }
    }

    fn fields(&mut self, depth: usize) -> Option<()> {
        let mut id = 0_i64;
        loop {
            let head = self.byte()?;
            if head & 15 == 0 {
                (self.visit)(&self.path, None);
                return Some(());
            }
            id = match head >> 4 {
                0 => (self.signed()? as i16).into(),
                step => id + i64::from(step),
            };
            // A field that is true or false says so in its head.
            if head & 15 > 2 {
                self.path.push(id);
                self.value(head & 15, depth)?;
                self.path.pop();
            }
        }
    }
}
