//! Times an engine alone, with its input and output already in its own memory.

use std::iter;
use std::panic;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use super::{EncodedBlock, Speeds, check_round_trip, inverted, median_rate, round_trip_failed};
use crate::api::{Codec, Compression, Result};
use crate::codec::{Coding, CpuEngine};
use crate::opencl::{Device, Lane, Place, Side};
use crate::sys::threads::locked;

pub(super) struct Measured {
    pub bodies: Vec<EncodedBlock>,
    pub speeds: Speeds,
    pub decoding_scratch: Option<u64>,
}

pub(super) fn on_cpu(threads: usize, originals: &[&[u8]], compression: Compression) -> Result<Measured> {
    let mut engines: Vec<CpuEngine> = (0..threads).map(|_| CpuEngine::default()).collect();
    let mut bodies: Vec<EncodedBlock> = originals.iter().map(|original| EncodedBlock::for_original(original)).collect();
    let encode = median_rate(originals, || {
        share_out(&mut engines, originals.iter().zip(&mut bodies), |engine, (original, body)| {
            let plan = engine.plan(compression, original);
            let encoded = engine.encode(plan, original, &mut body.room);
            if encoded.is_none() {
                body.room[..original.len()].copy_from_slice(original);
            }
            body.set_result(encoded);
            Ok(())
        })
    })?;

    let mut decoded: Vec<Vec<u8>> = originals.iter().map(|original| inverted(original)).collect();
    let decode = median_rate(originals, || {
        share_out(&mut engines, bodies.iter().zip(&mut decoded), |engine, (body, out)| {
            let decoded = engine.decode_body((body.coding, body.original_size), body.bytes(), out);
            check_round_trip(decoded.is_ok())
        })
    })?;
    check_round_trip(decoded.iter().zip(originals).all(|(out, original)| out.starts_with(original)))?;
    Ok(Measured { bodies, speeds: Speeds { encode, decode }, decoding_scratch: None })
}

/// Codes the items on one thread for each engine.
fn share_out<Item>(
    engines: &mut [CpuEngine],
    items: impl Iterator<Item = Item> + Send,
    code: impl Fn(&mut CpuEngine, Item) -> Result<()> + Sync,
) -> Result<()> {
    let items = Mutex::new(items);
    let work =
        &|engine: &mut CpuEngine| iter::from_fn(|| locked(&items).next()).try_for_each(|item| code(engine, item));
    thread::scope(|scope| {
        let workers: Vec<_> = engines.iter_mut().map(|engine| scope.spawn(move || work(engine))).collect();
        workers.into_iter().try_for_each(|worker| worker.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
    })
}

pub(super) fn on_device(
    device: &Arc<Device>,
    threads: usize,
    originals: &[&[u8]],
    compression: Compression,
) -> Result<Measured> {
    let mut lane = Lane::new(device)?;
    let places = lane.arrange(originals.iter().map(|original| original.len()))?;
    let mut bodies: Vec<EncodedBlock> = originals.iter().map(|original| EncodedBlock::for_original(original)).collect();
    places
        .iter()
        .zip(originals)
        .try_for_each(|(&place, original)| lane.upload([(Side::Original, place, *original)]))?;
    // The plans of these codecs take no work, so waking more threads would only add time.
    let planners =
        if matches!(compression.codec, Codec::Store | Codec::Huffman | Codec::Symbols) { 1 } else { threads };
    let plan = |engine: &mut CpuEngine, number: usize| (places[number], engine.plan(compression, originals[number]));
    let encode = median_rate_prepared(planners, originals, plan, |blocks| {
        bodies.iter_mut().zip(lane.encode(&blocks)?).for_each(|(body, encoded)| body.set_result(encoded));
        lane.copy_stored(Side::Body, stored_places(&places, &bodies))
    })?;

    for (&place, body) in places.iter().zip(&mut bodies) {
        lane.download([(Side::Body, place, &mut body.room[..body.size])])?;
    }
    // A new lane has nothing left from encoding, and shows how much memory decoding takes.
    lane = Lane::new(device)?;
    lane.arrange(originals.iter().map(|original| original.len()))?;
    for ((&place, body), original) in places.iter().zip(&bodies).zip(originals) {
        lane.upload([(Side::Body, place, body.bytes())])?;
        lane.upload([(Side::Original, place, &inverted(original)[..original.len()])])?;
    }
    let validate = |_: &mut CpuEngine, number: usize| bodies[number].layout();
    let decode = median_rate_prepared(threads, originals, validate, |layouts| {
        let layouts = layouts.into_iter().collect::<Result<Vec<_>>>()?;
        let blocks: Vec<_> =
            places.iter().zip(&layouts).filter_map(|(&place, layout)| Some((place, layout.as_ref()?))).collect();
        check_round_trip(lane.decode(&blocks)?.iter().all(Result::is_ok))?;
        lane.copy_stored(Side::Original, stored_places(&places, &bodies))
    })?;
    for (&place, original) in places.iter().zip(originals) {
        let mut decoded = vec![0; original.len()];
        lane.download([(Side::Original, place, &mut decoded[..])])?;
        check_round_trip(decoded == *original)?;
    }
    Ok(Measured {
        bodies,
        speeds: Speeds { encode, decode },
        decoding_scratch: Some(lane.decoding_scratch_size() as u64),
    })
}

/// Times `prepare` for every block, and then `run` on the results. As in a real job, the preparation is shared among
/// threads that are already waiting for it.
fn median_rate_prepared<T: Send>(
    threads: usize,
    originals: &[&[u8]],
    prepare: impl Fn(&mut CpuEngine, usize) -> T + Sync,
    mut run: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<f64> {
    let share = |engine: &mut CpuEngine, thread: usize| -> Vec<T> {
        let numbers = originals.len() * thread / threads..originals.len() * (thread + 1) / threads;
        numbers.map(|number| prepare(engine, number)).collect()
    };
    thread::scope(|scope| {
        let spawn = |thread| {
            let ((start, starts), (result, results)) = (mpsc::channel(), mpsc::channel());
            scope.spawn(move || {
                let mut engine = CpuEngine::default();
                starts.iter().try_for_each(|()| result.send(share(&mut engine, thread)).ok())
            });
            (start, results)
        };
        let (workers, mut engine): (Vec<_>, _) = ((1..threads).map(spawn).collect(), CpuEngine::default());
        median_rate(originals, || {
            // A worker is gone only if it panicked, which the scope passes on.
            workers.iter().try_for_each(|(start, _)| start.send(())).map_err(|_| round_trip_failed())?;
            let mut prepared = share(&mut engine, 0);
            for (_, results) in &workers {
                prepared.extend(results.recv().map_err(|_| round_trip_failed())?);
            }
            run(prepared)
        })
    })
}

fn stored_places(places: &[Place], bodies: &[EncodedBlock]) -> impl Iterator<Item = Place> {
    places.iter().zip(bodies).filter(|(_, body)| body.coding == Coding::STORED).map(|(&place, _)| place)
}
