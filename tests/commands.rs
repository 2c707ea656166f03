//! Usage errors, `list`, `devices` and `bench`.

mod common;

use common::shapes::Shape;
use common::{Sandbox, finish, has_opencl};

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
        "create a.wpk f --level 10",
        "create a.wpk f -j0",
        "verify a.wpk --device opencl:x",
        "extract a.wpk --overwrite --skip-existing",
        "bench f",
        "t a.wpk",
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
    run("verify a.wpk --device gpu").exits(3);
}

#[test]
fn bench_reports_each_engine() {
    let sandbox = Sandbox::new();
    sandbox.write("data", [Shape::Text.bytes(200_000, 1), Shape::Random.bytes(100_000, 1)].concat());
    let lines = sandbox.run("bench data --json --block-size 64K").exits(0).lines();
    assert_eq!(lines.len(), 1 + usize::from(has_opencl()));
    let archive_size = sandbox.run("create - data --block-size 64K").stdout.len() as u64;
    for (line, engine) in lines.iter().zip(["cpu", "opencl"]) {
        let report: serde_json::Value = serde_json::from_str(line).unwrap();
        assert_eq!((report["engine"].as_str(), report["size"].as_u64()), (Some(engine), Some(300_000)));
        assert!((archive_size - 700..archive_size).contains(&report["compressed_size"].as_u64().unwrap()));
        for (mode, rate) in [("resident", "encode_gbps"), ("host_to_host", "decode_gbps")] {
            assert!(report[mode][rate].as_f64().unwrap() > 0.0);
        }
    }
    assert!(sandbox.run("bench data --device cpu -j1").exits(0).text().contains("data, cpu -j1"));
}
