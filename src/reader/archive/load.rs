//! Decodes ranges of an open archive's files into the caller's memory, on all threads or on a GPU.

use std::sync::Arc;

use super::destination::{BlockRooms, LoadPlan, LoadRoom, Portion};
use super::{Archive, OpenArchive};
use crate::api::{Activity, Control, DeviceChoice, EngineOptions, Result, Usage};
use crate::codec::CpuEngine;
use crate::engine::Engine;
use crate::engine::slot::{Delivery, Outcome, Slot, SlotCoder};
use crate::engine::workload::Workload;
use crate::frames::block::BlockHead;
use crate::opencl;
use crate::pipeline::{self, Feed, JobResources, Results, Work};
use crate::reader::decode::assembly::PendingAssembly;
use crate::reader::decode::task::check_decoded;
use crate::sys::cuda::device::CudaDevice;

/// The result of [`Engine::load`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The bytes that a GPU has decoded into CUDA memory, without their ever being on the host.
    pub direct_bytes: u64,
    /// All the other bytes.
    pub host_bytes: u64,
    /// The hardware used.
    pub usage: Usage,
}

pub(crate) fn load(engine: &Engine, archive: &Archive, portions: Vec<Portion>, control: &Control) -> Result<Loaded> {
    let (LoadPlan { blocks, size, ordinal }, control) = (LoadPlan::new(archive, portions)?, control.begin_job());
    let (archive, cuda) = (&*archive.0, ordinal.map(|ordinal| engine.devices.cuda(ordinal)).transpose()?);
    let block_size = archive.source.header.block_size;
    let resources = match &cuda {
        None => JobResources::open(engine, Workload::Decode { block_size }, &control)?,
        Some(cuda) => {
            let gpu = cuda.context.uuid;
            let device = match engine.options.device {
                choice @ (DeviceChoice::Auto | DeviceChoice::Cpu) => choice,
                _ => opencl::sharing_memory_with(gpu)?,
            };
            let engine = engine.with_options(EngineOptions { device, ..engine.options });
            JobResources::open(&engine, Workload::DecodeToCuda { block_size, gpu }, &control)?
        }
    };
    control.set_total_bytes(size);
    resources.starter.set_expected_bytes(size);

    let collect = |mut results: Results<LoadTask>| {
        let mut direct_bytes = 0;
        while let Some(task) = results.next()? {
            let size = task.wanted.rooms.iter().map(|(_, room)| room.size() as u64).sum();
            direct_bytes += if task.is_delivered { size } else { 0 };
            control.advance_by(size);
        }
        Ok(direct_bytes)
    };
    let (direct_bytes, usage) =
        pipeline::run(&resources, LoadWork { archive, cuda }, |feed| submit(blocks, feed), collect)?;
    archive.source.check_unchanged(0)?;
    Ok(Loaded { direct_bytes, host_bytes: size - direct_bytes, usage })
}

fn submit<'a>(blocks: Vec<BlockRooms<'a>>, feed: &mut Feed<LoadTask<'a>>) -> Result<()> {
    blocks.into_iter().try_for_each(|wanted| {
        let slot = if wanted.place.is_some() { feed.slot()? } else { Slot::empty() };
        feed.submit(LoadTask { wanted, head: None, is_delivered: false }, slot)
    })
}

struct LoadTask<'a> {
    wanted: BlockRooms<'a>,
    head: Option<BlockHead>,
    /// Whether a device has filled the rooms itself.
    is_delivered: bool,
}

struct LoadWork<'a> {
    archive: &'a OpenArchive,
    cuda: Option<Arc<CudaDevice>>,
}

impl LoadWork<'_> {
    fn delivery(&self, wanted: &BlockRooms) -> Option<Delivery> {
        let on_device = |(offset, room): &(usize, LoadRoom)| match *room {
            LoadRoom::Cuda(range) => Some((*offset, range)),
            LoadRoom::Host(_) => None,
        };
        let context = Arc::clone(&self.cuda.as_ref()?.context);
        Some(Delivery { context, targets: wanted.rooms.iter().map(on_device).collect::<Option<_>>()? })
    }

    /// Checks what the slot holds, and builds the original from it if the block is an assembled one.
    fn finish_block(&self, head: &BlockHead, slot: &mut Slot, coder: &mut SlotCoder) -> Result<()> {
        let (OpenArchive { source, blocks, .. }, place) = (self.archive, head.place);
        source.check(place.offset, check_decoded(head, slot))?;
        let Some(header) = head.prefix.assembly else { return Ok(()) };
        // Only the whole original has a checksum, so all of it is built.
        let assembly = PendingAssembly { header, recipe: head.recipe(source)?, body_damage: None };
        let losses = assembly.build((source, blocks), (place, &[place.data()]), slot, coder)?;
        losses.into_iter().next().map_or(Ok(()), |loss| Err(loss.into()))
    }

    /// Fills `room` from the start of `bytes`, or with zeros.
    fn fill(&self, room: &mut LoadRoom, bytes: Option<&[u8]>) -> Result<()> {
        let (size, cuda) = (room.size(), || self.cuda.as_ref().expect("a load to a device has opened it"));
        match (room, bytes) {
            (LoadRoom::Host(out), Some(bytes)) => out.copy_from_slice(&bytes[..size]),
            (LoadRoom::Host(out), None) => out.fill(0),
            (LoadRoom::Cuda(range), Some(bytes)) => cuda().upload(&bytes[..size], *range)?,
            (LoadRoom::Cuda(range), None) => cuda().fill_with_zeros(*range)?,
        }
        Ok(())
    }
}

impl<'a> Work for LoadWork<'a> {
    type Task = LoadTask<'a>;

    fn activities(&self) -> [Activity; 4] {
        [Activity::Scan, Activity::Read, Activity::Write, Activity::Write]
    }

    fn load(&self, task: &mut LoadTask, slot: &mut Slot, _: &mut CpuEngine) -> Result<()> {
        let (OpenArchive { source, catalog, .. }, Some(place)) = (self.archive, task.wanted.place) else {
            return Ok(());
        };
        let (head, body) = source.read_block(place, Some(catalog.index.offset_after(place)), &mut slot.buffer)?;
        slot.select(body);
        head.open_body(source, slot.bytes_mut())?;
        slot.request_decode(head.layout(source, slot.bytes())?, head.prefix.header.original_crc, true);
        if head.prefix.assembly.is_none() {
            slot.request_delivery(self.delivery(&task.wanted));
        }
        task.head = Some(head);
        Ok(())
    }

    fn unload(&self, task: &mut LoadTask, slot: &mut Slot, coder: &mut SlotCoder) -> Result<()> {
        task.is_delivered = slot.outcome() == Outcome::Verified;
        if task.is_delivered {
            return Ok(());
        }
        let original = task.head.map(|head| self.finish_block(&head, slot, coder)).transpose()?.map(|()| slot.bytes());
        let mut rooms = task.wanted.rooms.iter_mut();
        rooms.try_for_each(|(offset, room)| self.fill(room, original.map(|bytes| &bytes[*offset..])))
    }

    fn is_done_with_block(_: &LoadTask) -> bool {
        true
    }
}
