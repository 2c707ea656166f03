//! A server or a line that fails costs time or gives status 3. It never costs a byte, and is never called damage.

use std::collections::HashSet;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::common::protected::{OPEN, SEAL};
use crate::servers::Online;
use crate::servers::proxy::{Fault, Proxy, Request};

const FAULTS: [Fault; 7] = [
    Fault::Status(503),
    Fault::Status(429),
    Fault::Status(500),
    Fault::CutAfter(0),
    Fault::CutAfter(30_000),
    Fault::StallAfter(0),
    Fault::StallAfter(30_000),
];

/// Spoils each request the first time that it comes, and with each fault in turn.
fn flaky(server_port: u16) -> Proxy {
    let seen = Mutex::new(HashSet::new());
    Proxy::start(server_port, move |request| {
        let (mut seen, end) = (seen.lock().unwrap(), request.range.rsplit('-').next().unwrap().to_owned());
        if seen.insert((request.line.clone(), end)) { FAULTS[seen.len() % FAULTS.len()] } else { Fault::None }
    })
}

#[test]
fn reads_and_uploads_outlast_throttling_errors_stalls_and_broken_connections() {
    let Some(online) = Online::new(18 << 20) else { return };
    online.shell("warpack create web/a.wpk t").passes_silently();
    let (s3, web) = (flaky(online.servers.s3_port), flaky(online.servers.web_port));
    let script =
        "export WARPACK_TIMEOUT=1; warpack create $S3/a.wpk t; s3 a.wpk | cmp - web/a.wpk; warpack compare $S3/a.wpk";
    online.shell_behind(&s3, script).passes_silently();
    online.shell_behind(&web, "WARPACK_TIMEOUT=1 warpack compare $WEB/a.wpk").passes_silently();
    assert!(s3.take_requests().len() > 2 * FAULTS.len() && web.take_requests().len() > 2 * FAULTS.len());

    // Each reply brings something, and that renews the retries.
    let breaking = Proxy::start(online.servers.web_port, |_| Fault::CutAfter(300_000));
    online.shell_behind(&breaking, "WARPACK_RETRIES=0 warpack compare $WEB/a.wpk").passes_silently();
    let once =
        Proxy::start(
            online.servers.web_port,
            |request| if request.number < 2 { Fault::CutAfter(5 << 20) } else { Fault::None },
        );
    online.shell_behind(&once, "warpack compare ${WEB/$FOLDER/no-ranges/$FOLDER}/a.wpk").passes_silently();
}

#[test]
fn a_reply_without_a_length_that_ends_early_is_not_called_damage() {
    let Some(online) = Online::new(1 << 20) else { return };
    let script = "warpack verify ${WEB/$FOLDER/no-length/$FOLDER}/a.wpk";
    online.shell(&format!("warpack create web/a.wpk t; {script}")).passes_silently();
    let cutting = Proxy::start(online.servers.web_port, |_| Fault::CutAfter(500_000));
    online.shell_behind(&cutting, script).exits(3).says("states no length");
}

#[test]
fn retries_end_at_their_limit_with_status_3() {
    let Some(online) = Online::new(1 << 20) else { return };
    online.shell("warpack create web/a.wpk t").passes_silently();
    for (fault, message) in [
        (Fault::Status(503), "503"),
        (Fault::CutAfter(0), "connection closed"),
        (Fault::StallAfter(0), "nothing has moved for 0.2 s"),
    ] {
        let proxy = Proxy::start(online.servers.web_port, move |_| fault);
        let script = "WARPACK_RETRIES=2 WARPACK_TIMEOUT=0.2 warpack verify $WEB/a.wpk";
        online.shell_behind(&proxy, script).exits(3).says(message).says("tried 3 times");
        assert_eq!(proxy.take_requests().iter().filter(|request| request.range.starts_with('0')).count(), 3);
    }
}

#[test]
fn a_server_that_fails_from_any_request_on_is_never_taken_for_damage() {
    let Some(online) = Online::new(1 << 20) else { return };
    let script = format!(
        "cd web; warpack create plain.wpk -C .. t --parity 10 --block-size 256K; warpack create cut.wpk -C .. t --volume-size 600K
        cd ..; warpack create web/base.wpk t {SEAL}; warpack create web/later.wpk t --base web/base.wpk {OPEN}"
    );
    online.shell(&script).passes_silently();
    let limit = Arc::new(AtomicUsize::new(0));
    let own_limit = Arc::clone(&limit);
    let proxy = Proxy::start(online.servers.web_port, move |request| match request.number < own_limit.load(Relaxed) {
        true => Fault::None,
        false => Fault::Status(500),
    });
    for archive in ["plain.wpk", "cut.wpk", &format!("later.wpk {OPEN}")] {
        for command in ["verify $WEB/@", "cat $WEB/@ t/e-last", "repair $WEB/@ -"] {
            let script = format!("WARPACK_RETRIES=0 warpack {} >/dev/null", command.replace('@', archive));
            let needed = (0..60).find(|&count| {
                limit.store(count, Relaxed);
                proxy.take_requests();
                let run = online.shell_behind(&proxy, &script).exits_with_one_of(&[0, 3]);
                assert!(!run.stderr.contains("damage"), "{script} after {count}: {}", run.stderr);
                run.status == 0
            });
            assert!(needed.is_some_and(|count| count > 1), "{script}: {needed:?}");
        }
    }
}

/// Runs the shell script `act` just before the first request that `picks` passes on.
fn acting_before(online: &Online, server_port: u16, picks: fn(&Request) -> bool, act: &str) -> Proxy {
    online.shell(&format!("(declare -f; declare -px; echo 'S3='$S3; cat) >act.sh <<'END'\n{act}\nEND")).exits(0);
    let (directory, once) = (online.sandbox.path(""), std::sync::Once::new());
    Proxy::start(server_port, move |request| {
        if picks(request) {
            once.call_once(|| {
                assert!(Command::new("bash").arg("act.sh").current_dir(&directory).status().unwrap().success())
            });
        }
        Fault::None
    })
}

#[test]
fn an_object_that_is_replaced_while_it_is_read_is_an_error() {
    let Some(online) = Online::new(1 << 20) else { return };
    online.shell("warpack create first.wpk t; touch t/e-last; warpack create second.wpk t").passes_silently();
    let is_after_opening = |request: &Request| !["0-51", "-65536"].contains(&&*request.range);
    for (port, url, act) in [
        (online.servers.s3_port, "$S3", "s3 a.wpk -T second.wpk"),
        (online.servers.s3_port, "$S3", "s3 a.wpk -X DELETE"),
        (online.servers.web_port, "$WEB", "cp second.wpk web/a.wpk"),
        (online.servers.web_port, "$WEB", "echo >web/a.wpk"),
    ] {
        online.shell("s3 a.wpk -T first.wpk; cp first.wpk web/a.wpk; touch -d yesterday web/a.wpk").exits(0);
        let proxy = acting_before(&online, port, is_after_opening, act);
        online.shell_behind(&proxy, &format!("warpack verify {url}/a.wpk")).exits(3).says("replaced or removed");
    }
}

#[test]
fn a_failed_or_interrupted_upload_is_aborted_and_leaves_the_old_object() {
    let Some(online) = Online::new(18 << 20) else { return };
    online.shell("echo old >old; s3 a.wpk -T old").exits(0);
    let assert_untouched = || {
        assert_eq!(online.shell("s3 a.wpk").text(), "old\n");
        assert_eq!(online.open_uploads("a.wpk"), 0);
    };
    online.shell("warpack create $S3/a.wpk t").exits(3).says("already exists; use --overwrite");
    online.shell("warpack create $S3/a.wpk t gone --overwrite").exits(3).says("gone");
    assert_untouched();
    for picks in [|request: &Request| request.line.contains("partNumber=2"), Request::completes_upload] {
        let proxy = Proxy::start(
            online.servers.s3_port,
            move |request| if picks(request) { Fault::Status(500) } else { Fault::None },
        );
        online.shell_behind(&proxy, "WARPACK_RETRIES=1 warpack create $S3/a.wpk t --overwrite").exits(3).says("500");
        assert_untouched();
    }

    // The job is waiting for the server in the first case, and blocked on a named pipe in the second.
    let stalling = Proxy::start(online.servers.s3_port, |request| {
        if request.line.starts_with("PUT") { Fault::StallAfter(0) } else { Fault::None }
    });
    for job in ["create $S3/a.wpk t", "repair pipe $S3/a.wpk"] {
        let script = format!(
            "rm -f pipe; mkfifo pipe; \"$BINARY\" {job} --overwrite & until uploads a.wpk | grep -q '<UploadId>'; do sleep 0.02; done
            sleep 0.3; kill $!; wait $!"
        );
        online.shell_behind(&stalling, &script).exits(143).says("interrupted");
        assert_untouched();
    }
    let proxy = Proxy::start(online.servers.s3_port, |request| {
        if request.line.contains("003?partNumber") { Fault::Status(403) } else { Fault::None }
    });
    online.shell_behind(&proxy, "warpack create $S3/b.wpk t --volume-size 1M").exits(3).says("403");
    online.shell("warpack list $S3/b.wpk").exits(3).says("404");
    assert_eq!([1, 2, 3].map(|number| online.open_uploads(&format!("b.wpk.00{number}"))), [0; 3]);
}

#[test]
fn an_object_that_another_writes_meanwhile_is_kept() {
    let Some(online) = Online::new(1000) else { return };
    online.shell("echo rival >rival; warpack create $S3/edited.wpk t").exits(0);
    for (name, command, message) in
        [("new.wpk", "create", "already exists"), ("edited.wpk", "delete", "changed it meanwhile")]
    {
        let proxy = acting_before(
            &online,
            online.servers.s3_port,
            |request| request.line.starts_with("PUT"),
            &format!("s3 {name} -T rival"),
        );
        online.shell_behind(&proxy, &format!("warpack {command} $S3/{name} t/a")).exits(3).says(message);
        assert_eq!((online.shell(&format!("s3 {name}")).text(), online.open_uploads(name)), ("rival\n".into(), 0));
    }
}

#[test]
fn the_request_that_completes_an_upload_is_conditional_and_its_reply_may_be_lost() {
    let Some(online) = Online::new(1000) else { return };
    for (name, fault) in [("a", Fault::CutAfter(0)), ("b", Fault::Status(501)), ("c", Fault::Status(412))] {
        let count = AtomicUsize::new(0);
        let proxy = Proxy::start(online.servers.s3_port, move |request| {
            match request.completes_upload() && count.fetch_add(1, Relaxed) == 0 {
                true if request.is_conditional => fault,
                true => Fault::Status(400),
                false => Fault::None,
            }
        });
        let run = online.shell_behind(&proxy, &format!("warpack create $S3/{name} t; warpack compare $S3/{name}"));
        if name == "c" {
            run.exits(3).says("already exists")
        } else {
            run.passes_silently()
        };
    }
}

#[test]
fn damage_in_an_object_is_still_damage_and_parity_still_mends_it() {
    let Some(online) = Online::new(2 << 20) else { return };
    online.shell("warpack create web/a.wpk t; warpack create web/b.wpk t --parity 5").passes_silently();
    ["web/a.wpk", "web/b.wpk"].iter().for_each(|name| online.sandbox.change(name, |bytes| bytes[1 << 20] ^= 1));
    online.shell("warpack verify $WEB/a.wpk").exits(4).says("t/b-large");
    online.shell("warpack join all.wpk $WEB/a.wpk").exits(4).says("t/b-large");
    online.shell("warpack extract $WEB/b.wpk -C out").exits(1).says("repair");
    online.sandbox.assert_same("t", "out/t");
}
