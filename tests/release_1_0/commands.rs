//! Every command, flag, environment variable and exit status.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::ptr::null_mut;

use warpack::DeviceKind;

use crate::support::*;

/// Each command, with arguments that make it succeed any number of times.
const COMMANDS: [(&str, &str); 14] = [
    ("create", "- t"),
    ("extract", "a.wpk -C out --overwrite"),
    ("list", "a.wpk"),
    ("cat", "a.wpk t/a.txt"),
    ("verify", "a.wpk"),
    ("compare", "a.wpk"),
    ("to-tar", "a.wpk a.tar --overwrite"),
    ("from-tar", "a.tar -"),
    ("info", "a.wpk"),
    ("analyze", "t"),
    ("devices", ""),
    ("bench", "t/a.txt"),
    ("completions", "bash"),
    ("manpage", ""),
];

#[test]
fn every_command_takes_the_global_flags_before_and_after_its_name() {
    let scratch = Scratch::with_archives();
    for (name, arguments) in COMMANDS {
        for flags in ["-j 1 -q", "--threads 2 --quiet", "-j1 -v", "--verbose --memory 256M --device-memory=1G"] {
            scratch.run(&format!("--device cpu {flags} {name} {arguments}"), 0);
            let printed = scratch.run(&format!("{name} {arguments} --device cpu {flags}"), 0);
            assert_eq!(printed.stdout.is_empty(), ["extract", "verify", "compare", "to-tar"].contains(&name), "{name}");
            assert!(!flags.contains("-q") || printed.stderr.is_empty(), "{name}");
        }
        for help in [format!("{name} -h"), format!("{name} --help"), format!("help {name}")] {
            assert!(!scratch.run(&help, 0).stdout.is_empty());
        }
    }
    for arguments in ["-h", "--help", "help", "-V", "--version", "list -l a.wpk", "list --long a.wpk"] {
        assert!(!scratch.run(arguments, 0).stdout.is_empty());
    }
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(String::from_utf8(scratch.run(&format!("completions {shell}"), 0).stdout).unwrap().contains("to-tar"));
    }
    assert!(String::from_utf8(scratch.run("manpage", 0).stdout).unwrap().contains(".TH"));
    assert!(scratch.run("list -l a.wpk", 0).stdout.len() > scratch.run("list a.wpk", 0).stdout.len());
    assert!(scratch.run("info --blocks a.wpk", 0).stdout.len() > scratch.run("info a.wpk", 0).stdout.len());
    let says_something = |flag| !scratch.run(&format!("verify a.wpk {flag}"), 0).stderr.is_empty();
    assert_eq!(["", "-v", "--verbose"].map(says_something), [false, true, true]);
}

#[test]
fn a_tree_comes_back_through_files_pipes_and_tars() {
    let scratch = Scratch::new();
    scratch.run("c a.wpk t --sync --verify", 0);
    assert_eq!(scratch.run("l --json a.wpk", 0).paths(), TREE);
    scratch.run("x a.wpk -C file --sync", 0);
    let archive = scratch.run("create - t --no-mmap --one-file-system", 0).stdout;
    assert!(archive == scratch.read("a.wpk"));
    scratch.pipe("extract - --directory pipe", &archive, 0);
    for command in ["list -", "cat - t/a.txt", "verify -", "compare - -C file", "compare - --directory pipe", "info -"]
    {
        scratch.pipe(command, &archive, 0);
    }
    std::fs::create_dir(scratch.path("here")).unwrap();
    finish(scratch.command("extract ../a.wpk").current_dir(scratch.path("here")), &[], 0);

    scratch.run("to-tar a.wpk a.tar --sync", 0);
    let tar = scratch.pipe("to-tar - -", &archive, 0).stdout;
    assert_eq!(&tar[257..262], b"ustar");
    scratch.run("from-tar a.tar b.wpk --sync --verify", 0);
    scratch.run("extract b.wpk -C tar", 0);
    scratch.pipe("extract - -C piped-tar", &scratch.pipe("from-tar - -", &tar, 0).stdout, 0);
    ["file", "pipe", "here", "tar", "piped-tar"].iter().for_each(|directory| scratch.assert_holds_tree(directory));

    for command in ["create old t", "to-tar a.wpk old", "from-tar a.tar old"] {
        scratch.write("old", HELLO);
        scratch.run(command, 3);
        assert_eq!(scratch.read("old"), HELLO);
        scratch.run(&format!("{command} --overwrite"), 0);
        assert!(scratch.read("old").len() > NOISE_SIZE);
    }
}

#[test]
fn the_flags_of_create_choose_its_sources() {
    let scratch = Scratch::new();
    scratch.write("patterns", "d/\nlink\n");
    scratch.write("paths", "t/link\nt/a.txt\n");
    let cases: [(&str, &str, &[&str]); 12] = [
        ("-C t/d .", "", &["noise", "text"]),
        ("--directory t a.txt link", "", &["a.txt", "link"]),
        ("t --no-recursion", "", &["t"]),
        ("t --exclude d/ --exclude *.txt", "", &["t", "t/link"]),
        ("t/d --exclude t/d/* --exclude !text", "", &["t/d", "t/d/text"]),
        ("t --exclude-from patterns", "", &["t", "t/a.txt"]),
        ("t --exclude-from patterns --exclude-from -", "a.txt\n", &["t"]),
        ("--files-from paths", "", &["t/link", "t/a.txt"]),
        ("--files-from paths --files-from -", "t/d/text\r\n", &["t/link", "t/a.txt", "t/d/text"]),
        ("--files-from - --null", "t/a.txt\0t/link\0", &["t/a.txt", "t/link"]),
        ("- t/a.txt --stdin-name piped", "content", &["t/a.txt", "piped"]),
        ("./t/d/../a.txt", "", &["a.txt"]),
    ];
    for (arguments, input, expected) in cases {
        assert_eq!(scratch.stored(arguments, input.as_bytes()), expected, "{arguments}");
    }
    scratch.pipe("create piped.wpk - --stdin-name f", HELLO, 0);
    scratch.run("create followed.wpk t --dereference", 0);
    assert_eq!(["cat piped.wpk f", "cat followed.wpk t/link"].map(|cat| scratch.run(cat, 0).stdout), [HELLO; 2]);
    scratch.write("t/.git/HEAD", "ref: refs/heads/main\n");
    scratch.write("t/.gitignore", "d\n");
    assert_eq!(scratch.stored("t --gitignore", &[]), ["t", "t/.gitignore", "t/a.txt", "t/link"]);
}

#[test]
fn create_and_from_tar_take_the_same_flags_for_writing() {
    let scratch = Scratch::new();
    scratch.write("t/d/copy", noise(NOISE_SIZE));
    scratch.pipe("to-tar - a.tar", &scratch.run("create - t", 0).stdout, 0);
    for job in ["create - t", "from-tar a.tar -"] {
        let archive = |flags: &str| scratch.run(&format!("{job} {flags}"), 0).stdout;
        let info = |flags: &str| scratch.pipe("info --json -", &archive(flags), 0).object();
        let levels = (1..=9).map(|level| format!("--level {level}"));
        for flags in CODECS.map(|codec| format!("--codec {codec}")).into_iter().chain(levels) {
            assert!(scratch.pipe("cat - t/d/text", &archive(&flags), 0).stdout == text(), "{flags}");
        }
        assert!(archive("") == archive("--codec auto --level 3") && archive("--level 1") != archive("--level 9"));
        assert_eq!(info("--codec huffman")["codecs"][0]["stages"][0], "huffman");
        assert_eq!(
            ["4K", "16M"].map(|size| info(&format!("--block-size {size}"))["block_size"].clone()),
            [4096, 16 << 20]
        );
        assert!(archive("--codec store --no-dedup").len() > archive("--codec store").len() + 19_000);

        for (epoch, time) in [("", 0), ("77", 77), ("2000000000", SECONDS)] {
            let made =
                finish(scratch.command(&format!("{job} --reproducible")).env("SOURCE_DATE_EPOCH", epoch), &[], 0);
            let file = scratch.pipe("list --json - t/a.txt", &made.stdout, 0).object();
            assert!(file["mtime"] == time && file["mode"] == 0o644 && file.get("uid").is_none(), "{file}");
        }
        finish(scratch.command(&format!("{job} --reproducible")).env("SOURCE_DATE_EPOCH", "soon"), &[], 2);
    }
}

#[test]
fn every_reading_command_takes_selectors_and_excludes() {
    let scratch = Scratch::with_archives();
    scratch.write("patterns", "noise\n");
    scratch.write("t/d/noise", "changed");
    scratch.run("compare a.wpk", 1);
    let selections =
        ["t/d/text", "t/*/t?xt", "**/{text,none}", "t/d --exclude noise", "./t/d/ --exclude-from patterns"];
    for (number, selection) in selections.into_iter().enumerate() {
        let listed = scratch.run(&format!("list --json a.wpk {selection}"), 0).paths();
        assert_eq!(listed, ["t/d", "t/d/text"][usize::from(number < 3)..], "{selection}");
        scratch.run(&format!("extract a.wpk {selection} -C {number}"), 0);
        assert_eq!(scratch.names(&number.to_string()), ["t", "t/d", "t/d/text"]);
        scratch.run(&format!("compare a.wpk {selection}"), 0);
        scratch.run(&format!("verify damaged.wpk {selection}"), 0);
        let tar = scratch.run(&format!("to-tar a.wpk - {selection}"), 0).stdout;
        assert_eq!(scratch.pipe("list --json -", &scratch.pipe("from-tar - -", &tar, 0).stdout, 0).paths(), listed);
    }
}

#[test]
fn the_flags_of_extract_decide_what_is_written() {
    let scratch = Scratch::with_archives();
    scratch.write("out/text", HELLO);
    for (flag, status, content) in [("", 1, HELLO), ("--skip-existing", 0, HELLO), ("--overwrite", 0, &text()[..])] {
        scratch.run(&format!("extract a.wpk -C out --strip-components 2 {flag}"), status);
        assert!(scratch.read("out/text") == content && scratch.names("out") == ["noise", "text"], "{flag}");
    }
    scratch.run("extract a.wpk -C small --max-size 30K", 3);
    assert!(!scratch.path("small/t/d/text").exists());
    scratch.run(&format!("extract a.wpk -C exact --max-size {TREE_SIZE}"), 0);
    scratch.assert_holds_tree("exact");

    scratch.run("extract damaged.wpk -C without", 4);
    scratch.run("extract damaged.wpk -C with --keep-damaged", 4);
    assert_eq!(scratch.names("without/t/d"), ["text"]);
    assert_eq!(scratch.names("with/t/d"), ["noise.warpack-damaged", "text"]);
    let salvage = scratch.read("with/t/d/noise.warpack-damaged");
    assert!(salvage.len() == NOISE_SIZE && salvage[..4000] == noise(4000) && salvage[10_000..10_008] == [0; 8]);

    let own = scratch.status("t");
    scratch.write("setuid.wpk", with_setuid_file(own.uid(), own.gid()));
    scratch.run("extract setuid.wpk -C plain", 0);
    scratch.run("extract setuid.wpk -C numeric --preserve-all --numeric-owner", 0);
    assert_eq!(["plain/tool", "numeric/tool"].map(|name| scratch.status(name).mode() & 0o7777), [0o755, 0o4755]);
    assert_eq!(scratch.status("numeric/tool").uid(), own.uid());
    // By name the file belongs to another user, and only root can give it away.
    scratch.run("extract setuid.wpk -C named --preserve-all", if own.uid() == 0 { 0 } else { 1 });
    assert_eq!(scratch.status("named/tool").uid() != own.uid(), own.uid() == 0);
}

#[test]
fn cat_takes_a_range_in_any_unit() {
    let scratch = Scratch::with_archives();
    let cat = |flags: &str| scratch.run(&format!("cat a.wpk t/d/text {flags}"), 0).stdout;
    for size in ["2048", "2048B", "2K", "2k", "2KiB", "2kib"] {
        assert!(cat(&format!("--offset {size} --length {size}")) == text()[2048..4096], "{size}");
    }
    for size in ["1M", "1m", "1MiB", "1G", "1GiB", "1T", "1TiB"] {
        assert!(cat(&format!("--length {size}")) == text() && cat(&format!("--offset {size}")).is_empty(), "{size}");
    }
    assert!(cat("--offset 49000") == text()[49_000..]);
}

#[test]
fn a_pipe_is_read_with_a_temporary_directory_from_a_flag_or_a_variable() {
    let scratch = Scratch::new();
    scratch.write("t/z-copy", text());
    let archive = scratch.run("create - t --block-size 4K", 0).stdout;
    std::fs::create_dir(scratch.path("temp")).unwrap();
    for (flag, variable) in [("--temp-dir temp", "missing"), ("", "temp")] {
        let run = |job: &str| {
            finish(
                scratch.command(&format!("{job} t/z-copy {flag}")).env("TMPDIR", scratch.path(variable)),
                &archive,
                0,
            )
        };
        assert!(run("cat -").stdout == text() && run("to-tar - -").stdout.len() > TEXT_SIZE);
        run("verify -");
        run("compare -");
        run(&format!("extract - -C out-{variable}"));
        assert!(scratch.read(&format!("out-{variable}/t/z-copy")) == text() && scratch.names("temp").is_empty());
    }
}

#[test]
fn each_kind_of_trouble_has_its_exit_status() {
    let scratch = Scratch::with_archives();
    scratch.write("states.wpk", STATES);
    scratch.write("future.wpk", from_the_future());
    scratch.write("short.wpk", &scratch.read("a.wpk")[..5000]);
    scratch.write("short.tar", &scratch.run("to-tar a.wpk -", 0).stdout[..10_000]);
    scratch.write("empty", "");
    let inexact = [
        "list a.wpk gone",
        "cat a.wpk gone",
        "cat a.wpk t/d",
        "cat states.wpk incomplete",
        "verify a.wpk gone",
        "verify states.wpk",
        "extract a.wpk",
        "extract a.wpk gone",
        "compare a.wpk -C t",
        "to-tar states.wpk -",
    ];
    let wrong_usage = [
        "",
        "no-such-command",
        "list",
        "list a.wpk --no-such-flag",
        "list a.wpk -j none",
        "list a.wpk --device none",
        "list - --exclude-from -",
        "create new.wpk",
        "create new.wpk t --level none",
        "create new.wpk t --codec none",
        "create new.wpk t --block-size 0",
        "cat a.wpk t/a.txt --offset none",
        "extract a.wpk --overwrite --skip-existing",
        "bench empty",
    ];
    let failures = [
        "list gone.wpk",
        "create new.wpk gone",
        "create gone/new.wpk t",
        "create new.wpk t --device opencl:999",
        "create new.wpk --files-from gone",
        "extract a.wpk -C t/a.txt",
        "compare a.wpk -C gone",
        "bench gone",
    ];
    let damage = [
        "list t/d/text",
        "list future.wpk",
        "verify short.wpk",
        "verify damaged.wpk",
        "verify damaged.wpk t gone",
        "cat damaged.wpk t/d/noise",
        "compare damaged.wpk",
        "info short.wpk",
        "to-tar damaged.wpk new.tar",
        "from-tar short.tar new.wpk",
    ];
    for (commands, status) in [&inexact[..], &wrong_usage, &failures, &damage].into_iter().zip(1..) {
        for command in commands {
            let printed = scratch.run(command, status);
            assert!(!printed.stderr.is_empty() || !printed.stdout.is_empty(), "{command}");
        }
    }
    assert!(!scratch.path("new.wpk").exists() && !scratch.path("new.tar").exists());
}

#[test]
fn a_signal_ends_the_command_and_leaves_no_archive() {
    let scratch = Scratch::new();
    let mut command = scratch.command("create a.wpk - --stdin-name f");
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // This is more than a pipe holds, so the job has begun once it is written.
    stdin.write_all(&noise(4 << 20)).unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(scratch.names("."), TREE);
}

#[test]
fn the_device_comes_from_a_flag_or_a_variable() {
    let scratch = Scratch::new();
    let usable = || warpack::devices().iter().enumerate().filter(|(_, device)| device.unusable.is_none());
    let status = |is_there: bool| if is_there { 0 } else { 3 };
    let first = usable().next().map_or(0, |(number, _)| number);
    let create = || scratch.command("create - t --codec huffman");
    let expected = finish(&mut create(), &[], 0).stdout;
    for (device, status) in [
        ("auto", 0),
        ("cpu", 0),
        ("gpu", status(usable().any(|(_, device)| device.kind == DeviceKind::Gpu))),
        ("opencl", status(usable().count() > 0)),
        (&format!("opencl:{first}"), status(usable().count() > 0)),
        ("opencl:999", 3),
        ("none", 2),
    ] {
        let by_flag = finish(create().args(["--device", device]).env("WARPACK_DEVICE", "opencl:999"), &[], status);
        let by_variable = finish(create().env("WARPACK_DEVICE", device), &[], status);
        assert!(status != 0 || (by_flag.stdout == expected && by_variable.stdout == expected), "{device}");
    }
    finish(create().env("WARPACK_DEVICE", ""), &[], 0);
}

#[test]
fn the_kernels_of_a_gpu_are_kept_where_the_variables_say() {
    let scratch = Scratch::new();
    let has_gpu = warpack::devices().iter().any(|device| device.kind == DeviceKind::Gpu && device.unusable.is_none());
    let places = [("WARPACK_CACHE", "."), ("XDG_CACHE_HOME", "warpack"), ("HOME", ".cache/warpack")];
    for (first, (variable, below)) in places.into_iter().enumerate() {
        let mut command = scratch.command("create - t --codec huffman --device");
        command.arg(if has_gpu { "gpu" } else { "auto" }).env_remove("WARPACK_CACHE").env_remove("XDG_CACHE_HOME");
        command.envs(places[first..].iter().map(|(name, _)| (name, scratch.path(name))));
        finish(&mut command, &[], 0);
        assert!(!has_gpu || !scratch.names(&format!("{variable}/{below}")).is_empty(), "{variable}");
    }
}

/// Runs a command on a new terminal, and returns its exit status and all that it showed.
#[allow(unsafe_code)]
fn on_terminal(mut command: Command) -> (Option<i32>, Vec<u8>) {
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: the two pointers are valid, the others may be null, and nothing else owns the new descriptors.
    let (mut screen, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut terminal, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(screen), OwnedFd::from_raw_fd(terminal))
    };
    let copy = || terminal.try_clone().unwrap();
    let status = command.env("TERM", "xterm").stdin(copy()).stdout(copy()).stderr(copy()).status().unwrap();
    // Another test's child may have inherited the terminal, so a mark shows the end of the output instead.
    File::from(copy()).write_all(b"\0").unwrap();
    (status.code(), (&mut screen).bytes().map(Result::unwrap).take_while(|&byte| byte != 0).collect())
}

#[test]
fn a_terminal_gets_no_archive_and_no_colour_under_no_color() {
    let scratch = Scratch::new();
    assert_eq!(["create - t/a.txt", "list -"].map(|job| on_terminal(scratch.command(job)).0), [Some(2); 2]);
    let mut plain = scratch.command("list gone.wpk");
    plain.env("NO_COLOR", "1");
    for (command, has_colour) in [(scratch.command("list gone.wpk"), true), (plain, false)] {
        let (status, shown) = on_terminal(command);
        assert_eq!((status, shown.is_empty(), shown.contains(&0x1b)), (Some(3), false, has_colour));
    }
}
