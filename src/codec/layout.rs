//! Validates a body's heads and directory into flat descriptors, once, for both engines.

use super::huffman::{self, Geometry, Segment};
use super::symbols::SymbolsLayout;
use super::transform::Transform;
use super::{Coding, Corrupt, Stages, lz};

/// The parts of a body that is not just the original.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub original_size: usize,
    pub transform: Option<Transform>,
    /// `None` if the inner bytes follow the transform's head as they are.
    pub inner: Option<InnerLayout>,
    /// If this is set, neither of the others is.
    pub symbols: Option<SymbolsLayout>,
}

/// How the inner bytes are coded; without a transform, they are the original. Every range lies
/// inside the body, and counts from the end of the transform's head.
#[derive(Clone, Debug)]
pub(crate) struct InnerLayout {
    pub geometry: Geometry,
    /// With lz, the segments decode to its streams; without, to the inner bytes.
    pub lz: Option<lz::Sizes>,
    pub segments: Vec<Segment>,
}

impl Layout {
    /// Returns `None` for a stored block, whose body is the original.
    pub fn parse(coding: Coding, original_size: usize, body: &[u8]) -> Result<Option<Self>, Corrupt> {
        let transform = coding.transform.map(|kind| Transform::read(kind, original_size, body)).transpose()?;
        let mut layout = Self { original_size, transform, inner: None, symbols: None };
        match coding.stages {
            Stages::Symbols => layout.symbols = Some(SymbolsLayout::parse(original_size, body)?),
            _ => layout.inner = InnerLayout::parse(coding, layout.inner_size(), &body[layout.head_size()..])?,
        }
        match coding {
            Coding::STORED => Ok(None),
            _ if body.len() < original_size => Ok(Some(layout)),
            _ => Err(Corrupt),
        }
    }

    pub fn head_size(&self) -> usize {
        self.transform.as_ref().map_or(0, Transform::head_size)
    }

    pub fn inner_size(&self) -> usize {
        self.transform.as_ref().map_or(self.original_size, Transform::inner_size)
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
