//! The options that say how and where data is coded.

use std::fmt;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::api::{Error, Result};

pub(crate) const BLOCK_SIZES: RangeInclusive<usize> = 4 << 10..=16 << 20;

/// Where file data is coded. The archive's bytes are the same everywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// The CPU, joined by each GPU that will save more time than it takes to start.
    #[default]
    Auto,
    /// The CPU alone, without OpenCL.
    Cpu,
    /// The best OpenCL GPU.
    Gpu,
    /// The best OpenCL device of any kind.
    OpenCl,
    /// The OpenCL device with this index in [`devices`](crate::devices).
    OpenClNumber(usize),
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu),
            "opencl" => Ok(Self::OpenCl),
            _ => text
                .strip_prefix("opencl:")
                .and_then(|number| number.parse().ok())
                .map(Self::OpenClNumber)
                .ok_or_else(|| Error::Usage("a device is auto, cpu, gpu, opencl or opencl:N".into())),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::Cpu => out.write_str("cpu"),
            Self::Gpu => out.write_str("gpu"),
            Self::OpenCl => out.write_str("opencl"),
            Self::OpenClNumber(number) => write!(out, "opencl:{number}"),
        }
    }
}

/// The hardware that a job may use.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct EngineOptions {
    /// Where file data is coded.
    pub device: DeviceChoice,
    /// Threads that read, code and write; by default, one for each core.
    pub threads: Option<NonZeroUsize>,
    /// The most host memory for blocks and the encoder's tables; fewer threads are used if need be. By default, half of
    /// the control group's limit.
    pub memory: Option<u64>,
    /// The most memory to use on each device; by default 4 GiB, or a quarter of the device's if that is less.
    pub device_memory: Option<u64>,
}

/// How blocks are compressed. A block that would not shrink is always stored as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Codec {
    /// Chooses for each block, by its content.
    #[default]
    Auto,
    /// No compression.
    Store,
    /// Huffman codes alone.
    Huffman,
    /// Matches, then Huffman codes.
    Lz,
    /// A table of short strings for each block: larger than lz, but the fastest to decode.
    Symbols,
    /// Indexes into a dictionary of up to 256 numbers, then lz. A block with too many values gets lz alone.
    Bitpack,
    /// Byte planes of 2-, 4- or 8-byte numbers, with a delta where that helps.
    Planes,
    /// Absolute addresses in x86-64 and aarch64 code, then lz. Other data gets lz alone. warpack 1.0 cannot read it.
    MachineCode,
}

impl Codec {
    /// Every codec.
    pub const ALL: &[Self] = &[
        Self::Auto,
        Self::Store,
        Self::Huffman,
        Self::Lz,
        Self::Symbols,
        Self::Bitpack,
        Self::Planes,
        Self::MachineCode,
    ];

    /// The name that parses to this codec.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Store => "store",
            Self::Huffman => "huffman",
            Self::Lz => "lz",
            Self::Symbols => "symbols",
            Self::Bitpack => "bitpack",
            Self::Planes => "planes",
            Self::MachineCode => "machine-code",
        }
    }
}

impl FromStr for Codec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || {
            Error::Usage(format!(
                "the codecs are {}",
                Vec::from_iter(Self::ALL.iter().map(|codec| codec.name())).join(", ")
            ))
        };
        Self::ALL.iter().copied().find(|codec| codec.name() == text).ok_or_else(unknown)
    }
}

/// The most file data that one block holds: 4 KiB to 16 MiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockSize(usize);

impl BlockSize {
    /// Fails if `bytes` is out of range.
    pub fn new(bytes: u64) -> Result<Self> {
        let size = usize::try_from(bytes).ok().filter(|size| BLOCK_SIZES.contains(size));
        size.map(Self).ok_or_else(|| Error::Usage("a block size is from 4K to 16M".into()))
    }

    /// The size in bytes.
    pub fn get(self) -> usize {
        self.0
    }
}

/// How hard to look for matches, from 1 to 19. Level N gives about the size of zstd's level N.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level(u8);

impl Level {
    /// Fails if `level` is out of range.
    pub fn new(level: u8) -> Result<Self> {
        if (1..=19).contains(&level) { Ok(Self(level)) } else { Err(Error::Usage("a level is from 1 to 19".into())) }
    }

    /// The level's number.
    pub fn get(self) -> u8 {
        self.0
    }
}

impl Default for Level {
    fn default() -> Self {
        Self(3)
    }
}

impl FromStr for Level {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(text.parse().unwrap_or(0))
    }
}

/// The options that decide how data is compressed.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Compression {
    /// Which stages blocks go through.
    pub codec: Codec,
    /// How hard to look for matches.
    pub level: Level,
    /// The block size; by default, the level decides it.
    pub block_size: Option<BlockSize>,
}
