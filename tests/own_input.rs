//! No command replaces a file that it reads, or advises replacing one that is not of the kind that it writes.

use crate::common::Sandbox;

fn with_inputs() -> Sandbox {
    let sandbox = Sandbox::new();
    ["d/text", "other", "fake.wpk", ".gitignore"].iter().for_each(|name| sandbox.write(name, "precious"));
    sandbox.write("list", "other\n");
    let script =
        "warpack create a.wpk other; tar cf a.tar other; ln -s d/text soft; ln d/text hard; ln -s a.wpk soft.wpk";
    sandbox.shell(script).passes_silently();
    sandbox
}

#[test]
fn an_input_is_never_replaced() {
    let sandbox = with_inputs();
    let contents = || Vec::from_iter(sandbox.snapshot(".").into_iter().map(|(name, node)| (name, node.content)));
    let before = contents();
    for command in [
        "create --overwrite other other d",
        "create --overwrite d/text d",
        "create --overwrite d/text -C d .",
        "create --overwrite soft d/text",
        "create --overwrite hard d",
        "create --overwrite d/text soft --dereference",
        "create --overwrite fake.wpk fake.wpk other",
        "create --overwrite soft.wpk a.wpk",
        "create --overwrite other other d --remove-sources",
        "create --overwrite list --files-from list",
        "create --overwrite list --files-from - < list",
        "create --overwrite list d --exclude-from list",
        "create --overwrite other - --stdin-name s < other",
        "create - d >> d/text",
        "from-tar --overwrite a.tar ./a.tar",
        "from-tar --overwrite - a.tar < a.tar",
        "from-tar a.tar - >> a.tar",
        "to-tar --overwrite a.wpk soft.wpk",
        "to-tar --overwrite - a.wpk < a.wpk",
        "to-tar --overwrite a.wpk list --exclude-from list",
        "to-tar a.wpk - 1<> a.wpk",
        "cat a.wpk other 1<> a.wpk",
        "list a.wpk >> a.wpk",
        "create a.wpk a.wpk other",
        "create --overwrite --remove-sources a.wpk a.wpk other",
        "create --overwrite --remove-sources a.wpk .",
        "create --overwrite --gitignore .gitignore d",
    ] {
        let run = sandbox.shell(&format!("warpack {command}"));
        assert!(run.status == 3 && run.stderr.contains("is both an input and the output"), "{command}: {}", run.stderr);
        assert!(contents() == before, "{command}");
    }
}

#[test]
fn an_earlier_archive_or_an_empty_file_among_the_sources_is_replaced() {
    let sandbox = with_inputs();
    for (command, archive) in [("a.wpk a.wpk other", "a.wpk"), ("d/empty d other", "d/empty")] {
        sandbox
            .shell(&format!(": > d/empty; warpack create --overwrite {command}"))
            .exits(0)
            .says("the archive itself");
        assert_eq!(sandbox.run(&format!("cat {archive} other")).passes_silently().text(), "precious");
    }
}

#[test]
fn overwriting_is_advised_only_for_a_file_of_the_same_kind() {
    let sandbox = with_inputs();
    for (command, message) in [
        ("create other d", "is not an archive"),
        ("create a.tar d", "is not an archive"),
        ("create soft other", "is not an archive"),
        ("from-tar a.tar a.tar", "is not an archive"),
        ("to-tar a.wpk other", "is not a tar"),
        ("to-tar a.wpk a.wpk", "is not a tar"),
        ("create a.wpk d --remove-sources", "the only copy"),
    ] {
        assert!(!sandbox.run(command).exits(3).says(message).stderr.contains("--overwrite"), "{command}");
    }
    for command in ["create a.wpk d", "from-tar a.tar soft.wpk", "to-tar a.wpk a.tar"] {
        sandbox.run(command).exits(3).says("use --overwrite");
    }
}

#[test]
fn a_missing_name_from_a_list_is_quoted() {
    let sandbox = with_inputs();
    sandbox.write("list", "text\ntext\u{a0} \n");
    sandbox.run("create b.wpk -C d --files-from list").exits(3).says(r"'text\xc2\xa0 ', from the list: cannot read");
}
