//! Encodes and decodes batches of blocks on a device. A lane holds the device memory and the queues for one batch, so
//! several lanes can overlap their transfers and kernels on one device.

use super::place::{Place, Side};
use super::runtime::memory::DeviceBuffer;
use super::runtime::queue::Queue;
use super::stages::inner::InnerCoder;
use super::stages::symbols::{SymbolsDecoder, SymbolsEncoder};
use super::stages::transform::{TransformKernels, Transformed};
use super::staging::Transfers;
use super::{Device, EncodedBody, get_or_try};
use crate::api::Result;
use crate::codec::symbols::SymbolsLayout;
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

pub(crate) struct Lane<'a> {
    device: &'a Device,
    transfers: Queue,
    compute: Queue,
    originals: DeviceBuffer,
    bodies: DeviceBuffer,
    /// The inner bytes of transformed blocks.
    inner: DeviceBuffer,
    coder: InnerCoder<'a>,
    transforms: Option<TransformKernels>,
    symbols_encoder: Option<SymbolsEncoder>,
    symbols_decoder: Option<SymbolsDecoder>,
}

impl<'a> Lane<'a> {
    pub fn new(device: &'a Device) -> Result<Self> {
        Ok(Self {
            device,
            transfers: device.new_queue()?,
            compute: device.new_queue()?,
            originals: device.new_buffer()?,
            bodies: device.new_buffer()?,
            inner: device.new_buffer()?,
            coder: InnerCoder::new(device)?,
            transforms: None,
            symbols_encoder: None,
            symbols_decoder: None,
        })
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

    pub fn transfers(&self) -> Transfers<'_> {
        Transfers { queue: &self.transfers, originals: &self.originals, bodies: &self.bodies }
    }

    /// Uploads directly from `bytes`, which is slower than going through a `StagingBuffer`.
    pub fn upload(&self, side: Side, place: Place, bytes: &[u8]) -> Result<()> {
        self.transfers.write(side.of(&self.originals, &self.bodies), place.start, bytes)
    }

    pub fn download(&self, side: Side, place: Place, bytes: &mut [u8]) -> Result<()> {
        self.transfers.read(side.of(&self.originals, &self.bodies), place.start, bytes)
    }

    /// Copies stored blocks, whose body equals their original, to the side `to` from the other side.
    pub fn copy_stored(&self, to: Side, places: impl Iterator<Item = Place>) -> Result<()> {
        let (from, to) = (to.of(&self.bodies, &self.originals), to.of(&self.originals, &self.bodies));
        for place in places {
            self.compute.copy(from, to, place.start, place.original_size)?;
        }
        self.compute.finish()
    }

    /// Turns uploaded originals into bodies. A block that gets `None` is to be stored.
    pub fn encode(&mut self, blocks: &[(Place, Plan)]) -> Result<Vec<EncodedBody>> {
        // A blocking write may return before the data is on the device.
        self.transfers.finish()?;
        let _kernel_lock = self.device.take_turn();
        let mut transforms = vec![None; blocks.len()];
        if blocks.iter().any(|(_, plan)| plan.transform.is_some()) {
            let proposals: Vec<_> = blocks.iter().map(|&(place, plan)| (place, plan.transform)).collect();
            let kernels = get_or_try(&mut self.transforms, || TransformKernels::new(self.device))?;
            transforms = kernels.decide(&self.compute, &self.originals, &proposals)?;
        }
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
            self.coder.encode(&self.compute, &self.originals, &plain, &self.bodies)?.into_iter(),
            self.encode_transformed(&transformed, plans)?.into_iter(),
            self.encode_symbols(&with_symbols)?.into_iter(),
        ];
        self.compute.finish()?;
        Ok(routes.into_iter().map(|route| results[route as usize].next().flatten()).collect())
    }

    fn encode_symbols(&mut self, places: &[Place]) -> Result<Vec<EncodedBody>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let encoder = get_or_try(&mut self.symbols_encoder, || SymbolsEncoder::new(self.device))?;
        encoder.encode(&self.compute, &self.originals, places, &self.bodies)
    }

    fn encode_transformed(&mut self, blocks: &[(Place, &Transform)], plans: Vec<Plan>) -> Result<Vec<EncodedBody>> {
        let blocks = self.arrange_inner(blocks)?;
        let Some(kernels) = self.transforms.as_mut().filter(|_| !blocks.is_empty()) else { return Ok(Vec::new()) };
        kernels.apply(&self.compute, &blocks, [&self.originals, &self.inner, &self.bodies])?;
        let inner_blocks: Vec<_> = blocks.iter().map(|block| block.inner).zip(plans).collect();
        let mut results = self.coder.encode(&self.compute, &self.inner, &inner_blocks, &self.bodies)?;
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
        kernels.copy(&self.compute, &self.inner, &copies, &self.bodies).map(|()| results)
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
        self.transfers.finish()?;
        let _kernel_lock = self.device.take_turn();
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
            self.coder.decode(&self.compute, &self.bodies, &plain, &self.originals)?.into_iter(),
            self.decode_transformed(&transformed, &inner_layouts)?.into_iter(),
            self.decode_symbols(&with_symbols)?.into_iter(),
        ];
        self.compute.finish()?;
        let verdict = |route: Route| if decoded[route as usize].next() == Some(true) { Ok(()) } else { Err(Corrupt) };
        Ok(routes.into_iter().map(verdict).collect())
    }

    fn decode_symbols(&mut self, blocks: &[(Place, &SymbolsLayout)]) -> Result<Vec<bool>> {
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        let decoder = get_or_try(&mut self.symbols_decoder, || SymbolsDecoder::new(self.device))?;
        decoder.decode(&self.compute, &self.bodies, blocks, &self.originals)
    }

    /// `layouts` has the layout of each block's inner bytes, or `None` where they are stored uncoded.
    fn decode_transformed(
        &mut self,
        blocks: &[(Place, &Transform)],
        layouts: &[Option<&InnerLayout>],
    ) -> Result<Vec<bool>> {
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        let arranged = self.arrange_inner(blocks)?;
        let (mut coded, mut copies) = (Vec::new(), Vec::new());
        for (&Transformed { inner, .. }, &layout) in arranged.iter().zip(layouts) {
            match layout {
                Some(layout) => coded.push((inner, layout)),
                None => copies.push([inner.body, inner.start, inner.original_size]),
            }
        }
        let kernels = get_or_try(&mut self.transforms, || TransformKernels::new(self.device))?;
        kernels.copy(&self.compute, &self.bodies, &copies, &self.inner)?;
        let mut decoded = self.coder.decode(&self.compute, &self.bodies, &coded, &self.inner)?.into_iter();
        let verdicts = Vec::from_iter(layouts.iter().map(|layout| layout.is_none() || decoded.next() == Some(true)));
        let intact: Vec<_> =
            arranged.into_iter().zip(&verdicts).filter_map(|(block, &is_intact)| is_intact.then_some(block)).collect();
        kernels.undo(&self.compute, &intact, &self.inner, &self.originals).map(|()| verdicts)
    }

    /// The device memory that this lane holds besides originals and bodies. Buffers that only encoders use may be left
    /// out.
    pub fn decoding_scratch_size(&self) -> usize {
        self.inner.capacity()
            + self.coder.scratch_size()
            + self.symbols_decoder.as_ref().map_or(0, SymbolsDecoder::scratch_size)
            + self.transforms.as_ref().map_or(0, TransformKernels::scratch_size)
    }
}
