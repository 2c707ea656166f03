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

/// Code that refers to a few places again and again. It is x86-64 for an even seed. For an odd one it is aarch64, which
/// starts after `seed / 2 % 4` other bytes.
pub fn machine_code(size: usize, seed: u64) -> Vec<u8> {
    let mut random = Random::new(seed);
    let mut code = vec![0; (seed / 2 % 4) as usize];
    while code.len() < size {
        let (here, target) = (code.len() as u32, 40_004 * random.below(20) as u32);
        let (distance, pages) = (target.wrapping_sub(here & !3), (target >> 12).wrapping_sub(here >> 12));
        let (opcode, word): (&[u8], u32) = match (seed % 2, random.below(6)) {
            (0, 0) => (&[0xe8], target.wrapping_sub(here + 5)),
            (0, 1) => (&[0x48, 0x8d, 0x3d], target.wrapping_sub(here + 7)),
            (1, 0 | 1) => (&[], 0x9400_0000 | distance >> 2 & 0x03ff_ffff),
            (1, 2) => (&[], 0x9000_0001 | (pages & 3) << 29 | (pages & 0x1f_fffc) << 3),
            _ => (&[], Random::new(random.below(60) as u64).word() as u32 & 0x7fff_ffff),
        };
        code.extend(opcode.iter().chain(&word.to_le_bytes()));
    }
    code.truncate(size);
    code
}

/// Each boundary, and the sizes on either side of it.
#[allow(dead_code, reason = "only the unit tests use this")]
pub fn sizes_around(boundaries: &[usize]) -> Vec<usize> {
    boundaries.iter().flat_map(|&boundary| boundary.saturating_sub(1)..=boundary + 1).collect()
}
