//! Logs as people have them.

use std::io::Write;
use std::process::Stdio;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{FULL, bench, folder, log, places, triage, with_a_cause, with_effects};
use crate::support::{contents, text};

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn every_form_of_a_log_gives_the_same_line_and_time() {
    let clean = with_a_cause();
    let each = |form: fn(&str, &str, &str) -> String| {
        let line = |line: &str| {
            let [time, level, message] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { unreachable!() };
            form(time, level, message) + "\n"
        };
        clean.lines().map(line).collect::<String>().into_bytes()
    };
    let forms = [
        ("crlf", clean.replace('\n', "\r\n").into()),
        ("unended", clean.trim_end().into()),
        ("marked", format!("\u{feff}{clean}").into()),
        ("holed", format!("{}{clean}", "\0".repeat(20_000)).into()),
        ("invalid", clean.bytes().map(|byte| if byte == b'g' { 0xff } else { byte }).collect()),
        ("utf16", format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("gzip", [gzip(&clean[..999]), gzip(&clean[999..])].concat()),
        ("zstd", zstd::encode_all(clean.as_bytes(), 1).unwrap()),
        (
            "coloured",
            each(|time, level, message| format!("10%\r\x1b[K\x1b[2m{time}\x1b[0m \x1b[31m{level}\x1b[0m {message}")),
        ),
        ("json", each(|time, level, message| json!({"level": level, "msg": message, "time": time}).to_string())),
        ("logfmt", each(|time, level, message| format!("ts={time} level={level} msg=\"{message}\""))),
        (
            "docker",
            each(|time, level, message| json!({"log": format!("{level} {message}\n"), "time": time}).to_string()),
        ),
        ("kubernetes", each(|time, level, message| format!("{time} stdout F {level} {message}"))),
        ("compose", each(|time, level, message| format!("db-1  | {time} [{level}] {message}"))),
    ];
    let run = triage(&forms.each_ref().map(|(name, bytes)| (*name, bytes)), &[]);
    let findings = run.report["findings"].as_array().unwrap();
    assert_eq!(findings.len(), forms.len(), "{:?}", places(&run));
    for finding in findings {
        assert_eq!((&finding["line"], &finding["title"]), (&json!(600), &json!(FULL[6..])), "{finding}");
        assert!(finding["detail"].as_str().unwrap().contains("once, at 11:39:50 UTC"), "{finding}");
    }
}

#[test]
fn a_huge_file_gets_several_slices_and_a_huge_line_hides_nothing() {
    let blob = "0123456789abcde ".repeat(600_000);
    let (first, second) = (format!("panic: the first thing\n{blob}"), format!("INFO {blob} out of memory {blob}"));
    let huge = log(|line| {
        [(100, &*first), (600, &*second), (650, FULL)].into_iter().find(|(at, _)| *at == line).map(|(_, text)| text)
    });
    let run = triage(&[("a.log", huge)], &[]);
    let mut found = places(&run);
    found.sort();
    assert_eq!(found, ["a.log:100-101", "a.log:601", "a.log:651"]);
    assert!(run.report["slices"].as_array().unwrap().len() > 1);
    run.says("/timeline/entries/1/title", "out of memory");
}

#[test]
fn what_cannot_be_read_is_named_and_costs_nothing_else() {
    let bench = bench();
    let noise: Vec<u8> = (0..9000u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let cut = gzip(&with_effects());
    let dir = folder(
        &bench,
        &[
            ("a.log", with_a_cause().as_bytes()),
            ("core", &noise),
            ("empty.log", b""),
            ("list.json", b"[\n  {}]"),
            ("cut.gz", &cut[..cut.len() - 200]),
        ],
    );
    std::os::unix::fs::symlink(folder(&bench, &[("key", FULL)]).join("key"), dir.join("link.log")).unwrap();
    let run = bench.run(&dir, &[]);
    assert_eq!(places(&run), ["a.log:600", "cut.gz:601"]);
    let skipped = run.report["skipped"].as_array().unwrap().iter();
    let reasons: Vec<_> =
        skipped.map(|it| format!("{} {:.6}", it["path"].as_str().unwrap(), it["reason"].as_str().unwrap())).collect();
    assert_eq!(reasons, ["link.log a link", "core binary", "empty.log empty", "list.json one JS"]);
    run.says("/notes", "the rest cannot be read (damaged or cut short)");
    run.says("/headline", "4 files were not read in full");
    assert!(
        bench.refuse(&["run", dir.join("core").to_str().unwrap()]).contains("there is no log to read. core: binary")
    );
}

#[test]
fn a_pipe_and_files_make_one_run_and_runs_are_no_input() {
    let bench = bench();
    std::fs::write(bench.path().join("api.log"), with_effects()).unwrap();
    let mut child =
        bench.command(&["run", "-", "api.log", "--no-model", "--json"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&gzip(&with_a_cause())).unwrap();
    let report: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!([&report["findings"][0]["file"], &report["findings"][1]["file"]], ["stdin", "api.log"]);
    let again = bench.report(&["run", ".", "--no-model"]).report["timeline"]["tracks"].to_string();
    assert!(again.contains("api.log") && !again.contains("runs/"), "{again}");
}

#[test]
fn logs_give_way_to_other_kinds_of_input() {
    let bench = bench();
    let assignment = folder(&bench, &[("rubric.md", "- Clear (1 point)\n"), ("ann.md", "Yes."), ("build.log", FULL)]);
    assert_eq!(bench.run(&assignment, &[]).report["domain"], "grade");
    assert!(bench.refuse(&["run", assignment.to_str().unwrap(), "--since", "1h"]).contains("are for logs"));
    let code = folder(&bench, &[("main.py", "print('error')\n")]);
    assert!(bench.refuse(&["run", code.to_str().unwrap()]).contains("logs are files, or a folder with"));
}

#[test]
fn a_logs_text_stays_text_and_its_credentials_stay_out() {
    let line = "ERROR \u{9b}2J\u{202e} <img src=x> [a](b) cannot reach postgres://app:hunter22@db";
    let bench = bench();
    let run = bench.run(&folder(&bench, &[("a\u{1b}[2J.log", log(|number| (number > 700).then_some(line)))]), &[]);
    let (terminal, markdown) = (bench.succeed(&["show", "--all"]), bench.succeed(&["export"]));
    assert!(!(terminal + &markdown).contains(['\u{1b}', '\u{9b}', '\u{202e}']) && markdown.contains("\\<img src=x\\>"));
    let outside_the_copy =
        contents(&run.dir).into_iter().filter(|(path, _)| !path.parent().unwrap().ends_with("snapshot"));
    assert!(outside_the_copy.map(|(_, bytes)| text(&bytes)).all(|text| !text.contains("hunter22")));
}

/// In a mount namespace, where the folder is read-only even for root and the disk is as small as we like.
#[test]
#[cfg(target_os = "linux")]
fn a_read_only_folder_serves_and_a_full_disk_is_refused() {
    let bench = bench();
    let dir = folder(&bench, &[("a.log", with_a_cause())]);
    let within = |mounts: &[&str], flags: &[&str]| {
        let mut command = bench.tool("bwrap");
        command.args(["--dev-bind", "/", "/"]).args(mounts).arg("--chdir").arg(&dir).arg(&bench.program);
        command.args(flags).output().unwrap()
    };
    let (path, run) = (dir.to_str().unwrap(), ["run", ".", "--no-model"]);
    let done = within(&["--ro-bind", path, path], &run);
    assert!(done.status.success() && text(&done.stderr).contains("This folder is read-only"), "{done:?}");
    assert!(text(&within(&["--ro-bind", path, path], &["show"]).stdout).contains("a.log:600"));
    let refused = within(&["--size", "1000000", "--tmpfs", &format!("{path}/runs")], &run);
    assert!(refused.status.code() == Some(2) && text(&refused.stderr).contains("choose another disk"), "{refused:?}");
}

#[test]
fn ctrl_c_ends_the_wait_for_a_pipe() {
    let bench = bench();
    let mut child = bench.command(&["run", "-", "--no-model"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    // More than a pipe holds, so this returns once harness is reading.
    pipe.write_all(with_a_cause().repeat(4).as_bytes()).unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    assert_eq!((child.wait().unwrap().code(), bench.run_dirs().len()), (Some(130), 0));
}
