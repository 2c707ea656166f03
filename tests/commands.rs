//! Usage errors, `list`, `devices` and `bench`.

use crate::common::shapes::Shape;
use crate::common::{Sandbox, finish, has_opencl};

#[test]
fn wrong_usage_gives_status_2() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "");
    for arguments in [
        "",
        "create a.wpk",
        "create a.wpk f --codec zip",
        "create a.wpk f --block-size 17M",
        "create a.wpk f --block-size 4095",
        "create a.wpk f --level 0",
        "create a.wpk f --level 20",
        "create a.wpk f -j-1",
        "verify a.wpk --device opencl:x",
        "extract a.wpk --overwrite --skip-existing",
        "extract a.wpk --numeric-owner",
        "list a.wpk -l --json",
        "bench f",
        "v a.wpk",
        "create a.wpk -",
        "create a.wpk f --stdin-name x",
        "create a.wpk f - --stdin-name f",
        "create a.wpk - --stdin-name x --files-from -",
        "create a.wpk f --exclude [z-a]",
        "list - --exclude-from -",
        "cat a.wpk f --offset x",
    ] {
        sandbox.run(arguments).exits(2);
    }
    assert_eq!(sandbox.names("."), ["f"]);
}

#[test]
fn a_missing_archive_gives_3_and_another_kind_of_file_4() {
    let sandbox = Sandbox::new();
    sandbox.write("text", "just some text that is long enough to be a header");
    for verb in ["list", "verify", "extract -C out"] {
        sandbox.run(&format!("{verb} gone.wpk")).exits(3).says("gone.wpk");
        sandbox.run(&format!("{verb} text")).exits(4).says("not a warpack archive");
    }
    assert_eq!(sandbox.names("."), ["text"]);
}

#[test]
fn a_long_listing_has_one_line_an_entry() {
    let sandbox = Sandbox::new();
    sandbox.write("new\nline", "12345");
    sandbox.chmod("new\nline", 0o640);
    sandbox.touch("new\nline", 1_700_000_000, 5);
    sandbox.link("link", "\x1b[2J");
    sandbox.touch("link", -1, 0);
    assert_eq!(
        sandbox
            .shell("warpack create - . | warpack list -l - | sed \"s| $(id -un)/$(id -gn) | OWNER |\"")
            .exits(0)
            .lines(),
        [
            r"lrwxrwxrwx OWNER            0 1969-12-31 23:59:59 link -> \x1b[2J",
            r"-rw-r----- OWNER            5 2023-11-14 22:13:20 new\nline"
        ]
    );
}

#[test]
fn without_a_driver_only_auto_falls_back() {
    let sandbox = Sandbox::new();
    sandbox.write("no-drivers/f", "data");
    let run = |arguments: &str| {
        finish(
            sandbox
                .command(arguments)
                .env("OCL_ICD_VENDORS", sandbox.path("no-drivers"))
                .env_remove("OCL_ICD_FILENAMES"),
            &[],
        )
    };
    assert!(run("devices").exits(0).text().contains("install"));
    for device in ["gpu", "opencl", "opencl:0"] {
        run(&format!("create a.wpk no-drivers --device {device}")).exits(3).says("warpack devices");
    }
    assert_eq!(sandbox.names("."), ["no-drivers", "no-drivers/f"]);
    run("create a.wpk no-drivers").exits(0);
    run("verify a.wpk --device gpu").exits(3).says("OpenCL");
}

#[test]
fn bench_reports_each_engine() {
    let sandbox = Sandbox::new();
    sandbox.write("data", [Shape::Text.bytes(200_000, 1), Shape::Random.bytes(100_000, 1)].concat());
    let lines = sandbox.run("bench data --json --block-size 64K").exits(0).lines();
    assert_eq!(lines.len(), 1 + usize::from(has_opencl()));
    let archive_size = sandbox.run("create - data --block-size 64K").exits(0).stdout.len() as u64;
    for (line, engine) in lines.iter().zip(["cpu", "opencl"]) {
        let report: serde_json::Value = serde_json::from_str(line).unwrap();
        assert_eq!(report["path"], "data");
        assert_eq!((report["engine"].as_str(), report["size"].as_u64()), (Some(engine), Some(300_000)));
        assert!((archive_size - 700..archive_size).contains(&report["compressed_size"].as_u64().unwrap()));
        for (mode, rate) in [("resident", "encode_gbps"), ("host_to_host", "decode_gbps")] {
            assert!(report[mode][rate].as_f64().unwrap() > 0.0);
        }
    }
    assert!(sandbox.run("bench data --device cpu -j1").exits(0).text().contains("data, cpu -j1"));
}

#[test]
fn a_json_listing_loses_nothing_of_a_name_and_prints_no_control_character() {
    use std::os::unix::ffi::OsStrExt;
    let sandbox = Sandbox::new();
    sandbox.write(std::ffi::OsStr::from_bytes(b"t/a\xff"), "12345");
    sandbox.link("t/b\u{9b}\x7f", "é\n");
    sandbox.shell("chmod 640 t/a*; touch -d @-1.25 t/a*; ln t/a* t/c").exits(0);
    let run = sandbox.shell("warpack c - -C t . | warpack l - --json").passes_silently();
    assert!(run.stdout.iter().all(|&byte| byte == b'\n' || (32..127).contains(&byte)));
    let fields = |entry: usize, keys: &str| {
        serde_json::Value::from_iter(keys.split(' ').map(|key| run.json()[entry][key].clone()))
    };
    let file = serde_json::json!(["a\u{fffd}", "Yf8=", "file", 5, 0o640, -2, 750_000_000]);
    assert_eq!(fields(0, "path path_base64 type size mode mtime mtime_nsec"), file);
    assert_eq!(fields(1, "path path_base64 type target"), serde_json::json!(["b\u{9b}\x7f", null, "symlink", "é\n"]));
    assert_eq!(fields(2, "path size hard_link_base64"), serde_json::json!(["c", 5, "Yf8="]));
}

#[test]
fn control_characters_are_escaped_in_every_message() {
    let sandbox = Sandbox::new();
    sandbox.write("t/\x1b[2J", "x");
    let script = "tar c t --owner $'\\e[2J:5' | warpack from-tar - a.wpk; echo y >> t/*; warpack list -l a.wpk; for job in x compare; do warpack $job a.wpk || test $? = 1; done; warpack c b.wpk $'\\e[2J'";
    let run = sandbox.shell(script).exits(3);
    let all = run.text() + &run.stderr;
    assert!(!all.contains('\x1b') && all.matches(r"\x1b[2J").count() >= 6, "{all}");
}

#[test]
fn the_device_may_come_from_the_environment() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "x");
    sandbox.shell("WARPACK_DEVICE=opencl:99 warpack create - f").exits(3).says("opencl:99");
    sandbox.shell("WARPACK_DEVICE=abacus warpack create - f").exits(2).says("WARPACK_DEVICE");
    sandbox
        .shell("WARPACK_DEVICE=opencl:99 warpack create - f --device cpu && WARPACK_DEVICE= warpack create - f")
        .passes_silently();
}

#[test]
fn the_manual_page_covers_the_commands() {
    let sandbox = Sandbox::new();
    let page = sandbox.run("manpage").passes_silently().text();
    assert!(
        [".TH warpack 1", "WARPACK FROM-TAR", r"strip\-components", "WARPACK_DEVICE"]
            .iter()
            .all(|part| page.contains(part))
    );
}

#[test]
fn a_terminal_gets_progress_and_a_closing_line_in_colour_unless_told_not_to() {
    if crate::common::lacks("script", "type script") {
        return;
    }
    let sandbox = Sandbox::new();
    let on_terminal = |settings: &str, flag: &str| {
        // The input ends only once the terminal has shown something, or after a while if it should not.
        let waits = if flag == "-q" { 100 } else { 6000 };
        let input =
            format!("seq 999999; for wait in $(seq {waits}); do grep -q entries log && break; sleep 0.02; done");
        let job = format!("({input}) | {settings} \"$BINARY\" create a.wpk - --stdin-name f --overwrite {flag}");
        sandbox
            .shell(&format!(
                "unset NO_COLOR CLICOLOR; SHELL=/bin/sh TERM=xterm script -qfec '{job}' /dev/null | tee log"
            ))
            .exits(0)
            .text()
    };
    let coloured = on_terminal("", "");
    assert!(
        ["\x1b[36m", "B/s", "archived 1 entry, 6.89 MB", "ratio", " on cpu"].iter().all(|part| coloured.contains(part)),
        "{coloured}"
    );
    let plain = on_terminal("NO_COLOR=1", "");
    assert!(plain.contains("entries") && plain.contains("archived 1 entry") && !plain.contains("\x1b[36m"), "{plain}");
    assert_eq!(on_terminal("", "-q"), "");
}
