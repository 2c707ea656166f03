//! Seeded data of the kinds that strain a coder. Shared by the unit and the command tests.

/// SplitMix64.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.word() % limit as u64) as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    OneSymbol,
    /// One symbol, but for a single byte.
    OneStray,
    /// Each symbol half as likely as the one before: the deepest code.
    Skewed,
    /// All 256 symbols, some far more often than others.
    Wide,
    Text,
    /// Records of one size, each a slightly changed copy of the one before.
    Records,
    /// Literals, and copies of every length from every distance.
    Copies,
    Random,
}

impl Shape {
    pub const ALL: [Self; 8] = [
        Self::OneSymbol,
        Self::OneStray,
        Self::Skewed,
        Self::Wide,
        Self::Text,
        Self::Records,
        Self::Copies,
        Self::Random,
    ];

    pub fn bytes(self, size: usize, seed: u64) -> Vec<u8> {
        let mut random = Random::new(seed);
        let base = random.word() as u8;
        let stray = random.below(size.max(1));
        let byte = |place| match self {
            Self::OneSymbol => base,
            Self::OneStray => base ^ u8::from(place == stray),
            Self::Skewed => base.wrapping_add((random.word().trailing_zeros() * 37) as u8),
            Self::Wide => (random.word() as u8 >> random.below(7)).wrapping_mul(91),
            _ => random.word() as u8,
        };
        match self {
            Self::Text => text(size, &mut Random::new(seed)),
            Self::Records => records(size, &mut Random::new(seed)),
            Self::Copies => copies(size, &mut Random::new(seed)),
            _ => (0..size).map(byte).collect(),
        }
    }
}

fn text(size: usize, random: &mut Random) -> Vec<u8> {
    let mut text = Vec::with_capacity(size + 16);
    while text.len() < size {
        let vocabulary = 1 << random.below(12);
        let mut word = Random::new(random.below(vocabulary) as u64);
        text.extend((0..2 + word.below(9)).map(|_| b"eeettaaooinnsshrdlcumwfgypbvk"[word.below(29)]));
        text.push(b"      ,\n"[random.below(8)]);
    }
    text.truncate(size);
    text
}

fn records(size: usize, random: &mut Random) -> Vec<u8> {
    let (period, steadiness) = (2 + random.below(70), 4 << random.below(10));
    let mut bytes = Vec::with_capacity(size);
    for place in 0..size {
        bytes.push(if place < period || random.below(steadiness) == 0 {
            random.word() as u8
        } else {
            bytes[place - period]
        });
    }
    bytes
}

fn copies(size: usize, random: &mut Random) -> Vec<u8> {
    let mut bytes = vec![0];
    while bytes.len() < size {
        let [literals, length, distance] = [10, 11, 24].map(|bits| 1 << random.below(bits).min(random.below(bits + 4)));
        bytes.extend((0..random.below(literals)).map(|_| random.word() as u8));
        let offset = 1 + random.below(bytes.len().min(distance));
        for _ in 0..3 + random.below(length) {
            bytes.push(bytes[bytes.len() - offset]);
        }
    }
    bytes.truncate(size);
    bytes
}

/// Each boundary, and the sizes on either side of it.
pub fn sizes_around(boundaries: &[usize]) -> Vec<usize> {
    boundaries.iter().flat_map(|&boundary| boundary.saturating_sub(1)..=boundary + 1).collect()
}
