//! Encodes and decodes batches of blocks on a device. A lane holds the device memory and the queue for one batch, so
//! several lanes can overlap their transfers and kernels on one device.

use std::sync::Arc;

use super::place::{Place, Side};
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

/// The set of kernels that a block needs. A batch is divided into one list for each route, and the results are put back
/// in the blocks' order.
#[derive(Clone, Copy)]
enum Route {
    Plain,
    Transformed,
    Symbols,
}

pub(crate) struct Lane {
    device: Arc<Device>,
    queue: Queue,
    originals: DeviceBuffer,
    bodies: DeviceBuffer,
    /// The inner bytes of transformed blocks.
    inner: DeviceBuffer,
    coder: InnerCoder,
    transforms: TransformKernels,
    symbols_encoder: SymbolsEncoder,
    symbols_decoder: SymbolsDecoder,
    crc: CrcKernel,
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
        for place in places {
            self.queue.copy(from, to, place.start, place.original_size)?;
        }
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
        let (mut plain, mut transformed, mut plans, mut with_symbols) = (vec![], vec![], vec![], vec![]);
        let mut routes = Vec::new();
        for (&(place, plan), transform) in blocks.iter().zip(&transforms) {
            routes.push(match transform {
                Some(transform) => {
                    transformed.push((place, transform));
                    plans.push(plan);
                    Route::Transformed
                }
                None if plan.coding == Coding::SYMBOLS => {
                    with_symbols.push(place);
                    Route::Symbols
                }
                None => {
                    plain.push((place, plan));
                    Route::Plain
                }
            });
        }
        let mut results = [
            self.coder.encode(&self.queue, &self.originals, &plain, &self.bodies)?.into_iter(),
            self.encode_transformed(&transformed, plans)?.into_iter(),
            self.encode_symbols(&with_symbols)?.into_iter(),
        ];
        self.queue.finish()?;
        Ok(routes.into_iter().map(|route| results[route as usize].next().flatten()).collect())
    }

    fn encode_symbols(&mut self, places: &[Place]) -> Result<Vec<EncodedBody>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        self.symbols_encoder.encode(&self.queue, &self.originals, places, &self.bodies)
    }

    fn encode_transformed(&mut self, blocks: &[(Place, &Transform)], plans: Vec<Plan>) -> Result<Vec<EncodedBody>> {
        if !blocks.is_empty() {
            self.inner.reserve(self.originals.reserved())?;
        }
        let blocks = self.arrange_inner(blocks)?;
        self.transforms.apply(&self.queue, &blocks, [&self.originals, &self.inner, &self.bodies])?;
        let inner_blocks: Vec<_> = blocks.iter().map(|block| block.inner).zip(plans).collect();
        let mut results = self.coder.encode(&self.queue, &self.inner, &inner_blocks, &self.bodies)?;
        let mut copies = Vec::new();
        for (result, &Transformed { transform, inner, .. }) in results.iter_mut().zip(&blocks) {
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

    fn arrange_inner<'t>(&mut self, blocks: &[(Place, &'t Transform)]) -> Result<Vec<Transformed<'t>>> {
        let mut end = 0;
        let next = |&(original, transform): &(Place, &'t Transform)| {
            let head_size = transform.head_size();
            let inner = Place {
                start: end,
                original_size: transform.inner_size(),
                body: original.body + head_size,
                max_body_size: original.max_body_size - head_size,
            };
            end = inner.end();
            Transformed { original, transform, inner }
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
        let (mut plain, mut transformed, mut inner_layouts, mut with_symbols) = (vec![], vec![], vec![], vec![]);
        let routes = Vec::from_iter(blocks.iter().map(|&(place, layout)| match layout {
            Layout::Plain { inner, .. } => {
                plain.push((place, inner));
                Route::Plain
            }
            Layout::Transformed { transform, inner } => {
                transformed.push((place, transform));
                inner_layouts.push(inner.as_ref());
                Route::Transformed
            }
            Layout::Symbols { symbols, .. } => {
                with_symbols.push((place, symbols));
                Route::Symbols
            }
        }));
        let mut decoded = [
            self.coder.decode(&self.queue, &self.bodies, &plain, &self.originals)?.into_iter(),
            self.decode_transformed(&transformed, &inner_layouts)?.into_iter(),
            self.symbols_decoder.decode(&self.queue, &self.bodies, &with_symbols, &self.originals)?.into_iter(),
        ];
        self.queue.finish()?;
        let verdict = |route: Route| if decoded[route as usize].next() == Some(true) { Ok(()) } else { Err(Corrupt) };
        Ok(routes.into_iter().map(verdict).collect())
    }

    /// `layouts` has the layout of each block's inner bytes, or `None` where they are stored uncoded.
    fn decode_transformed(
        &mut self,
        blocks: &[(Place, &Transform)],
        layouts: &[Option<&InnerLayout>],
    ) -> Result<Vec<bool>> {
        let arranged = self.arrange_inner(blocks)?;
        let (mut coded, mut copies) = (Vec::new(), Vec::new());
        for (&Transformed { inner, .. }, &layout) in arranged.iter().zip(layouts) {
            match layout {
                Some(layout) => coded.push((inner, layout)),
                None => copies.push([inner.body, inner.start, inner.original_size]),
            }
        }
        self.transforms.copy(&self.queue, &self.bodies, &copies, &self.inner)?;
        let mut decoded = self.coder.decode(&self.queue, &self.bodies, &coded, &self.inner)?.into_iter();
        let verdicts = Vec::from_iter(layouts.iter().map(|layout| layout.is_none() || decoded.next() == Some(true)));
        let intact: Vec<_> =
            arranged.into_iter().zip(&verdicts).filter_map(|(block, &is_intact)| is_intact.then_some(block)).collect();
        self.transforms.undo(&self.queue, &intact, &self.inner, &self.originals).map(|()| verdicts)
    }

    /// Returns the CRC-32 of the original at each of the places.
    pub fn crcs(&mut self, places: &[Place]) -> Result<Vec<u32>> {
        let _kernel_lock = self.device.take_turn();
        self.crc.run(&self.queue, &self.originals, places)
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
