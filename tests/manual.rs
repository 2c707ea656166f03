//! The commands of the README and of the docs run, and their links lead somewhere. Their Rust examples are doctests, and
//! pytest runs those in Python.

use std::fs;
use std::path::{Path, PathBuf};

use crate::common::{Sandbox, binary, lacks};

/// The files that the examples speak of. `ssh` and `sudo` run their commands here, and `--encrypt` is typed a passphrase.
const SETTING: &str = r#"
    mkdir -p project/src photos run src kernels dir new host .ssh
    for name in project/{README.md,notes.md,old.log,src/main.c,src/main.o} photos/1.jpg run/step1 src/lib.rs kernels/group.cl \
        dir/main.c new/file file dump.sql; do echo "the text of $name" > $name; done
    echo dir > list; echo '*.o' > patterns; echo 'correct horse' > passphrase.txt
    export HOME=$PWD PATH=$PWD/.bin:$PATH
    ssh() { (cd $1; "${@:2}"); }
    sudo() { "$@"; }
    warpack() { local words=("${@/#--encrypt/--passphrase-file=passphrase.txt}"); "$BINARY" "${words[@]}"; }
"#;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir("docs").unwrap().map(|child| child.unwrap().path());
    let paths = docs.filter(|path| path.extension().unwrap() == "md").chain(["README.md".into()]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The text outside the code blocks, and each block with its language.
fn parts_of(page: &str) -> (String, Vec<(&str, &str)>) {
    let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    (page.split("```").step_by(2).collect(), blocks.collect())
}

fn script_of(page: &str) -> String {
    let blocks =
        parts_of(page).1.into_iter().filter(|(language, code)| *language == "sh" && !code.starts_with("# Untested"));
    let is_run_here = |line: &&str| match line.split_once("run by ") {
        Some((_, script)) => !Path::new(script).is_file(),
        None => *line != "cargo test",
    };
    let lines = Vec::from_iter(blocks.flat_map(|(_, code)| code.lines()).filter(is_run_here));
    lines.join("\n").replace("cargo run --release --", "warpack")
}

fn in_setting(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path(".bin")).unwrap();
    sandbox.link(".bin/warpack", binary().canonicalize().unwrap());
    // A failure to the left of `&&` must end the script too.
    let checked = String::from_iter(script.lines().map(|line| format!("{line}\ntest $? = 0\n")));
    sandbox.shell(&format!("{SETTING}\nset -x\n{checked}")).exits(0);
    sandbox
}

#[test]
fn the_readme_does_what_it_says() {
    let sandbox = in_setting(&script_of(include_str!("../README.md")));
    sandbox.run("compare sources.wpk").passes_silently();
    assert_eq!(sandbox.names("restored/project"), ["README.md", "notes.md", "old.log", "src", "src/main.c"]);
    sandbox.assert_same("project", "host/project");
}

#[test]
fn the_shell_blocks_of_each_page_run() {
    if lacks("age and ssh-keygen", "type age-keygen ssh-keygen") {
        return;
    }
    let mut lines = 0;
    for (path, page) in pages() {
        let (text, blocks) = parts_of(&page);
        assert!(!text.contains("\n\n    "), "{path:?} has a code block without a language");
        assert!(
            blocks.iter().all(|(language, _)| ["sh", "text", "rust", "python", "toml"].contains(language)),
            "{path:?}"
        );
        // With a driver, this would build every kernel; `cold_start.rs` does that.
        let script = script_of(&page).replace("--prepare", "--prepare --device cpu");
        lines += script.lines().count();
        in_setting(&format!("ssh-keygen -qt ed25519 -N '' -f .ssh/id_ed25519\n{script}"));
    }
    assert!(lines > 40);
}

#[test]
fn each_command_within_the_text_runs() {
    if lacks("age", "type age-keygen") {
        return;
    }
    let mut count = 0;
    for (_, page) in pages() {
        let text = parts_of(&page).0.replace(r"\|", "|");
        for command in
            text.split('`').skip(1).step_by(2).filter(|span| span.replace("sudo ", "").starts_with("warpack "))
        {
            let words = Vec::from_iter(command.split_whitespace());
            // A command without an archive is only named, and one with other capitals is a pattern to follow.
            let is_example = command.contains(".wpk") && !command.contains("ARCHIVE") || command.contains(" - ");
            if !is_example {
                let flags = words.iter().filter(|word| word.starts_with("--"));
                let help = Sandbox::new().run(&format!("{} --help", words[1])).passes_silently().text();
                assert!(flags.into_iter().all(|flag| help.contains(flag)), "{command}");
                continue;
            }
            let keys = if command.contains("--identity") { "--recipient $KEY" } else { "" };
            let mut script = vec!["age-keygen -o key.txt; KEY=$(age-keygen -y key.txt)".into()];
            let inputs =
                ["a", "b", "old", "plain"].into_iter().filter(|name| !command.contains(&format!("create {name}.wpk")));
            script.extend(inputs.map(|name| format!("warpack create {name}.wpk dir file {keys}")));
            script.extend(command.contains("extract a.wpk").then(|| "rm dir/main.c file".into()));
            in_setting(&[script.join("\n"), words.join(" ").replace(" KEY", " $KEY")].join("\n"));
            count += 1;
        }
    }
    assert!(count > 25);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (path, page) in pages() {
        let text = parts_of(&page).0;
        for link in
            text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).filter(|link| !link.contains("://"))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            assert!(target.exists(), "{path:?}: {link}");
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines()
                    .filter(|line| line.starts_with('#'))
                    .any(|line| anchor(line.trim_start_matches(['#', ' '])) == wanted)
            };
            assert!(wanted.is_empty() || has_heading(), "{path:?}: {link}");
        }
    }
}
