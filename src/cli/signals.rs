//! Stops a job cleanly on Ctrl-C, SIGTERM or a hang-up.
//!
//! The signals are blocked on every thread and awaited on one. A handler would not do, because OpenCL
//! drivers install their own when they load.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::{Once, OnceLock};
use std::time::Duration;
use std::{mem, ptr, thread};

use warpack::Control;

/// How long a job gets to stop by itself before it is abandoned. It cannot stop while blocked on a pipe or in a driver.
const GRACE: Duration = Duration::from_millis(500);

static RECEIVED: OnceLock<c_int> = OnceLock::new();

/// Blocks the signals that the process was told to ignore, as under `nohup`, so that a driver's handler cannot bring
/// them back. Call this before any other thread starts.
pub fn keep_ignored() {
    mask(libc::SIG_BLOCK, &Vec::from_iter((1..=libc::SIGRTMAX()).filter(|&signal| is_ignored(signal))));
}

/// Starts the thread that cancels the job on a signal. Call this before any other thread starts. Later calls do nothing.
pub fn watch(control: &Control) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| start_watching(control));
}

fn start_watching(control: &Control) {
    let mut stop_signals = vec![libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
    stop_signals.retain(|&signal| !is_ignored(signal));
    // With SIGXFSZ blocked, going past `ulimit -f` is an ordinary write error.
    mask(libc::SIG_BLOCK, &[&stop_signals[..], &[libc::SIGXFSZ]].concat());
    let (awaited, control) = (set_of(&stop_signals), control.clone());
    let wait = move || {
        let mut signal = libc::SIGTERM;
        // SAFETY: both pointers are valid.
        unsafe { libc::sigwait(&awaited, &mut signal) };
        RECEIVED.get_or_init(|| signal);
        control.cancel();
        thread::sleep(GRACE);
        control.abandon();
        #[cfg(feature = "remote")]
        crate::remote::abort_uploads();
        die_if_received();
    };
    if thread::Builder::new().spawn(wait).is_err() {
        mask(libc::SIG_UNBLOCK, &stop_signals);
    }
}

/// If a signal was received, ends the process by that signal, so that a shell's loop ends too.
pub fn die_if_received() {
    static SAID: Once = Once::new();
    let Some(&signal) = RECEIVED.get() else { return };
    let name = match signal {
        libc::SIGINT => "SIGINT",
        libc::SIGHUP => "SIGHUP",
        _ => "SIGTERM",
    };
    // A second thread must get past this too, since under qemu-user the watcher may take the signal that is raised below.
    SAID.call_once(|| super::report::say_last(format_args!("interrupted by {name}; nothing unfinished is left")));
    mask(libc::SIG_UNBLOCK, &[signal]);
    // SAFETY: these calls have no preconditions.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::_exit(128 + signal);
    }
}

/// Acts on a Ctrl-C that was read as a character.
pub fn interrupt() {
    RECEIVED.get_or_init(|| libc::SIGINT);
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and this only asks.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_of(signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

fn mask(how: c_int, signals: &[c_int]) {
    // SAFETY: the set is valid, and the old one is not asked for.
    unsafe { libc::pthread_sigmask(how, &set_of(signals), ptr::null_mut()) };
}
