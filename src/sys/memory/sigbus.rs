//! Survives the SIGBUS that comes of touching a mapped page past the end of its file.
//!
//! The handler here puts zero pages over the range that the faulting thread has named, so that its copy runs to the
//! end. Any other SIGBUS goes to the action that the handler displaced, and that action is put back when no thread
//! needs the guard. So the host program and OpenCL drivers keep their own handlers, whenever they install them.
//!
//! A handler that is installed during a copy may remember ours and pass signals on to it. So each displaced action
//! has its own entry point, which keeps passing signals to that action and not back to the later handler.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{Ordering, compiler_fence};
use std::{mem, ptr};

use libc::{SIGBUS, sigaction, siginfo_t};
use once_cell::race::OnceBox;

use crate::sys::per_process::PerProcess;
use crate::sys::threads::locked;

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

const MAX_ACTIONS: usize = 8;
static ENTRY_POINTS: [Handler; MAX_ACTIONS] =
    [enter::<0>, enter::<1>, enter::<2>, enter::<3>, enter::<4>, enter::<5>, enter::<6>, enter::<7>];
/// The action that each entry point stands in for.
static DISPLACED: [OnceBox<sigaction>; MAX_ACTIONS] = [const { OnceBox::new() }; _];
/// How many guards exist.
static GUARDS: PerProcess<Mutex<usize>> = PerProcess::new();

thread_local! {
    /// The address and size of the pages that this thread is copying from or to. A fault clears it.
    static GUARDED: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// The SIGBUS handler stays installed as long as a guard exists.
pub(super) struct Guard(());

impl Guard {
    /// Returns `None` if this thread cannot be guarded, and so must not touch a mapped file.
    pub fn new() -> Option<Self> {
        // A fault kills a thread that blocks the signal, whatever the handler.
        if is_blocked() {
            return None;
        }
        let mut guards = locked(GUARDS.get());
        install()?;
        *guards += 1;
        Some(Self(()))
    }

    /// Runs `access`, and returns false if a page of the range was missing. The range then shows zeros.
    ///
    /// # Safety
    /// The pages of the range belong to a mapping that only this thread uses, and that no reference points into.
    pub unsafe fn run(&self, start: *const u8, size: usize, access: impl FnOnce()) -> bool {
        // SAFETY: this query has no preconditions.
        let lead = start.addr() % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        GUARDED.set(Some((start.addr() - lead, lead + size)));
        compiler_fence(Ordering::SeqCst);
        access();
        compiler_fence(Ordering::SeqCst);
        GUARDED.take().is_some()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let mut guards = locked(GUARDS.get());
        *guards -= 1;
        if *guards == 0
            && let Some(displaced) = displaced_by(&exchange(None))
        {
            let replaced = exchange(Some(displaced));
            // Another thread may have installed a handler between the two calls.
            if displaced_by(&replaced).is_none() {
                exchange(Some(&replaced));
            }
        }
    }
}

/// Installs the handler if it is not in place. Returns `None` if every entry point is taken by some other action.
fn install() -> Option<()> {
    let (mut action, mut expected) = (exchange(None), None);
    while displaced_by(&action).is_none() && expected.is_none_or(|expected| !is_same(&expected, &action)) {
        let Some(slot) = DISPLACED.iter().position(|slot| is_same(slot.get_or_init(|| Box::new(action)), &action))
        else {
            expected.inspect(|_| _ = exchange(Some(&action)));
            return None;
        };
        let mut ours = action;
        ours.sa_sigaction = ENTRY_POINTS[slot] as usize;
        ours.sa_flags = action.sa_flags & libc::SA_NODEFER | libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        // If another thread has changed the action meanwhile, the next round stands in for the new one.
        expected = Some(mem::replace(&mut action, exchange(Some(&ours))));
    }
    Some(())
}

fn is_same(first: &sigaction, second: &sigaction) -> bool {
    (first.sa_sigaction, first.sa_flags) == (second.sa_sigaction, second.sa_flags)
}

/// The action that `action` displaced, or `None` if `action` is not one of the entry points.
fn displaced_by(action: &sigaction) -> Option<&'static sigaction> {
    DISPLACED[ENTRY_POINTS.iter().position(|&entry| entry as usize == action.sa_sigaction)?].get()
}

/// Returns the action for SIGBUS, and replaces it if another is given.
fn exchange(new: Option<&sigaction>) -> sigaction {
    // SAFETY: zeroes are a valid `sigaction`, and each action given here is ours or came from the kernel.
    unsafe {
        let mut old = mem::zeroed();
        sigaction(SIGBUS, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

fn is_blocked() -> bool {
    // SAFETY: zeroes are a valid set, and this only asks.
    unsafe {
        let mut blocked = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        libc::sigismember(&blocked, SIGBUS) == 1
    }
}

extern "C" fn enter<const SLOT: usize>(_: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: these are the arguments of a handler with SA_SIGINFO, from the kernel or from a later handler.
    unsafe {
        if !replace_guarded_pages(&*info) {
            pass_on(SLOT, info, context);
        }
    }
}

/// Maps zero pages over this thread's guarded range if the signal is a fault there, and returns whether it did.
fn replace_guarded_pages(info: &siginfo_t) -> bool {
    let Some((start, size)) = GUARDED.get().filter(|_| is_fault(info)) else { return false };
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED);
    // SAFETY: a fault has an address, and the caller of `Guard::run` vouches that the range may be replaced.
    let is_replaced = unsafe {
        (start..start + size).contains(&info.si_addr().addr())
            && libc::mmap(start as *mut c_void, size, access, flags, -1, 0) != libc::MAP_FAILED
    };
    if is_replaced {
        GUARDED.set(None);
    }
    is_replaced
}

/// A signal that a process sent has a code of 0 or less.
fn is_fault(info: &siginfo_t) -> bool {
    info.si_code > 0
}

/// Does what the kernel would have done with the displaced action.
///
/// # Safety
/// The pointers are the arguments of a handler with SA_SIGINFO.
unsafe fn pass_on(slot: usize, info: *mut siginfo_t, context: *mut c_void) {
    let Some(action) = DISPLACED[slot].get() else { return };
    // SAFETY: the caller vouches for the pointers, and the action's flags give the type of its handler. The other
    // calls are plain system calls.
    unsafe {
        // A handler that has installed itself twice may pass the signal back. Linux leaves `si_errno` unused, so a
        // bit there can mark this one delivery, even if the handler never returns.
        let has_looped = (*info).si_errno & 1 << slot != 0;
        (*info).si_errno |= 1 << slot;
        match action.sa_sigaction {
            libc::SIG_IGN if !is_fault(&*info) => {}
            handler if has_looped || [libc::SIG_DFL, libc::SIG_IGN].contains(&handler) => {
                libc::signal(SIGBUS, libc::SIG_DFL);
                libc::raise(SIGBUS);
            }
            handler => {
                if action.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(SIGBUS, libc::SIG_DFL);
                }
                if action.sa_flags & libc::SA_SIGINFO != 0 {
                    mem::transmute::<usize, Handler>(handler)(SIGBUS, info, context);
                } else {
                    mem::transmute::<usize, extern "C" fn(c_int)>(handler)(SIGBUS);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, ExitStatus};
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;
    use crate::sys::memory::mapping;

    static FIRST_CALLS: AtomicUsize = AtomicUsize::new(0);
    static CHAINING_CALLS: AtomicUsize = AtomicUsize::new(0);
    /// The handler that `chaining` passes signals on to.
    static NEXT: AtomicUsize = AtomicUsize::new(0);

    extern "C" fn first(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
        FIRST_CALLS.fetch_add(1, SeqCst);
    }

    extern "C" fn chaining(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        CHAINING_CALLS.fetch_add(1, SeqCst);
        // SAFETY: every handler in these tests has this type.
        unsafe { mem::transmute::<usize, Handler>(NEXT.load(SeqCst))(signal, info, context) }
    }

    /// Returns the handler that was there.
    fn set_handler(handler: usize) -> usize {
        let mut action = exchange(None);
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO);
        exchange(Some(&action)).sa_sigaction
    }

    fn send() -> [usize; 2] {
        // SAFETY: this call has no preconditions.
        unsafe { libc::raise(SIGBUS) };
        [&FIRST_CALLS, &CHAINING_CALLS].map(|calls| calls.swap(0, SeqCst))
    }

    fn fault_and_survive() {
        assert!(!mapping::copy(&tempfile::tempfile().unwrap(), 0, &mut [0; 8192]));
    }

    /// Handlers belong to the whole process, so the calling test runs once more in a process of its own.
    fn alone(test: impl FnOnce()) -> ExitStatus {
        const VARIABLE: &str = "WARPACK_TEST_ALONE";
        const PASSED: i32 = 42;
        if std::env::var_os(VARIABLE).is_some() {
            let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
            rustix::process::setrlimit(rustix::process::Resource::Core, no_core).unwrap();
            test();
            std::process::exit(PASSED);
        }
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command.args(["--exact", std::thread::current().name().unwrap()]).env(VARIABLE, "1").output();
        let std::process::Output { status, stdout, .. } = output.unwrap();
        assert!(status.code().is_none_or(|code| code == PASSED), "{}", String::from_utf8_lossy(&stdout));
        status
    }

    #[test]
    fn a_later_handler_is_kept_and_gets_only_the_signals_that_are_not_ours() {
        let status = alone(|| {
            fault_and_survive();
            set_handler(first as Handler as usize);
            fault_and_survive();
            assert_eq!((exchange(None).sa_sigaction, send()), (first as Handler as usize, [1, 0]));
            let _guard = Guard::new().unwrap();
            assert_eq!(send(), [1, 0]);
            fault_and_survive();
            assert_eq!(send(), [1, 0]);
        });
        assert_eq!(status.signal(), None);
    }

    #[test]
    fn a_handler_that_comes_during_a_copy_and_chains_to_ours_reaches_the_first() {
        let status = alone(|| {
            set_handler(first as Handler as usize);
            let guard = Guard::new().unwrap();
            NEXT.store(set_handler(chaining as Handler as usize), SeqCst);
            drop(guard);
            assert_eq!(send(), [1, 1]);
            let _guard = Guard::new().unwrap();
            fault_and_survive();
            assert_eq!([send(), send()], [[1, 1]; 2]);
        });
        assert_eq!(status.signal(), None);
    }

    #[test]
    fn a_chain_that_loops_ends_in_the_default_action() {
        let status = alone(|| {
            set_handler(chaining as Handler as usize);
            let _guard = Guard::new().unwrap();
            NEXT.store(set_handler(chaining as Handler as usize), SeqCst);
            send();
        });
        assert_eq!(status.signal(), Some(SIGBUS));
    }

    #[test]
    fn an_ignored_signal_stays_ignored_and_a_blocked_one_rules_out_mapping() {
        let status = alone(|| {
            set_handler(libc::SIG_IGN);
            let guard = Guard::new().unwrap();
            send();
            fault_and_survive();
            drop(guard);
            assert_eq!(exchange(None).sa_sigaction, libc::SIG_IGN);
            // SAFETY: zeroes are an empty set.
            unsafe {
                let mut set = mem::zeroed();
                libc::sigaddset(&mut set, SIGBUS);
                libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            }
            fault_and_survive();
        });
        assert_eq!(status.signal(), None);
    }
}
