//! Keys and passphrases are taken as the real tools write them and as people save or type them, and are never shown.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::common::protected::{OPEN, SEAL};
use crate::common::{Sandbox, binary, eventually, lacks};
use rustix::pty::{self, OpenptFlags};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.add_keys();
    sandbox.write("t/file", "some content");
    sandbox
}

/// Runs the command on a terminal, and types each answer at a prompt, once the echo is off. Returns the status, as a shell
/// gives it, and all that the terminal has shown.
fn typing(sandbox: &Sandbox, arguments: &str, answers: &[&str]) -> (i32, String) {
    let keyboard = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
    pty::unlockpt(&keyboard).unwrap();
    let terminal =
        || pty::ioctl_tiocgptpeer(&keyboard, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    let mut child = Command::new("setsid")
        .args(["--ctty", "--wait", "sh", "-c", &format!("\"$0\" {arguments}; exit $?")])
        .arg(binary())
        .current_dir(sandbox.path(""))
        .stdin(terminal())
        .stdout(terminal())
        .stderr(terminal())
        .spawn()
        .unwrap();
    let (screen, mut display) = (Arc::new(Mutex::new(String::new())), keyboard.try_clone().unwrap());
    let shown = Arc::clone(&screen);
    // A scope would wait for this thread after a failure, and the thread for the command.
    let watcher = std::thread::spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(size @ 1..) = display.read(&mut bytes) {
            shown.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..size]));
        }
    });
    let prompts =
        || ["assphrase", "again"].map(|word| screen.lock().unwrap().matches(word).count()).iter().sum::<usize>();
    // rustix asks for the settings with a request that qemu-user lacks.
    let is_echo_off = || {
        let settings = Command::new("stty").arg("-a").stdin(terminal()).output().unwrap().stdout;
        String::from_utf8_lossy(&settings).split_whitespace().any(|setting| setting == "-echo")
    };
    for (earlier, answer) in answers.iter().enumerate() {
        eventually(|| prompts() > earlier && is_echo_off());
        (&keyboard).write_all(answer.as_bytes()).unwrap();
    }
    let status = child.wait().unwrap().code().unwrap();
    watcher.join().unwrap();
    (status, screen.lock().unwrap().clone())
}

#[test]
fn keys_of_the_real_tools_work_and_the_real_age_opens_the_envelope() {
    if lacks("age and ssh-keygen", "command -v age age-keygen && command -v ssh-keygen") {
        return;
    }
    let sandbox = sandbox();
    let make = "age-keygen -o age; age-keygen -y age > age.pub; ssh-keygen -qN '' -t ed25519 -f ed; \
        ssh-keygen -qN '' -t rsa -b 2048 -f rsa; ssh-keygen -qN '' -t rsa -b 2048 -m PEM -f pem; \
        ssh-keygen -qN '' -t ecdsa -f ec; (echo '# Friends'; echo; cat rsa.pub pem.pub) > friends; \
        warpack create a.wpk t --recipient $(cat age.pub) --recipient \"$(cat ed.pub)\" --recipient friends";
    sandbox.shell(make).exits(0);
    let archive = sandbox.read("a.wpk");
    sandbox.write("envelope", &archive[144..crate::common::forge::frames_of(&archive)[0].1.end]);
    let keys = ["age", "ed", "rsa", "pem"].map(|identity| {
        sandbox.assert_restores(&format!("a.wpk --identity id --identity {identity}"), 0);
        sandbox.shell(&format!("age -d -i {identity} envelope")).exits(0).stdout
    });
    assert!(keys[0].len() == 32 && keys.iter().all(|key| *key == keys[0]));

    sandbox.run("create b.wpk t --recipient ec.pub").exits(2).says("only ssh-ed25519 and ssh-rsa");
    sandbox.run("list a.wpk --identity ec").exits(2).says("Ed25519 or RSA");
    sandbox.run("list a.wpk --identity ed.pub").exits(2).says("holds a public key");
    sandbox.shell("sed 's/$/\\r/' ed > windows; warpack list a.wpk --identity windows").passes_silently();
    sandbox.shell("ssh-keygen -qp -a 1 -P '' -N 'of the key' -f ed").exits(0);
    sandbox.run_without_terminal("list a.wpk --identity ed").exits(3).says("must be typed");
    assert_eq!(
        ["of the key\n", "another\n"].map(|answer| typing(&sandbox, "verify a.wpk --identity ed", &[answer]).0),
        [0, 3]
    );
}

#[test]
fn a_passphrase_is_typed_twice_to_write_and_once_to_read_and_is_not_shown() {
    let sandbox = sandbox();
    sandbox.run_without_terminal("create a.wpk t --encrypt").exits(2).says("--passphrase-file");
    let (status, screen) = typing(&sandbox, "create a.wpk t --encrypt", &["correct horse\n", "correct house\n"]);
    assert!(status == 2 && screen.contains("differ") && !sandbox.path("a.wpk").exists());
    let (status, screen) = typing(&sandbox, "create a.wpk t --encrypt", &["correct horse\n"; 2]);
    assert!(status == 0 && !screen.contains("horse"));
    sandbox.run("create b.wpk t --base a.wpk --passphrase-file pass").passes_silently();
    let (status, screen) = typing(&sandbox, "cat b.wpk t/file", &["correct horse\n"]);
    assert!(status == 0 && screen.contains("some content") && !screen.contains("horse"));
    assert_eq!(typing(&sandbox, "extract a.wpk -C out", &["\x03"]).0, 130);
    assert_eq!(typing(&sandbox, "verify a.wpk", &["\n"]).0, 1);

    assert_eq!(typing(&sandbox, "join c.wpk b.wpk --encrypt", &["new\n", "new\n", "correct horse\n"]).0, 0);
    sandbox.pipe("compare c.wpk --passphrase-file -", b"new").passes_silently();
}

fn as_saved(line: &str) -> [Vec<u8>; 6] {
    let utf16 = format!("\u{feff}{line}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    [
        line.into(),
        format!("\r{line}\r").into(),
        format!("{line}\r\n").into(),
        format!("\u{feff}{line}\n").into(),
        format!("\n{line}\n\n").into(),
        utf16,
    ]
}

#[test]
fn key_files_are_read_however_they_were_saved() {
    let sandbox = sandbox();
    let last_line = |name| String::from_utf8(sandbox.read(name)).unwrap().lines().last().unwrap().to_owned();
    for (recipient, identity) in
        as_saved(&format!(" {} ", last_line("id.pub"))).into_iter().zip(as_saved(&format!("{}\t", last_line("id"))))
    {
        sandbox.write("saved.pub", recipient);
        sandbox.write("saved", identity);
        sandbox
            .shell("warpack create - t --recipient saved.pub | warpack compare - --identity saved")
            .passes_silently();
    }
    sandbox.write("pass", "gr\u{fc}n\n");
    sandbox.run("create a.wpk t --passphrase-file pass").passes_silently();
    for saved in as_saved("gr\u{fc}n") {
        sandbox.pipe("verify a.wpk --passphrase-file -", &saved).passes_silently();
    }
    sandbox.pipe("verify a.wpk --passphrase-file -", "gr\u{fc}n \n".as_bytes()).exits(3).says("spaces");
    for (saved, message) in [(&b""[..], "holds no passphrase"), (b"a\nb\n", "several lines"), (b"gr\xfcn", "UTF-8")] {
        sandbox.pipe("create b.wpk t --passphrase-file -", saved).exits(2).says(message);
    }
}

#[test]
fn mistakes_with_keys_are_named_and_show_no_secret() {
    let sandbox = sandbox();
    let secret = String::from_utf8(sandbox.read("id")).unwrap().lines().last().unwrap().to_owned();
    sandbox.write("cut", &secret[..60]);
    sandbox.write("none", "# nobody\n");
    sandbox.write("crowd", sandbox.read("id.pub").repeat(600));
    for (arguments, status, message) in [
        (format!("create a.wpk t --recipient {secret}"), 2, "a secret one"),
        (format!("create a.wpk t --recipient {}", secret.to_lowercase()), 2, "a secret one"),
        ("create a.wpk . --passphrase-file pass --remove-sources".into(), 2, "among the sources"),
        ("create a.wpk t --recipient id".into(), 2, "a secret one"),
        (format!("list a.wpk --identity {secret}"), 2, "must be in a file"),
        ("list a.wpk --identity cut".into(), 2, "line 1"),
        ("list a.wpk --identity none".into(), 2, "holds no key"),
        ("create a.wpk t --recipient age1qqqq".into(), 2, "not a whole public key"),
        ("create a.wpk t --recipient none".into(), 2, "holds no recipient"),
        ("create a.wpk t --recipient crowd".into(), 2, "too many recipients"),
        (format!("create a.wpk t {OPEN}"), 2, "use --recipient"),
        (format!("create a.wpk t {SEAL} --passphrase-file pass"), 2, "either"),
        ("list - --passphrase-file -".into(), 2, "only once"),
        ("create a.wpk t --passphrase-file /dev/zero".into(), 2, "too large"),
        ("create pass t --passphrase-file pass --overwrite".into(), 3, "both an input and the output"),
    ] {
        let run = sandbox.run(&arguments).exits(status).says(message);
        assert!(!run.stderr.to_uppercase().contains(&secret[20..40]) && !sandbox.path("a.wpk").exists(), "{arguments}");
    }
    let passphrase = warpack::Passphrase::new("correct horse").unwrap();
    assert!(!format!("{passphrase:?} {:?}", warpack::Encryption::from(passphrase.clone())).contains("horse"));
}
