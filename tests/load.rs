//! `Engine::load` fills the host's memory and CUDA's with the right bytes, by whichever route is open to it.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::LazyLock;

use crate::common::forge::{fix_crcs, frames_of};
use crate::common::series::{drifted, noise, weights};
use crate::common::shapes::{Random, Shape};
use crate::common::{Sandbox, devices, eventually};
use crate::faulty_driver::{FAULTY_DRIVER, ONLY_POCL, environment, with_pocl};
use warpack::{Archive, Control, CudaMemory, Engine, EngineOptions, Error, Loaded, Portion, Result};

const BLOCK: usize = 64 << 10;

/// One file of blocks with every kind of coding, and a hole.
static CONTENT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    [weights(40 * BLOCK, 1), vec![0; 3 * BLOCK], Shape::Text.bytes(5 * BLOCK, 1), noise(2 * BLOCK + 7, 1)].concat()
});

fn packed(content: &[u8]) -> Vec<u8> {
    let sandbox = Sandbox::new();
    sandbox.write("a", content);
    sandbox.run("create - a --block-size 64K --device cpu").exits(0).stdout
}

fn engine(device: &str) -> Engine {
    let mut options = EngineOptions::default();
    (options.device, options.threads) = (device.parse().unwrap(), 1.try_into().ok());
    Engine::new(options)
}

/// The whole file, and then ranges of it that overlap, or are empty.
fn ranges(size: usize) -> Vec<Range<usize>> {
    let mut random = Random::new(1);
    let some = (0..60).map(|_| {
        let start = random.below(size);
        let most = [1, 100, 3 * BLOCK][random.below(3)];
        start..size.min(start + random.below(most))
    });
    [0..size, size..size].into_iter().chain(some).collect()
}

/// Loads ranges of the file `a` to the fake CUDA device `ordinal`, or else to the host, and checks them.
fn load(engine: &Engine, archive: &Archive, ordinal: Option<u32>, content: &[u8]) -> Result<Loaded> {
    let (file, ranges) = (archive.open_file("a")?, ranges(content.len()));
    let mut rooms = Vec::from_iter(ranges.iter().map(|range| vec![0xaa; range.len() + 2]));
    let portions = ranges.iter().zip(&mut rooms).map(|(range, room)| {
        let (offset, room) = (range.start as u64, &mut room[1..=range.len()]);
        match ordinal {
            Some(on) => {
                // SAFETY: the fake device's memory is the host's.
                Portion::to_cuda(&file, offset, unsafe { CudaMemory::new(on, room.as_mut_ptr() as u64, room.len()) })
            }
            None => Portion::to_host(&file, offset, room),
        }
    });
    let loaded = engine.load(archive, portions.collect(), &Control::default());
    for (range, room) in ranges.iter().zip(&rooms) {
        let right = [&[0xaa], &content[range.clone()], &[0xaa]].concat();
        let is_right_or_untouched = room.iter().zip(&right).all(|(byte, right)| byte == right || *byte == 0xaa);
        assert!(*room == right || loaded.is_err() && is_right_or_untouched, "{range:?}");
    }
    loaded.inspect(|loaded| {
        assert_eq!(loaded.direct_bytes + loaded.host_bytes, ranges.iter().map(|range| range.len() as u64).sum::<u64>())
    })
}

/// Copies of an archive in which a body is changed, as the frame's CRC shows and as only the original's does.
fn damaged(archive: &[u8]) -> [Archive; 2] {
    let body = frames_of(archive).into_iter().map(|(_, range)| range).find(|range| range.len() > BLOCK / 2).unwrap();
    [false, true].map(|is_forged| {
        let mut bytes = archive.to_vec();
        bytes[body.start + body.len() / 4] ^= 1;
        if is_forged {
            fix_crcs(&mut bytes);
        }
        Archive::new(bytes).unwrap()
    })
}

#[test]
fn ranges_arrive_on_the_host_from_each_engine_and_damage_does_not() {
    let bytes = packed(&CONTENT);
    for device in devices() {
        let loaded = load(&engine(device), &Archive::new(bytes.clone()).unwrap(), None, &CONTENT).unwrap();
        assert_eq!((loaded.direct_bytes, loaded.usage.devices.len()), (0, usize::from(*device != "cpu")));
        for archive in damaged(&bytes) {
            assert!(matches!(load(&engine(device), &archive, None, &CONTENT), Err(Error::Damaged { .. })));
        }
    }
}

#[test]
fn blocks_are_built_from_a_base_and_a_missing_one_is_named() {
    let (sandbox, old) = (Sandbox::new(), weights(20 * BLOCK, 1));
    let new = drifted(&old, 2, 1);
    for (content, arguments) in [(&old, "old.wpk --long"), (&new, "new.wpk --base old.wpk --checksum")] {
        sandbox.write("a", content);
        sandbox.run(&format!("create {arguments} a --block-size 64K")).exits(0);
    }
    let from_new = || load(&engine("cpu"), &Archive::open(sandbox.path("new.wpk")).unwrap(), None, &new);
    from_new().unwrap();
    std::fs::remove_file(sandbox.path("old.wpk")).unwrap();
    assert!(matches!(from_new(), Err(Error::MissingBase { .. })));
}

#[test]
fn a_request_that_makes_no_sense_is_refused_and_a_cancelled_one_stops() {
    let [archive, other] = [(); 2].map(|()| Archive::new(packed(b"abcd")).unwrap());
    let (file, engine, control) = (archive.open_file("a").unwrap(), engine("cpu"), Control::default());
    for (archive, offset) in [(&archive, 1), (&archive, u64::MAX), (&other, 0)] {
        let loaded = engine.load(archive, vec![Portion::to_host(&file, offset, &mut [0; 4])], &control);
        assert!(matches!(loaded, Err(Error::Usage(_))));
    }
    // SAFETY: no memory is lent.
    let mixed =
        vec![Portion::to_host(&file, 0, &mut []), Portion::to_cuda(&file, 0, unsafe { CudaMemory::new(0, 0, 0) })];
    assert!(matches!(engine.load(&archive, mixed, &control), Err(Error::Usage(_))));
    control.cancel();
    let loaded = engine.load(&archive, vec![Portion::to_host(&file, 0, &mut [0; 4])], &control);
    assert!(matches!(loaded, Err(Error::Cancelled)));
}

/// Runs the calling test again for each of the faults, in a process that has the fake drivers, and there calls `check`.
fn behind_fake_drivers(faults: &[&str], check: impl Fn(&str)) {
    if let Ok(fault) = std::env::var("FAULT") {
        check(&fault);
        // SAFETY: the fake library has this function.
        let live_objects = || unsafe {
            libloading::Library::new("libcuda.so.1").unwrap().get::<extern "C" fn() -> isize>("live_objects").unwrap()()
        };
        return eventually(|| live_objects() == 0);
    }
    let Some(sandbox) = with_pocl() else { return };
    let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    for fault in faults {
        let variables =
            environment(&format!("{ONLY_POCL} SHARE_WITH_CUDA=1 SOURCE_AS_BINARY=1 {fault} FAULT='{fault}'"));
        let (cuda, program, test) = (FAULTY_DRIVER.join("cuda"), program.display(), thread.name().unwrap());
        let script =
            format!("export LD_LIBRARY_PATH='{}'; {variables} '{program}' --exact {test} --nocapture", cuda.display());
        assert!(sandbox.shell(&script).exits(0).text().contains("1 passed"));
    }
}

#[test]
fn a_gpu_that_shares_memory_decodes_into_it_and_any_other_gets_uploads() {
    behind_fake_drivers(&["LEAVE_TRACES=1"], |_| {
        let bytes = packed(&CONTENT);
        let (archive, gpu) = (Archive::new(bytes.clone()).unwrap(), engine("gpu"));
        let direct = load(&gpu, &archive, Some(0), &CONTENT).unwrap();
        assert!(direct.direct_bytes > 5 * direct.host_bytes && direct.host_bytes > 0, "{direct:?}");
        assert!(!std::path::Path::new("downloaded").exists());
        assert_eq!(load(&engine("cpu"), &archive, Some(0), &CONTENT).unwrap().direct_bytes, 0);
        assert_eq!(load(&engine("auto"), &archive, Some(1), &CONTENT).unwrap().direct_bytes, 0);
        for ordinal in [1, 2] {
            assert!(matches!(load(&gpu, &archive, Some(ordinal), &CONTENT), Err(Error::Device(_))));
        }
        for (engine, archive) in
            [&gpu, &engine("cpu")].into_iter().flat_map(|engine| damaged(&bytes).map(|one| (engine, one)))
        {
            assert!(matches!(load(engine, &archive, Some(0), &CONTENT), Err(Error::Damaged { .. })));
        }
    });
}

#[test]
fn a_failure_of_either_driver_is_an_error_and_leaks_nothing() {
    let faults = [
        "SPOIL_CRCS=1",
        "FAIL_CUDA=cuMemCreate",
        "FAIL_CUDA=cuMemMap",
        "FAIL_CUDA=cuMemExportToShareableHandle",
        "FAIL_CUDA=cuMemcpyDtoDAsync_v2",
        "FAIL_CUDA=cuMemHostRegister_v2",
        "FAIL_CUDA=cuMemsetD8Async",
    ];
    behind_fake_drivers(&faults, |fault| {
        let failed = load(&engine("gpu"), &Archive::new(packed(&CONTENT)).unwrap(), Some(0), &CONTENT).unwrap_err();
        let cause = fault.strip_prefix("FAIL_CUDA=").unwrap_or("wrongly");
        assert!(matches!(&failed, Error::Device(reason) if reason.contains(cause)), "{failed}");
    });
}

#[test]
fn under_auto_the_gpu_takes_over_from_the_cpu_and_the_cpu_from_a_gpu_that_fails() {
    behind_fake_drivers(&["", "FAIL_CUDA=cuMemCreate"], |fault| {
        let content = weights(64 << 20, 1);
        let (archive, engine) = (Archive::new(packed(&content)).unwrap(), engine("auto"));
        assert!(load(&engine, &archive, Some(0), &content).unwrap().usage.devices.is_empty());
        eventually(|| {
            let loaded = load(&engine, &archive, Some(0), &content).unwrap();
            let has_failed = loaded.usage.devices.iter().any(|device| device.failure.is_some());
            assert!(if fault.is_empty() { !has_failed } else { loaded.direct_bytes == 0 });
            has_failed || loaded.direct_bytes > 0
        });
    });
}
