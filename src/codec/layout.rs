//! Validates a body's headers and directory, and describes them in a form that both engines decode from.

use super::huffman::{self, Geometry, Segment};
use super::symbols::SymbolsLayout;
use super::transform::Transform;
use super::{Coding, Corrupt, Stages, lz};

/// The checked structure of a body that is not simply the original.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "there is only one for each block")]
pub(crate) enum Layout {
    /// The symbols stage alone.
    Symbols { original_size: usize, symbols: SymbolsLayout },
    /// Huffman codes, with or without lz before them.
    Plain { original_size: usize, inner: InnerLayout },
    /// A transform's head, followed by its output, the inner bytes. They are stored uncoded if `inner` is `None`.
    Transformed { transform: Transform, inner: Option<InnerLayout> },
}

/// How the inner bytes are coded; without a transform, they are the original. Every range lies
/// inside the body, and counts from the end of the transform's head.
#[derive(Clone, Debug)]
pub(crate) struct InnerLayout {
    pub geometry: Geometry,
    /// The sizes of the lz streams that the segments decode to, or `None` if they decode straight to the inner bytes.
    pub lz: Option<lz::Sizes>,
    pub segments: Vec<Segment>,
}

impl Layout {
    /// Returns `None` for a stored block, whose body is the original.
    pub fn parse(coding: Coding, original_size: usize, body: &[u8]) -> Result<Option<Self>, Corrupt> {
        let layout = match (coding.transform, coding.stages) {
            (Some(kind), _) => {
                let transform = Transform::read(kind, original_size, body)?;
                let inner = InnerLayout::parse(coding, transform.inner_size(), &body[transform.head_size()..])?;
                Self::Transformed { transform, inner }
            }
            (None, Stages::Symbols) => {
                Self::Symbols { original_size, symbols: SymbolsLayout::parse(original_size, body)? }
            }
            (None, _) => match InnerLayout::parse(coding, original_size, body)? {
                Some(inner) => Self::Plain { original_size, inner },
                None => return Ok(None),
            },
        };
        if body.len() < original_size { Ok(Some(layout)) } else { Err(Corrupt) }
    }

    pub fn original_size(&self) -> usize {
        match self {
            Self::Symbols { original_size, .. } | Self::Plain { original_size, .. } => *original_size,
            Self::Transformed { transform, .. } => transform.original_size(),
        }
    }

    pub fn transform(&self) -> Option<&Transform> {
        if let Self::Transformed { transform, .. } = self { Some(transform) } else { None }
    }
}

impl InnerLayout {
    fn parse(Coding { stages, geometry, .. }: Coding, size: usize, body: &[u8]) -> Result<Option<Self>, Corrupt> {
        let whole = 0..size;
        let (lz, segments) = match stages {
            Stages::Stored if body.len() == size => return Ok(None),
            Stages::Huffman if body.len() < size => (None, huffman::read_directory(body, 0, &[whole], geometry)?),
            Stages::Lz if body.len() < size && size <= lz::MAX_INPUT => {
                let sizes = lz::Sizes::read(body, size)?;
                (
                    Some(sizes),
                    huffman::read_directory(body, sizes.offset_bits().end, &sizes.stream_places(size), geometry)?,
                )
            }
            _ => return Err(Corrupt),
        };
        Ok(Some(Self { geometry, lz, segments }))
    }
}
