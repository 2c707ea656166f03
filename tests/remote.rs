//! Commands take URLs wherever they take archives, and fetch no more than they need.

use std::time::Duration;

use crate::common::forge::frames_of;
use crate::common::protected::{OPEN, SEAL};
use crate::common::series::noise;
use crate::common::shapes::Shape;
use crate::servers::proxy::{Fault, Proxy};
use crate::servers::{Online, SECRET};

#[test]
fn each_reading_command_gives_by_url_what_it_gives_for_the_file() {
    let Some(online) = Online::new(3 << 20) else { return };
    let (web, secure) = (online.servers.web_port, online.servers.secure_port);
    let script = format!(
        "export SSL_CERT_FILE={authority}
        warpack create 'web/a b.wpk' t --block-size 256K --parity 3; s3 a%20b.wpk -T 'web/a b.wpk'
        ask() {{
            warpack list -l \"$1\"; warpack cat \"$1\" t/b-large --offset 1M --length 1M; warpack info --json \"$1\"
            warpack verify \"$1\"; warpack compare \"$1\"; warpack to-tar \"$1\" -; warpack join - \"$1\"; warpack repair \"$1\" -
        }}
        ask 'web/a b.wpk' >expected
        for url in \"$S3/a b.wpk\" \"$WEB/a b.wpk\" https://127.0.0.1:{secure}/$FOLDER/a%20b.wpk \
            http://127.0.0.1:{web}/{{moved,no-ranges,signed}}/$FOLDER/a%20b.wpk?token=hunter2; do
            ask \"$url\" | cmp - expected
            rm -rf out; warpack extract \"$url\" -C out; warpack compare 'web/a b.wpk' -C out
        done",
        authority = online.servers.directory.join("authority.pem").display()
    );
    online.shell(&script).passes_silently();
}

#[test]
fn each_writing_command_uploads_the_bytes_that_it_writes_to_a_file() {
    let Some(online) = Online::new(20 << 20) else { return };
    let script = "
        echo new >new; mkdir local
        for to in local $S3; do
            warpack create $to/a.wpk t; warpack to-tar $to/a.wpk $to/a.tar; warpack from-tar $to/a.tar $to/b.wpk
            warpack add $to/a.wpk new; warpack delete $to/a.wpk t/b-large -o $to/c.wpk; warpack delete $to/b.wpk t/a
            warpack join $to/d.wpk $to/b.wpk $to/c.wpk; warpack repair $to/c.wpk $to/e.wpk
        done
        for name in a.tar {a,b,c,d,e}.wpk; do s3 $name | cmp - local/$name; done
        cp -a t old; warpack create $S3/old.wpk old --remove-sources; test ! -e old; warpack extract $S3/old.wpk";
    // Nothing may be spooled.
    online.shell(&format!("export TMPDIR=/proc/none; {script}")).passes_silently();
    online.sandbox.assert_same("t", "old");
    online.shell("warpack create $WEB/a.wpk t").exits(2).says("can only be read");
    online.shell("cp local/c.wpk web; warpack add $WEB/c.wpk new").exits(2).says("name an output");
}

#[test]
fn bases_are_found_beside_a_url_or_where_they_are_said_to_be() {
    let Some(online) = Online::new(1 << 20) else { return };
    let script = format!(
        "warpack create $S3/full/a.wpk t {SEAL}; echo more >>t/e-last
        warpack create $S3/days/b.wpk t --base $S3/full/a.wpk {OPEN}; warpack compare $S3/days/b.wpk {OPEN}
        mkdir web/{{full,days}}; s3 full/a.wpk >web/full/a.wpk; s3 days/b.wpk | tee b.wpk >web/days/b.wpk
        warpack compare ${{WEB/$FOLDER/signed/$FOLDER}}/days/b.wpk?token=hunter2 {OPEN}; warpack compare web/days/b.wpk {OPEN}
        for base in $S3/full/a.wpk $S3/full $WEB/full/; do warpack compare b.wpk --base $base {OPEN}; done"
    );
    online.shell(&script).passes_silently();
    assert!(online.sandbox.size("b.wpk") < 20_000);
    online
        .shell(&format!("s3 alone.wpk -T b.wpk; warpack verify $S3/alone.wpk {OPEN}"))
        .exits(3)
        .says("which is missing");
    for command in [
        "create $S3/full/a.wpk t --base $S3/days/b.wpk",
        "join $S3/full/a.wpk $S3/days/b.wpk",
        "to-tar $S3/days/b.wpk $S3/days/b.wpk",
    ] {
        online.shell(&format!("warpack {command} --overwrite {OPEN}")).exits(3).says("both an input and the output");
    }
    online.shell("s3 full/a.wpk | cmp - web/full/a.wpk").passes_silently();
}

#[test]
fn the_name_of_a_base_never_leads_a_local_archive_to_the_network() {
    let Some(online) = Online::new(1000) else { return };
    let proxy = Proxy::start(online.servers.web_port, |_| Fault::None);
    let url = format!("http://127.0.0.1:{}/a.wpk", proxy.port);
    let name = url.replace("//", "/x");
    online
        .shell(&format!("mkdir -p $(dirname {name}); warpack create {name} t; warpack create b.wpk t --base {name}"))
        .exits(0);
    online.sandbox.change("b.wpk", |bytes| {
        let place = memchr::memmem::find(bytes, name.as_bytes()).unwrap();
        bytes[place..][..url.len()].copy_from_slice(url.as_bytes());
        crate::common::forge::fix_crcs(bytes);
    });
    online.shell("rm -r http:; cat b.wpk | warpack verify -").exits(3).says(&url);
    assert!(proxy.take_requests().is_empty());
}

#[test]
fn volumes_are_written_and_read_as_objects() {
    let Some(online) = Online::new(2 << 20) else { return };
    let script = "
        for to in web $S3; do warpack create $to/a.wpk t --volume-size 100K --block-size 64K --parity 20; done
        for volume in web/*; do s3 ${volume#web/} | cmp - $volume; done; test -e web/a.wpk.021
        for url in {$S3,$WEB}/a.wpk{,.001}; do warpack compare $url; done
        warpack create $S3/b.wpk t --base $S3/a.wpk; warpack compare $S3/b.wpk";
    online.shell(script).passes_silently();
    online.shell("rm web/a.wpk.007; warpack compare $WEB/a.wpk").exits(1).says("a.wpk.007");
    online.shell("warpack create $S3/a.wpk t --volume-size 1M").exits(3).says("already exists");
    online.shell("warpack create $S3/a.wpk t --volume-size 1M --overwrite").exits(2).says("another name");
    online.shell("warpack delete $S3/a.wpk t/a").exits(2).says("name an output");
    online.shell("warpack repair $S3/a.wpk $S3/a.wpk.002 --overwrite").exits(3).says("both an input");
    online.shell("warpack list ${WEB/$FOLDER/no-ranges/$FOLDER}/a.wpk.001").exits(3).says("ignores ranges");
    let refusing = Proxy::start(online.servers.web_port, |request| match request.line.contains(".001") {
        true => Fault::None,
        false => Fault::Status(403),
    });
    online.shell_behind(&refusing, "warpack verify $WEB/a.wpk.001").exits(3).says("403");
    online.shell("warpack create $S3/a.wpk t").exits(0).says("older volumes");
}

#[test]
fn cat_and_list_fetch_little_and_extract_fetches_all_once_and_side_by_side() {
    let Some(online) = Online::new(24 << 20) else { return };
    (0..9000).for_each(|number| online.sandbox.write(format!("t/many/{number}"), noise(24, number)));
    online.sandbox.write("t/z", Shape::Text.bytes(100, 1));
    online.shell("warpack create web/a.wpk t --block-size 128K").passes_silently();
    let archive = online.sandbox.read("web/a.wpk");
    let proxy = Proxy::start(online.servers.web_port, |_| Fault::Delay(Duration::from_millis(100)));
    let requests_of = |command| {
        online.shell_behind(&proxy, command).passes_silently();
        let requests = proxy.take_requests();
        let size: usize = requests.iter().map(|request| request.offsets(archive.len()).len()).sum();
        (requests, size)
    };

    let (requests, size) = requests_of("warpack cat $WEB/a.wpk t/a/3.txt | cmp - t/a/3.txt");
    assert!(requests.len() <= 4 && size < 200_000, "{requests:?}");
    let (requests, _) = requests_of("warpack list $WEB/a.wpk >/dev/null");
    let index_start = frames_of(&archive).into_iter().find(|(kind, _)| *kind == 4).unwrap().1.start;
    let is_metadata = |offsets: std::ops::Range<usize>| {
        offsets.end <= 52 || offsets.start >= index_start.min(archive.len() - (64 << 10))
    };
    assert!(requests.iter().all(|request| is_metadata(request.offsets(archive.len()))), "{requests:?}");
    for command in ["warpack verify $WEB/a.wpk", "warpack cat $WEB/a.wpk t/b-large | cmp - t/b-large"] {
        let (requests, size) = requests_of(command);
        assert!(requests.len() < 50 && size < archive.len() + 100_000, "{command}: {requests:?}");
        assert!(requests.iter().any(|request| request.others >= 3), "{command}: {requests:?}");
    }
}

#[test]
fn a_wrong_name_or_setting_is_named_and_no_secret_is() {
    let Some(online) = Online::new(1000) else { return };
    online.shell("warpack create $S3/a.wpk t; echo text >web/text; touch web/empty; s3 empty -T web/empty").exits(0);
    let secure = format!("https://127.0.0.1:{}", online.servers.secure_port);
    let authority = online.servers.directory.join("authority.pem");
    for (command, status, message) in [
        ("warpack list $S3/gone.wpk", 3, "404 Not Found (NoSuchKey)"),
        ("warpack create s3://no-bucket/a.wpk t", 3, "NoSuchBucket"),
        ("warpack list $WEB/gone.wpk?token=hunter2", 3, "gone.wpk: cannot read: the server says 404"),
        ("warpack list ${WEB/127/me:hunter2@127}/text?hunter2", 4, "text: not a warpack archive"),
        ("warpack list $WEB/empty", 4, "not a warpack archive"),
        ("warpack list $S3/empty", 4, "not a warpack archive"),
        ("warpack list $S3/", 3, "a bucket or a folder"),
        ("warpack list $S3//a.wpk", 3, "an empty"),
        ("warpack list s3://me:hunter2@bucket/a.wpk", 3, "not in the URL"),
        ("warpack list http://127.0.0.1:99999/a?hunter2", 3, "not valid"),
        ("warpack create a.wpk $WEB/a?hunter2", 2, "only an archive can be a URL"),
        ("warpack extract $S3/a.wpk -C $S3/out", 2, "only an archive can be a URL"),
        ("warpack create a.wpk t --files-from $WEB/a?hunter2", 3, "No such file"),
        ("warpack list ${WEB/$FOLDER/any}/a.wpk.001", 4, "not a warpack archive"),
        ("warpack info $WEB/a $WEB/b?hunter2", 2, "unexpected argument"),
        ("AWS_SECRET_ACCESS_KEY=hunter2 warpack list $S3/a.wpk", 3, "SignatureDoesNotMatch"),
        ("AWS_SESSION_TOKEN=hunter2 warpack list $S3/a.wpk", 3, "the server says 40"),
        ("AWS_ACCESS_KEY_ID= AWS_SECRET_ACCESS_KEY= warpack list $S3/a.wpk", 3, "unsigned"),
        ("AWS_ACCESS_KEY_ID= warpack list $S3/a.wpk", 3, "only one of AWS_ACCESS_KEY_ID"),
        ("AWS_ACCESS_KEY_ID='\"hunter2\"' warpack list $S3/a.wpk", 3, "AWS_ACCESS_KEY_ID holds"),
        ("AWS_ENDPOINT_URL=127.0.0.1:1 warpack list $S3/a.wpk", 3, "AWS_ENDPOINT_URL must be a URL"),
        ("WARPACK_RETRIES=many warpack list $S3/a.wpk", 2, "WARPACK_RETRIES must be"),
        ("WARPACK_TIMEOUT=0 warpack list $S3/a.wpk", 2, "WARPACK_TIMEOUT must be"),
        (&format!("warpack list {secure}/a?hunter2"), 3, "UnknownIssuer"),
        (&format!("AWS_CA_BUNDLE={} warpack list {secure}/moved/a", authority.display()), 3, "to plain HTTP"),
    ] {
        let run = online.shell(command).exits(status).says(message);
        assert!(!run.stderr.contains("hunter2") && !run.stderr.contains(SECRET), "{}", run.stderr);
    }
    let from_windows = "for name in ${!AWS_@}; do export $name=${!name}$'\\r'; done; warpack compare $S3/a.wpk$'\\r'";
    online.shell(from_windows).passes_silently();
}

#[test]
fn without_credentials_requests_are_unsigned_and_go_only_to_the_endpoint() {
    let Some(online) = Online::new(1000) else { return };
    // A bucket that anyone may read is, to a reader, a web server.
    let script = "
        warpack create web/a.wpk t; unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; export AWS_ENDPOINT_URL=${WEB%/*}
        strace -f -qq -s 999 -e trace=connect,writev -o trace \"$BINARY\" compare s3://$FOLDER/a.wpk";
    if crate::common::lacks("strace", "strace -o /dev/null true") {
        return;
    }
    online.shell(script).passes_silently();
    let trace = String::from_utf8(online.sandbox.read("trace")).unwrap();
    let connections = Vec::from_iter(trace.lines().filter(|line| line.contains("AF_INET")));
    assert!(!connections.is_empty() && connections.iter().all(|line| line.contains("\"127.0.0.1\"")), "{trace}");
    assert!(trace.contains("GET /") && !trace.to_lowercase().contains("authorization"), "{trace}");
}
