//! What a test does on a machine that cannot run it. Shared by the unit and the command tests.

use std::io::Write;

/// Fails under `WARPACK_REQUIRE_ALL=1`, and otherwise says that the test, or a part of it, is left out.
#[track_caller]
pub fn skip_without(what: &str) {
    let required = std::env::var_os("WARPACK_REQUIRE_ALL").is_some_and(|value| value == "1");
    assert!(!required, "WARPACK_REQUIRE_ALL=1, but this test cannot run without {what}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // Written directly, because the test harness hides what passing tests print.
    std::io::stderr().write_all(format!("\nNOTE: without {what}, {test} DID NOT RUN\n").as_bytes()).unwrap();
}
