//! What is found in the logs of services, and in which order.

use super::{FULL, TIMEOUT, bench, folder, log, places, triage, with_a_cause, with_effects};
use crate::support::{Bench, copy_run, sample};

#[test]
fn one_line_outranks_the_flood_that_it_causes_and_the_run_replays() {
    let bench = Bench::new();
    let run = bench.run(&sample("incident-disk-full"), &[]);
    assert_eq!(places(&run), ["worker.log:300-306", "api.log:287", "access.log:374"]);
    insta::assert_snapshot!("terminal", crate::commands::steady(&bench.succeed(&["show"])));
    insta::assert_snapshot!("markdown", crate::commands::steady(&bench.succeed(&["export"])));
    let listed = run.report["skipped"].as_array().unwrap().iter().map(|skipped| skipped["path"].as_str().unwrap());
    assert!(listed.eq(["api.log.1.gz", "postgresql.log", "syslog"]));

    let elsewhere = Bench::new();
    copy_run(&run.dir, &elsewhere);
    let replay = elsewhere.report(&["replay", run.id(), "--recorded"]);
    assert_eq!((replay.exit, &replay.report["timeline"]), (0, &run.report["timeline"]));
    assert_eq!(places(&elsewhere.report(&["replay", run.id(), "--slice", "api.log"])), ["api.log:287"]);
}

#[test]
fn a_deploy_and_a_silence_are_found() {
    let bench = bench();
    let deploy = bench.run(&sample("incident-bad-deploy"), &[]);
    assert_eq!(
        deploy.findings()[..2],
        ["observed log-fault pods/checkout.log:452-458", "observed log-change deployer.log:52"]
    );
    assert!(!places(&deploy).iter().any(|place| place.contains("search")));
    let silence = bench.run(&sample("incident-silent-cache"), &[]);
    assert_eq!(silence.findings()[..2], ["observed log-silence cache.log:527", "observed log-fault web-1.log:397"]);
}

#[test]
fn healthy_logs_get_nothing_found_with_their_span() {
    let noisy = log(|line| match line {
        _ if line % 7 == 0 => Some("ERROR no avatar for this user"),
        300 => Some("WARN slow query"),
        400 => Some("INFO deploying shop 1.2.3"),
        _ => None,
    });
    let ends_early: String = log(|_| None).split_inclusive('\n').take(500).collect();
    let bench = bench();
    let run = bench.run(&folder(&bench, &[("a.log", noisy), ("b.log", ends_early)]), &["--fail-on", "low"]);
    assert_eq!((run.exit, run.headline()), (0, "Nothing found in 2 logs from 2026-11-17 10:00:00 to 11:59:50 UTC."));
    run.says("/summary", "count as background");
    assert_eq!(bench.report(&["replay", run.id(), "--recorded"]).headline(), run.headline());
}

#[test]
fn a_usual_error_is_cited_where_it_surges_and_an_old_one_is_no_cause() {
    let api = log(|line| (line % 40 == 20 || line > 603).then_some(TIMEOUT));
    let db = log(|line| match line {
        100 => Some("ERROR a report could not be sent"),
        602 => Some("ERROR the index is locked"),
        _ => None,
    });
    assert_eq!(places(&triage(&[("api.log", api), ("db.log", db)], &[])), ["db.log:602", "api.log:604"]);
}

#[test]
fn a_window_narrows_and_a_baseline_discounts() {
    let files = [(
        "a.log",
        log(|line| {
            [(200, "panic: the first thing"), (600, FULL)].into_iter().find(|(at, _)| *at == line).map(|(_, text)| text)
        }),
    )];
    assert_eq!(places(&triage(&files, &[])), ["a.log:600", "a.log:200"]);
    assert_eq!(places(&triage(&files, &["--until", "11:00"])), ["a.log:200"]);
    assert_eq!(places(&triage(&files, &["--since", "30m"])), ["a.log:600"]);
    assert_eq!(
        places(&triage(&files, &["--since", "2026-11-17 12:30", "--until", "12:45", "--zone", "Europe/Berlin"])),
        ["a.log:600"]
    );

    let bench = bench();
    let healthy = folder(&bench, &[("old.log", with_a_cause())]);
    assert_eq!(places(&triage(&files, &["--baseline", healthy.to_str().unwrap()])), ["a.log:200"]);
    let refusal = |flags: &[&str]| bench.refuse(&[&["run", "--no-model", healthy.to_str().unwrap()], flags].concat());
    assert!(refusal(&["--since", "2026-12-01"]).contains("the logs run from 2026-11-17T10:00:00Z"));
    assert!(refusal(&["--since", "soon"]).contains("`soon` is none"));
    assert!(refusal(&["--zone", "Mars"]).contains("not a time zone"));
    assert!(bench.run_dirs().is_empty());
}

#[test]
fn files_in_other_zones_share_one_timeline() {
    let in_syslog = |line: &str| {
        format!("Nov 17 {}{} db1 store[7]: {}\n", line[11..13].parse::<u32>().unwrap() - 5, &line[13..19], &line[21..])
    };
    let files = [("api.log", with_effects()), ("syslog", with_a_cause().lines().map(in_syslog).collect())];
    let run = triage(&files, &[]);
    assert_eq!(run.report["timeline"]["entries"][0]["time"], "2026-11-17T11:39:50Z");
    run.says("/notes", "syslog has no time zone: UTC-05 was assumed");
    run.says("/notes", "syslog has no year: 2026 was assumed");
    assert_eq!(triage(&files, &["--zone", "-03:00"]).report["timeline"]["entries"][0]["time"], "2026-11-17T09:39:50Z");
}

#[test]
fn an_isolated_error_is_named_but_is_no_incident() {
    let run = triage(&[("a.log", log(|line| (line == 100).then_some("ERROR a report could not be sent")))], &[]);
    assert!(run.headline().starts_with("Nothing found"));
    run.says("/summary", "“a report could not be sent” in a.log:100");
}

#[test]
fn nothing_around_a_cause_hides_it() {
    let changes: Vec<_> = (0..300u32)
        .map(|n| {
            format!(
                "INFO migrating {0} {0}",
                [n % 20, n / 20].map(|n| char::from(b'g' + n as u8)).iter().collect::<String>()
            )
        })
        .collect();
    let cause = |line| (line == 600).then_some(FULL);
    for (text, place) in [
        (log(|line| cause(line).or(changes.get(line as usize).map(|change| &**change))), "a.log:600"),
        (log(|line| cause(line).or(Some("Job succeeded: cleanup"))), "a.log:600"),
        (with_a_cause() + "valid until 2035-01-01 00:00:00\n2099-01-01T00:00:00Z INFO x\n", "a.log:600"),
        (format!("{FULL}\n{}{}", "starting\n".repeat(2500), log(|_| None).repeat(4)), "a.log:1"),
        (log(|_| Some(FULL)), "a.log:1"),
        (
            log(|line| Some(if line < 600 { r#"{"msg":"done","code":200}"# } else { r#"{"msg":"done","code":503}"# })),
            "a.log:600",
        ),
    ] {
        let run = triage(&[("a.log", &text)], &[]);
        assert_eq!(places(&run), [place], "{}", &text[text.len() - 200..]);
        run.says("/timeline/end", "2026-11-17T11:59:50Z");
    }
    triage(&[("a.log", with_effects())], &["--since", "11:50"])
        .says("/findings/0/detail", "It began before --since, at 11:40:00");
}

#[test]
fn auto_builds_no_image_for_logs() {
    std::sync::LazyLock::force(&crate::support::IMAGE);
    let sandbox = |bench: Bench| bench.run(&sample("incident-silent-cache"), &[]).trace[0]["sandbox"].clone();
    let auto = || Bench::new().env("HARNESS_SANDBOX", "auto");
    // No test compiles a worker for Podman.
    assert_eq!([sandbox(auto()), sandbox(auto().env("HARNESS_COMPILE_WORKER", "1"))], ["podman", "local"]);
}
