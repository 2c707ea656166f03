//! Drives the kernels of the transforms. The host chooses dictionaries and builds heads, with the CPU
//! engine's code.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::machine_code::CodeConverter;
use crate::api::{Error, Result};
use crate::codec::transform::{
    Array, Conversion, Dictionary, MAX_DISTINCT, Proposal, SPLIT_ELEMENTS, Transform, TransformKind,
};
use crate::opencl::place::Place;
use crate::opencl::runtime::kernel::Kernel;
use crate::opencl::runtime::memory::DeviceBuffer;
use crate::opencl::runtime::program::KernelProgram;
use crate::opencl::runtime::queue::Queue;
use crate::opencl::{Device, failure};

#[derive(Clone, Copy)]
pub(crate) struct Transformed<'a> {
    pub original: Place,
    pub transform: &'a Transform,
    pub inner: Place,
}

pub(crate) struct TransformKernels {
    split: Kernel,
    join: Kernel,
    census: Kernel,
    pack: Kernel,
    unpack: Kernel,
    copy: Kernel,
    code: CodeConverter,
    descriptors: DeviceBuffer,
    /// The dictionaries' values. After packing, this buffer holds the bodies' heads instead.
    values: DeviceBuffer,
    /// The values that a census counted, or the exceptions while blocks are packed and unpacked.
    records: DeviceBuffer,
    results: DeviceBuffer,
}

/// The kernels' descriptors for blocks of one kind.
#[derive(Default)]
struct Descriptors {
    arrays: Vec<[u32; 10]>,
    values: Vec<u32>,
    exceptions: Vec<[u32; 3]>,
    splits: usize,
}

impl Descriptors {
    fn add(&mut self, place: Place, array: Array, inner_start: usize, form: usize, dictionary: Option<&Dictionary>) {
        let (values, exceptions) =
            dictionary.map_or((&[][..], &[][..]), |dictionary| (&dictionary.values, &dictionary.exceptions));
        let (first_value, first_exception) = (self.values.len() / 2, self.exceptions.len());
        let Array { size, width, padding } = array;
        assert!(size == place.original_size);
        self.arrays.push(
            [
                place.start,
                size,
                width,
                padding,
                inner_start,
                form,
                first_value,
                values.len(),
                first_exception,
                exceptions.len(),
            ]
            .map(|word| word as u32),
        );
        self.values.extend(values.iter().flat_map(|&value| [value as u32, (value >> 32) as u32]));
        self.exceptions.extend(exceptions.iter().map(|&(number, value)| [number, value as u32, (value >> 32) as u32]));
        self.splits = self.splits.max(array.count().div_ceil(SPLIT_ELEMENTS));
    }

    fn of(kind: TransformKind, blocks: &[Transformed], originals: &DeviceBuffer, inner: &DeviceBuffer) -> Self {
        let mut descriptors = Self::default();
        for block in blocks.iter().filter(|block| block.transform.kind() == kind) {
            let (place, inner_start) = (block.original, block.inner.start);
            assert!(place.end() <= originals.capacity() && block.inner.end() <= inner.capacity());
            match block.transform {
                Transform::Planes(array, mapping) => {
                    descriptors.add(place, *array, inner_start, *mapping as usize, None)
                }
                Transform::Bitpack(array, dictionary) => {
                    descriptors.add(place, *array, inner_start, dictionary.bits, Some(dictionary))
                }
                Transform::MachineCode(_) => {}
            }
        }
        descriptors
    }

    fn groups(&self) -> usize {
        self.arrays.len() * self.splits
    }
}

fn joined(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn miscounted() -> Error {
    failure("pack a block", "it miscounted the values")
}

impl TransformKernels {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let buffer = || device.new_buffer();
        Ok(Self {
            split: Kernel::new(device, KernelProgram::PlanesSplit, "planes_split"),
            join: Kernel::new(device, KernelProgram::PlanesJoin, "planes_join"),
            census: Kernel::new(device, KernelProgram::BitpackCensus, "bitpack_census"),
            pack: Kernel::new(device, KernelProgram::BitpackPack, "bitpack_pack"),
            unpack: Kernel::new(device, KernelProgram::BitpackUnpack, "bitpack_unpack"),
            copy: Kernel::new(device, KernelProgram::Copy, "copy_ranges"),
            code: CodeConverter::new(device)?,
            descriptors: buffer()?,
            values: buffer()?,
            records: buffer()?,
            results: buffer()?,
        })
    }

    /// Returns each block's transform, or `None` if none was proposed or the block has too many distinct values. A
    /// dictionary's exceptions are placeholders until `apply` finds them.
    pub fn decide(
        &mut self,
        queue: &Queue,
        originals: &DeviceBuffer,
        blocks: &[(Place, Option<Proposal>)],
    ) -> Result<Vec<Option<Transform>>> {
        if blocks.iter().all(|(_, proposal)| proposal.is_none()) {
            return Ok(vec![None; blocks.len()]);
        }
        let mut descriptors = Descriptors::default();
        for &(place, proposal) in blocks {
            if let Some(Proposal::Bitpack(array)) = proposal {
                assert!(place.end() <= originals.capacity());
                descriptors.add(place, array, 0, 0, None);
            }
        }
        let count = descriptors.arrays.len();
        queue.replace(&mut self.descriptors, descriptors.arrays.as_flattened())?;
        queue.replace(&mut self.results, &vec![0; 1 + 2 * count])?;
        self.records.reserve(count * MAX_DISTINCT * 16)?;
        // SAFETY: the arrays were asserted to lie in `originals`, and the rest was just reserved.
        unsafe {
            queue.launch(&self.census, count, &[originals, &self.descriptors, &self.records, &self.results], &[])
        }?;
        let results = queue.read_words(&self.results, 1 + 2 * count)?;
        let node_count = Some(results[0] as usize).filter(|&nodes| nodes <= count * MAX_DISTINCT);
        let nodes = queue.read_words(&self.records, 4 * node_count.ok_or_else(miscounted)?)?;
        let mut censuses = results[1..].as_chunks().0.iter().map(|&[start, count]| {
            let nodes = nodes.as_chunks().0.get(start as usize..)?.get(..count as usize)?;
            Some(nodes.iter().map(|&[low, high, _, count]| (joined(low, high), count)).collect::<Vec<_>>())
                .filter(|counts| !counts.is_empty())
        });
        let decide = |&(_, proposal): &(Place, Option<Proposal>)| match proposal? {
            Proposal::Planes(array, mapping) => Some(Transform::Planes(array, mapping)),
            Proposal::MachineCode(map) => Some(Transform::MachineCode(map)),
            Proposal::Bitpack(array) => Some(Transform::Bitpack(array, Dictionary::choose(array, censuses.next()??)?)),
        };
        Ok(blocks.iter().map(decide).collect())
    }

    /// Writes the inner bytes, and each body's head.
    pub fn apply(
        &mut self,
        queue: &Queue,
        blocks: &[Transformed],
        [originals, inner, bodies]: [&DeviceBuffer; 3],
    ) -> Result<()> {
        self.code.convert(queue, blocks, [originals, inner], Conversion::Absolute)?;
        let planes = Descriptors::of(TransformKind::Planes, blocks, originals, inner);
        queue.replace(&mut self.descriptors, planes.arrays.as_flattened())?;
        // SAFETY: the descriptors were asserted to lie in their buffers.
        unsafe {
            queue.launch(&self.split, planes.groups(), &[originals, &self.descriptors, inner], &[planes.splits])
        }?;

        let packed = Descriptors::of(TransformKind::Bitpack, blocks, originals, inner);
        self.upload(queue, &packed)?;
        queue.replace(&mut self.results, &vec![0; packed.arrays.len()])?;
        let buffers = [originals, &self.descriptors, &self.values, inner, &self.records, &self.results];
        // SAFETY: as above; and the kernel writes no more exceptions than a descriptor has room for.
        unsafe { queue.launch(&self.pack, packed.groups(), &buffers, &[packed.splits]) }?;
        let found = queue.read_words(&self.records, 3 * packed.exceptions.len())?;
        let mut found = found.as_chunks().0.iter().map(|&[number, low, high]| (number, joined(low, high)));
        let mut counts = queue.read_words(&self.results, packed.arrays.len())?.into_iter();

        let (mut heads, mut copies) = (Vec::new(), Vec::new());
        for block in blocks {
            let mut transform = block.transform.clone();
            if let Transform::Bitpack(_, Dictionary { exceptions, .. }) = &mut transform {
                counts.next().filter(|&count| count as usize == exceptions.len()).ok_or_else(miscounted)?;
                *exceptions = found.by_ref().take(exceptions.len()).collect();
                exceptions.sort_unstable();
            }
            copies.push([4 * heads.len(), block.original.body, transform.head_size()]);
            heads.extend(transform.to_head().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
        }
        queue.replace(&mut self.values, &heads)?;
        copy(queue, &self.copy, &mut self.descriptors, &self.values, &copies, bodies)
    }

    pub fn undo(
        &mut self,
        queue: &Queue,
        blocks: &[Transformed],
        inner: &DeviceBuffer,
        originals: &DeviceBuffer,
    ) -> Result<()> {
        self.code.convert(queue, blocks, [inner, originals], Conversion::Relative)?;
        let planes = Descriptors::of(TransformKind::Planes, blocks, originals, inner);
        queue.replace(&mut self.descriptors, planes.arrays.as_flattened())?;
        // SAFETY: the descriptors were asserted to lie in their buffers.
        unsafe { queue.launch(&self.join, planes.groups(), &[inner, &self.descriptors, originals], &[planes.splits]) }?;
        let packed = Descriptors::of(TransformKind::Bitpack, blocks, originals, inner);
        self.upload(queue, &packed)?;
        // SAFETY: as above; and a parsed dictionary has at most 8 bits.
        unsafe {
            queue.launch(
                &self.unpack,
                packed.groups(),
                &[inner, &self.descriptors, &self.values, &self.records, originals],
                &[packed.splits],
            )
        }
    }

    /// Copies ranges between two buffers. Each copy is a source offset, a target offset and a size.
    pub fn copy(&mut self, queue: &Queue, from: &DeviceBuffer, copies: &[[usize; 3]], to: &DeviceBuffer) -> Result<()> {
        copy(queue, &self.copy, &mut self.descriptors, from, copies, to)
    }

    pub fn scratch_size(&self) -> usize {
        [&self.descriptors, &self.values, &self.records, &self.results].map(DeviceBuffer::capacity).iter().sum()
    }

    fn upload(&mut self, queue: &Queue, packed: &Descriptors) -> Result<()> {
        queue.replace(&mut self.descriptors, packed.arrays.as_flattened())?;
        queue.replace(&mut self.values, &packed.values)?;
        queue.replace(&mut self.records, packed.exceptions.as_flattened())
    }
}

fn copy(
    queue: &Queue,
    kernel: &Kernel,
    descriptors: &mut DeviceBuffer,
    from: &DeviceBuffer,
    copies: &[[usize; 3]],
    to: &DeviceBuffer,
) -> Result<()> {
    assert!(
        copies.iter().all(|[source, target, size]| source + size <= from.capacity() && target + size <= to.capacity())
    );
    queue.replace(descriptors, &copies.as_flattened().iter().map(|&word| word as u32).collect::<Vec<_>>())?;
    // SAFETY: the ranges were just asserted.
    unsafe { queue.launch(kernel, copies.len(), &[from, descriptors, to], &[]) }
}
