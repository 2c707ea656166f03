//! The README's commands do what it says. Its Rust example is a doctest.

use crate::common::Sandbox;

#[test]
fn the_shell_examples_run() {
    let sandbox = Sandbox::new();
    for name in ["project/README.md", "project/src/main.c", "project/src/main.o", "src/lib.rs", "kernels/group.cl"] {
        sandbox.write(name, format!("the text of {name}\n"));
    }
    let blocks = include_str!("../README.md").split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let script = String::from_iter(blocks).replace("cargo run --release --", "warpack").replace("cargo test\n", "");
    let run = sandbox.shell(&script).passes_silently();
    assert!(run.text().contains("the text of project/README.md"));
    assert_eq!(sandbox.names("restored/project"), ["README.md", "src", "src/main.c"]);
    assert_eq!(sandbox.names("picked"), ["src", "src/main.c"]);
    sandbox.assert_same("project", "copy/project");
    sandbox.run("compare sources.wpk").passes_silently();
    assert_eq!(sandbox.run("cat new.wpk project/src/main.o").exits(0).stdout, sandbox.read("project/src/main.o"));
}
