//! `Engine`: what it keeps from one job to the next.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::{env, io, thread};

use crate::common::shapes::Shape;
use crate::common::{Sandbox, has_opencl};
use warpack::{DeviceChoice, Engine, EngineOptions, Entry, EntryKind, Error, Input, Output, Result, Summary};

fn engine(device: DeviceChoice) -> Engine {
    let mut options = EngineOptions::default();
    (options.device, options.threads) = (device, NonZeroUsize::new(3));
    Engine::new(options)
}

/// Two jobs: one writes an archive, and the other reads it back.
fn round_trip(engine: &Engine, seed: u64) -> Result<Summary> {
    let content = Shape::Text.bytes(30_000, seed);
    let mut writer = engine.writer(Vec::new(), &Default::default())?;
    writer.add_bytes(&Entry::new("f", EntryKind::File), &content)?;
    let (finished, mut found) = (writer.finish()?, Vec::new());
    engine.cat(
        Input::storage(&finished.output),
        "f".as_ref(),
        0..u64::MAX,
        &mut found,
        &Default::default(),
        &mut |_| {},
    )?;
    assert!(found == content);
    Ok(finished.summary)
}

/// Runs the calling test again in a process of its own, behind the faulty driver. True in that process.
fn is_behind_driver(fault: &str) -> bool {
    if env::var_os("LEAVE_TRACES").is_some() {
        return true;
    }
    if has_opencl() {
        let (program, test) = (env::current_exe().unwrap(), thread::current().name().unwrap().to_owned());
        let environment = crate::faulty_driver::environment(&format!("LEAVE_TRACES=1 {fault}"));
        let script = format!("{environment} '{}' --exact {test} >&2; test -e ran-0", program.display());
        Sandbox::new().shell(&script).exits(0);
    }
    false
}

/// The driver leaves a file for each context in which a kernel has run.
fn contexts_used() -> usize {
    (0..200).filter(|number| Path::new(&format!("ran-{number}")).exists()).count()
}

#[test]
fn a_hundred_jobs_open_the_device_once() {
    if is_behind_driver("") {
        let kept = engine(DeviceChoice::OpenCl);
        let run = |seeds: std::ops::Range<u64>| {
            seeds.for_each(|seed| assert_eq!(round_trip(&kept, seed).unwrap().usage.devices[0].blocks, 1));
        };
        thread::scope(|scope| [0..25, 25..50].map(|seeds| _ = scope.spawn(|| run(seeds))));
        assert_eq!(contexts_used(), 1);
        round_trip(&engine(DeviceChoice::OpenCl), 0).unwrap();
        assert_eq!(contexts_used(), 2);
    }
}

#[test]
fn a_device_that_has_failed_is_opened_afresh() {
    if is_behind_driver("SPOIL_READS=1") {
        let kept = engine(DeviceChoice::OpenCl);
        for attempts in 1..=2 {
            assert!(matches!(round_trip(&kept, 0), Err(Error::Device(_))));
            assert_eq!(contexts_used(), attempts);
        }
    }
}

#[test]
fn jobs_reuse_the_threads_even_after_a_panic() {
    let (engine, mut threads) = (engine(DeviceChoice::Cpu), HashSet::new());
    for number in 0..100 {
        let job = || {
            engine.build(Output::writer(io::sink()), &Default::default(), &mut |_| {}, |_| {
                threads.insert(thread::current().id());
                assert_ne!(number, 50, "the caller's own");
                Ok(())
            })
        };
        let outcome = catch_unwind(AssertUnwindSafe(job));
        assert_eq!(outcome.map(|summary| summary.unwrap().usage.threads).ok(), (number != 50).then_some(3));
    }
    // A job has three workers, a producer, and a thread that serves devices.
    assert!(threads.len() <= 5, "{}", threads.len());
}

#[test]
fn jobs_on_one_engine_run_side_by_side() {
    let engine = &engine(DeviceChoice::Cpu);
    let mut unfinished = engine.writer(Vec::new(), &Default::default()).unwrap();
    unfinished.add_bytes(&Entry::new("f", EntryKind::File), "waits").unwrap();
    thread::scope(|scope| (0..8).for_each(|seed| _ = scope.spawn(move || round_trip(engine, seed).unwrap())));
    assert_eq!(unfinished.finish().unwrap().summary.data_size, 5);
}

#[test]
fn a_missing_member_is_an_error_from_memory_and_from_a_pipe() {
    let engine = engine(DeviceChoice::Cpu);
    let archive = engine.writer(Vec::new(), &Default::default()).unwrap().finish().unwrap().output;
    for input in [Input::storage(&archive), Input::reader(&archive[..])] {
        let notify = &mut |notice| panic!("{notice}");
        let written = engine.cat(input, "f".as_ref(), 0..1, &mut io::sink(), &Default::default(), notify);
        assert!(matches!(written, Err(Error::NotFound(_))));
    }
}
