//! Encodes and decodes batches of blocks on a device. A lane holds the device memory and the queue for one batch, so
//! several lanes can overlap their transfers and kernels on one device.

use std::sync::Arc;

use super::place::{Place, Side};
use super::runtime::bridge::CudaBridge;
use super::runtime::discover::DeviceKind;
use super::runtime::memory::DeviceBuffer;
use super::runtime::queue::Queue;
use super::stages::crc::CrcKernel;
use super::stages::inner::InnerCoder;
use super::stages::symbols::{SymbolsDecoder, SymbolsEncoder};
use super::stages::transform::{TransformKernels, Transformed};
use super::{Device, EncodedBody};
use crate::api::Result;
use crate::codec::transform::Transform;
use crate::codec::{Coding, Corrupt, InnerLayout, Layout, Plan};
use crate::sys::cuda::context::CudaContext;
use crate::sys::cuda::memory::CudaRange;

/// A block for the lz and entropy stages, and its transform if it has one.
type Staged<'a> = (Place, Option<&'a Transform>);

pub(crate) struct Lane {
    device: Arc<Device>,
    queue: Queue,
    originals: DeviceBuffer,
    bodies: DeviceBuffer,
    /// The inner bytes of a batch that has transformed blocks. Its other blocks are copied here, since one launch for
    /// all keeps the device busier than two.
    inner: DeviceBuffer,
    coder: InnerCoder,
    transforms: TransformKernels,
    symbols_encoder: SymbolsEncoder,
    symbols_decoder: SymbolsDecoder,
    crc: CrcKernel,
    bridge: Option<CudaBridge>,
}

impl Lane {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        Ok(Self {
            device: Arc::clone(device),
            queue: device.new_queue()?,
            originals: device.new_buffer()?,
            bodies: device.new_buffer()?,
            inner: device.new_buffer()?,
            coder: InnerCoder::new(device)?,
            transforms: TransformKernels::new(device)?,
            symbols_encoder: SymbolsEncoder::new(device)?,
            symbols_decoder: SymbolsDecoder::new(device)?,
            crc: CrcKernel::new(device)?,
            bridge: None,
        })
    }

    /// Makes the lane sleep while a GPU works, for a job whose other threads need the cores.
    pub fn sleeping(mut self) -> Self {
        self.queue.sleeps = self.device.info().kind != DeviceKind::Cpu;
        self
    }

    /// Allocates memory for a new batch of non-empty blocks, and returns each block's place.
    pub fn arrange(&mut self, original_sizes: impl Iterator<Item = usize>) -> Result<Vec<Place>> {
        let mut end = 0;
        let places = original_sizes
            .map(|original_size| {
                let place = Place { start: end, original_size, body: end, max_body_size: original_size - 1 };
                end = place.end();
                place
            })
            .collect();
        self.originals.reserve(end)?;
        self.bodies.reserve(end)?;
        Ok(places)
    }

    /// Uploads blocks to their places. That is several times as fast from pinned memory.
    pub fn upload<'a>(&self, blocks: impl IntoIterator<Item = (Side, Place, &'a [u8])>) -> Result<()> {
        let parts = blocks.into_iter().map(|(side, place, bytes)| (self.buffer(side), place.start, bytes));
        self.queue.write(&Vec::from_iter(parts))
    }

    pub fn download<'a>(&self, blocks: impl IntoIterator<Item = (Side, Place, &'a mut [u8])>) -> Result<()> {
        let parts = blocks.into_iter().map(|(side, place, bytes)| (self.buffer(side), place.start, bytes));
        self.queue.read(&mut Vec::from_iter(parts))
    }

    fn buffer(&self, side: Side) -> &DeviceBuffer {
        side.of(&self.originals, &self.bodies)
    }

    /// Copies stored blocks, whose body equals their original, to the side `to` from the other side.
    pub fn copy_stored(&self, to: Side, places: impl Iterator<Item = Place>) -> Result<()> {
        let (from, to) = (to.of(&self.bodies, &self.originals), to.of(&self.originals, &self.bodies));
        let copies = Vec::from_iter(places.map(|place| [place.start, place.start, place.original_size]));
        self.queue.copy(from, &copies, to)?;
        self.queue.finish()
    }

    /// Turns uploaded originals into bodies. A block that gets `None` is to be stored.
    pub fn encode(&mut self, blocks: &[(Place, Plan)]) -> Result<Vec<EncodedBody>> {
        if blocks.is_empty() {
            return Ok(Vec::new());
        }

        let device = Arc::clone(&self.device);
        let _kernel_lock = device.take_turn();
        let proposals: Vec<_> = blocks.iter().map(|&(place, plan)| (place, plan.transform)).collect();
        let transforms = self.transforms.decide(&self.queue, &self.originals, &proposals)?;
        let (mut staged, mut plans, mut with_symbols) = (vec![], vec![], vec![]);
        let have_symbols = Vec::from_iter(blocks.iter().zip(&transforms).map(|(&(place, plan), transform)| {
            let has_symbols = transform.is_none() && plan.coding == Coding::SYMBOLS;
            if has_symbols {
                with_symbols.push(place);
            } else {
                staged.push((place, transform.as_ref()));
                plans.push(plan);
            }
            has_symbols
        }));
        let results = (self.encode_staged(&staged, plans)?, self.encode_symbols(&with_symbols)?);
        self.queue.finish()?;
        Ok(in_order(have_symbols, results).map(Option::flatten).collect())
    }

    fn encode_symbols(&mut self, places: &[Place]) -> Result<Vec<EncodedBody>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        self.symbols_encoder.encode(&self.queue, &self.originals, places, &self.bodies)
    }

    fn encode_staged(&mut self, blocks: &[Staged], plans: Vec<Plan>) -> Result<Vec<EncodedBody>> {
        if blocks.iter().all(|(_, transform)| transform.is_none()) {
            let blocks = Vec::from_iter(blocks.iter().map(|block| block.0).zip(plans));
            return self.coder.encode(&self.queue, &self.originals, &blocks, &self.bodies);
        }
        let places = self.arrange_inner(blocks)?;
        let (transformed, plain) = by_transform(blocks.iter().zip(&places), Side::Body);
        self.queue.copy(&self.originals, &plain, &self.inner)?;
        self.transforms.apply(&self.queue, &transformed, [&self.originals, &self.inner, &self.bodies])?;
        let inner_blocks = Vec::from_iter(places.iter().copied().zip(plans));
        let mut results = self.coder.encode(&self.queue, &self.inner, &inner_blocks, &self.bodies)?;
        let mut copies = Vec::new();
        for ((result, inner), &(_, transform)) in results.iter_mut().zip(places).zip(blocks) {
            let Some(transform) = transform else { continue };
            if result.is_none() && inner.original_size <= inner.max_body_size {
                copies.push([inner.start, inner.body, inner.original_size]);
                *result = Some((Coding::STORED, inner.original_size));
            }
            *result = result.map(|(coding, size)| {
                (Coding { transform: Some(transform.kind()), ..coding }, transform.head_size() + size)
            });
        }
        self.transforms.copy(&self.queue, &self.inner, &copies, &self.bodies).map(|()| results)
    }

    /// Allocates memory for the blocks' inner bytes, and returns their places.
    fn arrange_inner(&mut self, blocks: &[Staged]) -> Result<Vec<Place>> {
        let mut end = 0;
        let next = |&(original, transform): &Staged| {
            let head_size = transform.map_or(0, Transform::head_size);
            let inner = Place {
                start: end,
                original_size: transform.map_or(original.original_size, Transform::inner_size),
                body: original.body + head_size,
                max_body_size: original.max_body_size - head_size,
            };
            end = inner.end();
            inner
        };
        let arranged = blocks.iter().map(next).collect();
        self.inner.reserve(end).map(|()| arranged)
    }

    /// Turns uploaded bodies into originals, and says for each block whether it was valid.
    pub fn decode(&mut self, blocks: &[(Place, &Layout)]) -> Result<Vec<Result<(), Corrupt>>> {
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        let device = Arc::clone(&self.device);
        let _kernel_lock = device.take_turn();
        let (mut staged, mut layouts, mut with_symbols) = (vec![], vec![], vec![]);
        for &(place, layout) in blocks {
            match layout {
                Layout::Plain { inner, .. } => layouts.push(Some(inner)),
                Layout::Transformed { inner, .. } => layouts.push(inner.as_ref()),
                Layout::Symbols { symbols, .. } => {
                    with_symbols.push((place, symbols));
                    continue;
                }
            }
            staged.push((place, layout.transform()));
        }
        let results = (
            self.decode_staged(&staged, &layouts)?,
            self.symbols_decoder.decode(&self.queue, &self.bodies, &with_symbols, &self.originals)?,
        );
        self.queue.finish()?;
        let have_symbols = blocks.iter().map(|(_, layout)| matches!(layout, Layout::Symbols { .. }));
        Ok(in_order(have_symbols, results)
            .map(|is_valid| if is_valid == Some(true) { Ok(()) } else { Err(Corrupt) })
            .collect())
    }

    /// `layouts` has the layout of each block's inner bytes, or `None` where a transform's are stored uncoded.
    fn decode_staged(&mut self, blocks: &[Staged], layouts: &[Option<&InnerLayout>]) -> Result<Vec<bool>> {
        if blocks.iter().all(|(_, transform)| transform.is_none()) {
            let blocks = Vec::from_iter(blocks.iter().map(|block| block.0).zip(layouts.iter().copied().flatten()));
            return self.coder.decode(&self.queue, &self.bodies, &blocks, &self.originals);
        }
        let places = self.arrange_inner(blocks)?;
        let (mut coded, mut copies) = (Vec::new(), Vec::new());
        for (&inner, &layout) in places.iter().zip(layouts) {
            match layout {
                Some(layout) => coded.push((inner, layout)),
                None => copies.push([inner.body, inner.start, inner.original_size]),
            }
        }
        self.transforms.copy(&self.queue, &self.bodies, &copies, &self.inner)?;
        let mut decoded = self.coder.decode(&self.queue, &self.bodies, &coded, &self.inner)?.into_iter();
        let verdicts = Vec::from_iter(layouts.iter().map(|layout| layout.is_none() || decoded.next() == Some(true)));
        let intact =
            blocks.iter().zip(&places).zip(&verdicts).filter_map(|(block, &is_intact)| is_intact.then_some(block));
        let (transformed, plain) = by_transform(intact, Side::Original);
        self.queue.copy(&self.inner, &plain, &self.originals)?;
        self.transforms.undo(&self.queue, &transformed, &self.inner, &self.originals).map(|()| verdicts)
    }

    /// Returns the CRC-32 of the original at each of the places.
    pub fn crcs(&mut self, places: &[Place]) -> Result<Vec<u32>> {
        let _kernel_lock = self.device.take_turn();
        self.crc.run(&self.queue, &self.originals, places)
    }

    /// Copies parts of originals to CUDA's memory on the same GPU. Each target comes with its offset in its original.
    pub fn deliver(&mut self, cuda: &Arc<CudaContext>, blocks: &[(Place, &[(usize, CudaRange)])]) -> Result<()> {
        let size = blocks.iter().map(|(place, _)| place.end()).max().unwrap_or(0);
        let copies =
            blocks.iter().flat_map(|&(place, targets)| targets.iter().map(move |&(at, to)| (place.start + at, to)));
        let bridge = match self.bridge.take().filter(|bridge| bridge.capacity() >= size) {
            Some(bridge) => bridge,
            None => self.device.new_bridge(cuda, self.originals.capacity())?,
        };
        self.bridge.insert(bridge).send(&self.queue, &self.originals, size, &Vec::from_iter(copies))
    }

    /// The device memory that this lane holds besides originals and bodies. Buffers that only encoders use may be left
    /// out.
    pub fn decoding_scratch_size(&self) -> usize {
        self.inner.capacity()
            + self.coder.scratch_size()
            + self.symbols_decoder.scratch_size()
            + self.transforms.scratch_size()
    }
}

/// Takes blocks with the places of their inner bytes. Returns the transformed ones, and for the others the copies that
/// take them towards the side `to`.
fn by_transform<'a>(
    blocks: impl Iterator<Item = (&'a Staged<'a>, &'a Place)>,
    to: Side,
) -> (Vec<Transformed<'a>>, Vec<[usize; 3]>) {
    let (mut transformed, mut copies) = (Vec::new(), Vec::new());
    for (&(original, transform), &inner) in blocks {
        let (source, target) = to.of((inner, original), (original, inner));
        match transform {
            Some(transform) => transformed.push(Transformed { original, transform, inner }),
            None => copies.push([source.start, target.start, inner.original_size]),
        }
    }
    (transformed, copies)
}

/// Puts the results of a batch's two parts back in the order of its blocks.
fn in_order<T>(
    have_symbols: impl IntoIterator<Item = bool>,
    (staged, with_symbols): (Vec<T>, Vec<T>),
) -> impl Iterator<Item = Option<T>> {
    let (mut staged, mut with_symbols) = (staged.into_iter(), with_symbols.into_iter());
    have_symbols.into_iter().map(move |has_symbols| if has_symbols { with_symbols.next() } else { staged.next() })
}
