//! Shows a progress bar, if standard error is a terminal.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use warpack::Control;

/// A job that ends within this time shows no bar.
const DELAY: Duration = Duration::from_millis(250);
const REFRESH: Duration = Duration::from_millis(100);

const SEARCHING: &str = "{spinner:.cyan} {msg}";
const OPEN_ENDED: &str = "{spinner:.cyan} {decimal_bytes}  {decimal_bytes_per_sec}  {msg}";
const MEASURED: &str = "{wide_bar:.cyan} {percent:>3}%  {decimal_bytes:>9} of {decimal_total_bytes}  {decimal_bytes_per_sec:>11}  {eta:>3} left";

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

pub fn start(control: &Control) {
    if !io::stderr().is_terminal() {
        return;
    }
    let control = control.clone();
    with_bar(|bar| *bar = Some(ProgressBar::no_length()));
    // If the thread cannot start, the job runs without a bar.
    let _ = thread::Builder::new().spawn(move || {
        thread::sleep(DELAY);
        while with_bar(|bar| bar.as_ref().map(|bar| draw(bar, &control))).is_some() {
            thread::sleep(REFRESH);
        }
    });
}

fn draw(bar: &ProgressBar, control: &Control) {
    if IS_PAUSED.load(Relaxed) {
        return;
    }
    let progress = control.progress();
    let template = match progress.total_bytes {
        _ if progress.bytes == 0 => SEARCHING,
        Some(_) => MEASURED,
        None => OPEN_ENDED,
    };
    ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
    bar.update(|state| {
        progress.total_bytes.into_iter().for_each(|total| state.set_len(total.max(progress.bytes)));
        state.set_pos(progress.bytes);
    });
    bar.set_message(format!("{} entries", HumanCount(progress.entries)));
}

/// Takes the bar off the screen while `print` runs.
pub fn around<T>(print: impl FnOnce() -> T) -> T {
    match with_bar(|bar| bar.clone()).filter(|bar| !bar.message().is_empty()) {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Also keeps a bar from appearing while `ask` waits for the user.
pub fn pause<T>(ask: impl FnOnce() -> T) -> T {
    IS_PAUSED.store(true, Relaxed);
    let answer = around(ask);
    IS_PAUSED.store(false, Relaxed);
    answer
}

pub fn end() {
    with_bar(Option::take).inspect(|bar| bar.finish_and_clear());
}

fn with_bar<T>(use_bar: impl FnOnce(&mut Option<ProgressBar>) -> T) -> T {
    use_bar(&mut BAR.lock().unwrap_or_else(std::sync::PoisonError::into_inner))
}
