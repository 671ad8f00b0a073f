//! Replaying, comparing and verifying runs, those of strangers included.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;

use harness::data::event::Action;
use harness::data::hash::Sha;
use harness::store::trace::{self, Trace};
use serde_json::{Value, json};

use crate::support::model::{CAPABLE, CHEAP, Ollama, Scripted, findings};
use crate::support::repo::{BUG, CODE, Repo, TEST};
use crate::support::{Bench, IMAGE, Run, containers, contents, copy_run, sample, text};

/// The cheap model cites the wrong line, and the capable one the right line.
fn escalating() -> Scripted {
    Scripted::reviewing(|chat| {
        let line = if chat.model() == CHEAP { 24 } else { 25 };
        let quote = "return max(percent_of(total_cents,";
        findings(&[
            json!({"file": "billing/terms.py", "line": line, "quote": quote, "severity": "high", "problem": "The cap is a floor.", "example": "", "test": ""}),
        ])
    })
}

fn small_run(bench: &Bench) -> Run {
    bench.run(Repo::new(&[CODE, TEST], &[BUG]).path(), &[])
}

/// Rewrites a run as a stranger could, with every hash made to fit.
fn forge(dir: &Path, plan: impl Fn(&mut Value), action: impl Fn(&mut Action)) {
    let mut slices: Value = serde_json::from_slice(&fs::read(dir.join("slices.json")).unwrap()).unwrap();
    plan(&mut slices);
    fs::write(dir.join("slices.json"), slices.to_string()).unwrap();
    let path = dir.join(trace::FILE);
    let events = trace::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    let mut forged = Trace::create(&path).unwrap();
    for mut event in events {
        if let Action::RunStarted(setup) = &mut event.action {
            setup.plan = Sha::of(slices.to_string());
        }
        action(&mut event.action);
        forged.append(event.role, event.origin, event.action).unwrap();
    }
}

#[test]
fn a_run_replays_elsewhere_without_its_input_or_a_model() {
    let server = escalating();
    let original = server.bench().run(&sample("pr-repo"), &[]);
    let (elsewhere, asked) = (server.bench(), server.chats().len());
    copy_run(&original.dir, &elsewhere);

    let whole = elsewhere.report(&["replay", original.id(), "--recorded"]);
    assert_eq!(
        (whole.exit, whole.id(), &whole.report["findings"]),
        (0, &*format!("{}-replay", original.id()), &original.report["findings"])
    );
    assert!(whole.stderr.contains("The replay matches the record."), "{}", whole.stderr);
    assert!(
        whole.trace.iter().all(|event| event["replay"] == true)
            && whole.events("tool_call").len() == original.events("tool_call").len()
    );

    let one = elsewhere.report(&["replay", original.id(), "--recorded", "--slice", "review-1"]);
    assert_eq!((one.exit, one.findings()), (0, vec!["judged suspected-bug billing/terms.py:25".into()]));
    assert_eq!(
        (one.id(), one.report["slices"].as_array().unwrap().len()),
        (&*format!("{}-replay-2", original.id()), 1)
    );

    // A replay stands alone too.
    let third = Bench::new();
    copy_run(&one.dir, &third);
    assert_eq!(third.report(&["replay", one.id(), "--recorded"]).findings(), one.findings());
    assert_eq!(server.chats().len(), asked, "a live model was asked");
}

#[test]
fn a_live_replay_tries_another_model_and_shows_what_changed() {
    let server = Scripted::reviewing(|chat| {
        if chat.model() == CHEAP {
            findings(&[])
        } else {
            findings(&[
                json!({"file": "src/throttle/bucket.py", "line": 14, "quote": "def _refill(self):", "severity": "low", "problem": "Odd refill.", "example": "", "test": ""}),
            ])
        }
    });
    let bench = server.bench();
    let original = bench.run(&sample("pr-clean"), &[]);
    let shown = bench.succeed(&["replay", "latest", "--model", CAPABLE]);
    for words in [
        "The worker model changed from qwen2.5:3b (digest-of-qw) to qwen2.5:7b",
        "+ src/throttle/bucket.py:14  low, judged  Odd refill.",
        "TOKENS",
    ] {
        assert!(shown.contains(words), "{words} is not in {shown}");
    }
    assert!(!shown.contains("Reused"));
    let differences: Value =
        serde_json::from_str(&bench.succeed(&["diff", "latest", original.id(), "--json"])).unwrap();
    assert_eq!(differences["differences"][0]["slices"][4]["findings_gone"][0]["title"], "Odd refill.");
    assert_eq!(differences["differences"][0]["slices"][4]["sides"][1]["verdicts"], json!(["accept"]));
    assert!(bench.call(&["replay", original.id(), "--failed"]).stderr.starts_with(b"Every slice"));
    assert!(bench.refuse(&["replay", original.id(), "--slice", "nope"]).contains("tests-base, tests-head"));
}

#[test]
fn what_the_real_model_could_not_answer_is_replayed_live_and_then_from_the_record() {
    let broken = Scripted::reviewing(|_| wiremock::ResponseTemplate::new(400));
    let original = broken.bench().run(Repo::new(&[CODE, TEST], &[BUG]).path(), &[]);
    let ollama = Ollama::start();
    let bench = ollama.bench();
    copy_run(&original.dir, &bench);
    assert_eq!(bench.report(&["replay", original.id(), "--recorded"]).exit, 0);
    let live = bench.report(&["replay", original.id(), "--failed", "--model", "smollm2:135m-q8"]);
    assert_eq!(
        (live.report["slices"].as_array().unwrap().len(), &live.calls()[0]["model"]),
        (1, &json!("smollm2:135m-q8"))
    );
    live.says("/models_used", "smollm2");
    drop(ollama);
    assert_eq!(bench.report(&["replay", live.id(), "--recorded"]).exit, 0);
    assert_eq!(bench.call(&["replay", live.id()]).status.code(), Some(3));
}

#[test]
fn only_results_can_diverge() {
    let fleeting = "import tempfile, time\nfrom calc import double\ndef test_double():\n    \
                    assert double(4) == 8, f'{object()} in {tempfile.mkdtemp()} after {time.perf_counter():.6f}s'\n";
    let server = Scripted::reviewing(|_| findings(&[]));
    let bench = server.bench();
    let run = bench.run(Repo::new(&[CODE, (TEST.0, fleeting)], &[BUG]).path(), &[]);
    forge(
        &run.dir,
        |_| {},
        |action| {
            if let Action::ModelCall(call) = action {
                call.prompt.system.push_str("In other words.");
            }
        },
    );
    let reworded = bench.report(&["replay", run.id(), "--recorded"]);
    assert!(
        reworded.exit == 0 && reworded.stderr.contains("The wording of 1 prompt has changed"),
        "{}",
        reworded.stderr
    );

    forge(
        &run.dir,
        |_| {},
        |action| {
            if let Action::Merged { findings, .. } = action {
                findings.clear();
            }
        },
    );
    assert!(bench.report(&["replay", run.id(), "--recorded"]).stderr.contains("diverged in the merge"));

    forge(
        &run.dir,
        |_| {},
        |action| match action {
            Action::ToolCall(call) if call.arguments["tree"] == "head" => call.result["skipped"] = 7.into(),
            _ => {}
        },
    );
    let diverged = bench.report(&["replay", run.id(), "--recorded"]);
    assert!(
        diverged.exit == 1
            && diverged.stderr.contains("in slice tests-head, at tool_call/result/skipped:\n  recorded (event "),
        "{}",
        diverged.stderr
    );
}

#[test]
fn verify_names_each_damage_and_replay_refuses_it() {
    let original = small_run(&Bench::new());
    let blob = format!("snapshot/{}", Sha::of(BUG.1));
    let worker_file = original.events("worker_ended")[0]["file"].as_str().unwrap();
    let lines = |dir: &Path, change: &dyn Fn(&mut Vec<String>)| {
        let mut lines: Vec<_> =
            fs::read_to_string(dir.join("trace.jsonl")).unwrap().split_inclusive('\n').map(String::from).collect();
        change(&mut lines);
        fs::write(dir.join("trace.jsonl"), lines.concat()).unwrap();
    };
    type Harm<'a> = &'a dyn Fn(&Path);
    let harms: [(Harm, &str); 8] = [
        (&|dir| fs::write(dir.join(&blob), "x = 1\n").unwrap(), "(calc.py in head) was altered"),
        (&|dir| fs::remove_file(dir.join(&blob)).unwrap(), "(calc.py in head) is missing"),
        (&|dir| fs::write(dir.join("slices.json"), "{}").unwrap(), "slices.json was altered"),
        (&|dir| fs::remove_file(dir.join(worker_file)).unwrap(), "json is missing"),
        (&|dir| lines(dir, &|lines| drop(lines.remove(2))), "event 3 is missing"),
        (
            &|dir| lines(dir, &|lines| lines[1] = lines[1].replace("Run the", "Ran the")),
            "line 2 of trace.jsonl was altered",
        ),
        (&|dir| lines(dir, &|lines| drop(lines.pop())), "the end of trace.jsonl is missing"),
        (&|dir| std::os::unix::fs::symlink("..", dir.join("workers/out")).unwrap(), "workers/out is a link"),
    ];
    for (harm, words) in harms {
        let bench = Bench::new();
        harm(&copy_run(&original.dir, &bench));
        let verified = bench.call(&["verify", original.id()]);
        assert!(
            verified.status.code() == Some(1) && text(&verified.stdout).contains(words),
            "{words}: {}",
            text(&verified.stdout)
        );
        for command in ["replay", "resume"] {
            assert!(bench.refuse(&[command, original.id()]).contains(words));
        }
        assert_eq!(bench.run_dirs().len(), 1);
    }
    let bench = Bench::new();
    fs::write(copy_run(&original.dir, &bench).join("report.md"), "All is well.").unwrap();
    assert!(text(&bench.call(&["verify", original.id()]).stdout).contains("report.md was altered"));
}

#[test]
fn a_strangers_run_gets_nothing_from_this_machine() {
    let original = small_run(&Bench::new());
    let received = |plan: &dyn Fn(&mut Value), action: &dyn Fn(&mut Action)| {
        let bench = Bench::new();
        forge(&copy_run(&original.dir, &bench), plan, action);
        bench
    };
    let asking = |recipe: Value| {
        received(&|_| {}, &|action| {
            if let Action::RunStarted(setup) = action {
                setup.recipe = serde_json::from_value(recipe.clone()).unwrap();
            }
        })
    };
    let installs = asking(json!({"base": null, "packages": [], "requirements": ["their-package"], "constraints": []}));
    assert!(installs.refuse(&["replay", original.id()]).contains("needs their-package"));
    assert_eq!(installs.report(&["replay", original.id(), "--recorded", "--image", &IMAGE]).exit, 0);
    let borrows = asking(json!({"base": *IMAGE, "packages": [], "requirements": [], "constraints": []}));
    assert!(borrows.refuse(&["replay", original.id(), "--shell", "--slice", "compare"]).contains("--install"));
    assert_eq!(borrows.report(&["replay", original.id(), "--recorded", "--install", "--slice", "tests-base"]).exit, 0);

    let loosens = received(
        &|plan| {
            plan["slices"][0]["limits"] =
                json!({"memory": 0, "scratch": 1u64 << 50, "processes": 0, "output": 0, "time": "1year"})
        },
        &|_| {},
    );
    let replay = loosens.report(&["replay", original.id(), "--slice", "tests-base"]);
    let limits = |run: &Run| {
        serde_json::from_slice::<Value>(&fs::read(run.dir.join("slices.json")).unwrap()).unwrap()["slices"][0]["limits"]
            .clone()
    };
    assert_eq!(limits(&replay), limits(&original));

    let writes = received(&|plan| plan["slices"][0]["id"] = "../../out".into(), &|_| {});
    assert!(writes.refuse(&["replay", original.id()]).contains("not a valid name"));
    let reads = received(&|_| {}, &|action| {
        if let Action::WorkerEnded { file, .. } = action {
            *file = "../../state/harness/secret".into();
        }
    });
    assert!(reads.refuse(&["replay", original.id()]).contains("outside the run"));
}

#[test]
fn a_shell_has_the_slices_mounts() {
    let bench = Bench::new();
    let run = small_run(&bench);
    let before = contents(&run.dir);
    let mut shell =
        bench.command(&["replay", "latest", "--slice", "tests-head", "--shell"]).stdin(Stdio::piped()).spawn().unwrap();
    let script = "cat head/calc.py; ls earlier; touch /input/head/x; cat >/dev/null; exit 7";
    shell.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    let output = shell.wait_with_output().unwrap();
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(7), format!("{}tests-base\n", BUG.1)));
    assert!(text(&output.stderr).contains("Read-only file system"));
    assert!(containers(&run.dir).is_empty() && contents(&run.dir) == before && bench.run_dirs().len() == 1);
}

#[test]
fn a_stored_run_of_each_format_opens_and_replays() {
    LazyLock::force(&IMAGE);
    for format in 1..=harness::data::setup::FORMAT {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/{format}"));
        if !folder.exists() && std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
            let run = escalating().bench().run(&sample("pr-repo"), &[]);
            fs::create_dir_all(&folder).unwrap();
            assert!(std::process::Command::new("cp").arg("-r").args([&run.dir, &folder]).status().unwrap().success());
        }
        let (bench, stored) = (Bench::new(), fs::read_dir(folder).unwrap().next().unwrap().unwrap().path());
        let report: Value = serde_json::from_slice(&fs::read(stored.join("report.json")).unwrap()).unwrap();
        let run = copy_run(&stored, &bench);
        let run = run.to_str().unwrap();
        assert!(bench.succeed(&["verify", run]).contains("is intact:"));
        let shown: Value = serde_json::from_str(&bench.succeed(&["show", run, "--json"])).unwrap();
        assert!(report.as_object().unwrap().iter().all(|(key, value)| shown[key] == *value), "{shown:#}");
        let replay = bench.report(&["replay", run, "--recorded"]);
        // A later harness may take other steps, which it reports, but it must find the same.
        assert!(
            replay.exit <= 1 && replay.findings().len() == 3 && replay.stderr.contains("The findings are the same."),
            "{}",
            replay.stderr
        );
    }
}

#[test]
fn a_later_format_is_named_as_the_cause() {
    let bench = Bench::new();
    crate::support::repo::write(bench.path(), &[("runs/new/trace.jsonl", "{\"format\": 999}\n")]);
    assert!(bench.refuse(&["show", "new"]).contains("format 999"));
}
