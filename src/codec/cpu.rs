//! The CPU engine, which codes one block at a time on the calling thread.

use std::mem;

use super::difference::{self, Elements};
use super::transform::{Conversion, Transform};
use super::{Coding, Corrupt, GivenUp, InnerLayout, Layout, Plan, SLACK, Stages, Watcher, huffman, lz, symbols};
use crate::api::Compression;

type Encoded = Result<Option<(Coding, usize)>, GivenUp>;

/// One thread's working memory.
#[derive(Default)]
pub(crate) struct CpuEngine {
    huffman: huffman::Decoder,
    lz: lz::Encoder,
    decoded_streams: Vec<u8>,
    inner: Vec<u8>,
}

impl CpuEngine {
    /// Decides what to try on a block. The OpenCL engine follows the same plan.
    pub fn plan(&mut self, compression: Compression, block: &[u8]) -> Plan {
        Plan::new(compression, block, &mut self.lz)
    }

    /// Picks the elements in which `new` is best stored as its difference from `old`, unless that gains too little.
    /// Also returns the difference's expected size, in thousandths.
    pub fn choose_difference(
        &mut self,
        (new, old): (&[u8], &[u8]),
        choices: impl Iterator<Item = Elements>,
    ) -> Option<(Elements, u64)> {
        difference::choose((new, old), choices, &mut self.lz)
    }

    /// Writes the body and returns its coding and size, or `None` if the block is to be stored.
    /// `body` holds at least `original.len() + SLACK` bytes.
    pub fn encode(&mut self, plan: Plan, original: &[u8], body: &mut [u8]) -> Option<(Coding, usize)> {
        self.encode_watched(plan, original, body, &mut |_| false).unwrap_or(None)
    }

    /// Encodes like `encode`, but reports progress to `watcher`, which may cancel the block.
    pub fn encode_watched(&mut self, plan: Plan, original: &[u8], body: &mut [u8], watcher: Watcher) -> Encoded {
        let Some(largest_useful) = original.len().checked_sub(1) else { return Ok(None) };
        let Some(transform) = plan.transform.and_then(|proposal| Transform::apply(proposal, original, &mut self.inner))
        else {
            return encode_inner(&mut self.lz, plan, original, (body, largest_useful), watcher);
        };
        let (head, body) = body.split_at_mut(transform.head_size());
        head.copy_from_slice(&transform.to_head());
        let (inner, max_size) = (&self.inner, largest_useful - head.len());
        let encoded = encode_inner(&mut self.lz, plan, inner, (body, max_size), watcher)?.or_else(|| {
            body[..max_size].get_mut(..inner.len())?.copy_from_slice(inner);
            Some((Coding::STORED, inner.len()))
        });
        Ok(encoded.map(|(coding, size)| (Coding { transform: Some(transform.kind()), ..coding }, head.len() + size)))
    }

    /// `original` holds at least `layout.original_size() + SLACK` bytes.
    pub fn decode(&mut self, layout: &Layout, body: &[u8], original: &mut [u8]) -> Result<(), Corrupt> {
        let original = &mut original[..layout.original_size() + SLACK];
        match layout {
            Layout::Symbols { .. } => symbols::decode(body, original)?,
            Layout::Plain { inner, .. } => self.decode_inner(inner, body, original)?,
            Layout::Transformed { transform, inner: None } => transform.undo(&body[transform.head_size()..], original),
            // Converting in place saves a copy of the block.
            Layout::Transformed { transform: transform @ Transform::MachineCode(map), inner: Some(coded) } => {
                self.decode_inner(coded, &body[transform.head_size()..], original)?;
                map.convert(original, Conversion::Relative);
            }
            Layout::Transformed { transform, inner: Some(coded) } => {
                let mut inner = mem::take(&mut self.inner);
                inner.resize(transform.inner_size() + SLACK, 0);
                self.decode_inner(coded, &body[transform.head_size()..], &mut inner)?;
                transform.undo(&inner, original);
                self.inner = inner;
            }
        }
        Ok(())
    }

    /// Parses and decodes a body of any coding, and returns the original. `out` holds at least `original_size + SLACK`
    /// bytes.
    pub fn decode_body<'a>(
        &mut self,
        (coding, original_size): (Coding, usize),
        body: &[u8],
        out: &'a mut [u8],
    ) -> Result<&'a [u8], Corrupt> {
        match Layout::parse(coding, original_size, body)? {
            Some(layout) => self.decode(&layout, body, out)?,
            None => out[..original_size].copy_from_slice(body),
        }
        Ok(&out[..original_size])
    }

    /// `out` has exactly `SLACK` spare bytes.
    fn decode_inner(&mut self, layout: &InnerLayout, body: &[u8], out: &mut [u8]) -> Result<(), Corrupt> {
        let Some(sizes) = layout.lz else { return self.huffman.decode(body, &layout.segments, layout.geometry, out) };
        let streams = &mut self.decoded_streams;
        streams.resize(streams.len().max(sizes.scratch_size(out.len() - SLACK) + SLACK), 0);
        self.huffman.decode(body, &layout.segments, layout.geometry, streams)?;
        lz::replay(sizes, streams, body, out)
    }
}

/// Runs the stages that follow any transform. Returns `None` unless the result is shorter than `inner` and fits in
/// `max_size` bytes.
fn encode_inner(
    encoder: &mut lz::Encoder,
    plan: Plan,
    inner: &[u8],
    (body, max_size): (&mut [u8], usize),
    watcher: Watcher,
) -> Encoded {
    let limit = max_size.min(inner.len().saturating_sub(1));
    let coding = match plan.coding.stages {
        _ if inner.is_empty() => return Ok(None),
        Stages::Stored => return Ok(None),
        Stages::Symbols => return Ok(symbols::encode(inner, &mut body[..limit]).map(|size| (plan.coding, size))),
        Stages::Huffman => plan.coding,
        Stages::Lz if inner.len() > lz::MAX_INPUT => Coding::HUFFMAN,
        Stages::Lz => {
            let streams = encoder.encode_watched(inner, plan.lz, watcher)?;
            let sizes = streams.sizes();
            if sizes.is_worthwhile(inner.len()) {
                let (head, section) = body.split_at_mut(sizes.offset_bits().end);
                head[..lz::HEADER_SIZE].copy_from_slice(sizes.to_words().map(u32::to_le_bytes).as_flattened());
                head[sizes.offset_bits()].copy_from_slice(streams.offset_bits());
                let size = huffman::encode(&streams.coded(), plan.coding.geometry, section, limit - head.len());
                return Ok(size.map(|size| (plan.coding, head.len() + size)));
            }
            Coding::HUFFMAN
        }
    };
    Ok(huffman::encode(&[inner], coding.geometry, body, limit).map(|size| (coding, size)))
}
