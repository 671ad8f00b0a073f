//! How many slices a second, and how many open workers, one lead sustains. The sandbox is a stand-in that speaks the
//! protocol at once; the plan, the streamed files, the validator, the cache and the trace are the real ones.
//!
//! `cargo run --release --example lead_speed`

#![allow(clippy::print_stdout)]

use std::cell::Cell as Counter;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use harness::data::containment::Proof;
use harness::data::event::{Action, Origin, Role};
use harness::data::finding::{Claim, Place, Severity, Status};
use harness::data::name::Name;
use harness::data::plan::{Plan, Slice};
use harness::data::protocol::{Evidence, FromWorker, ToWorker, ToolCall};
use harness::data::settings::LimitSettings;
use harness::data::setup::{Image, Input, Recipe, Setup};
use harness::data::tree::{Kind, Tree};
use harness::data::{history, injection};
use harness::lead::Lead;
use harness::lead::journal::Journal;
use harness::lead::referee::Referees;
use harness::sandbox::{Capacity, Cell, Output, PackageAccess, Sandbox, Session};
use harness::store::cache::Cache;
use harness::store::identity::Identity;
use harness::store::runs::{Runs, fresh_ids};
use harness::store::trace::Trace;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio_util::io::ReaderStream;

struct StandIn {
    /// How long each worker takes.
    work: Duration,
    open: Counter<usize>,
    most_open: Counter<usize>,
}

async fn worker(line: DuplexStream, work: Duration) -> Result<()> {
    let (input, mut output) = tokio::io::split(line);
    let mut input = BufReader::new(input);
    let mut say = async |message: FromWorker| {
        anyhow::Ok(output.write_all((serde_json::to_string(&message)? + "\n").as_bytes()).await?)
    };
    loop {
        let mut line = String::new();
        input.read_line(&mut line).await?;
        match serde_json::from_str(&line)? {
            ToWorker::Start(assignment) => say(FromWorker::Missing(assignment.mounts.into_keys().collect())).await?,
            ToWorker::File { size, .. } => drop(input.read_exact(&mut vec![0; size as usize]).await?),
            ToWorker::Sent => break,
            _ => {}
        }
    }
    say(FromWorker::Ready(Proof { walls: None, streamed: vec![Name::new("head")] })).await?;
    tokio::time::sleep(work).await;
    say(FromWorker::Tool(ToolCall { tool: Name::new("run_tests"), arguments: "all".into(), result: "passed".into() }))
        .await?;
    let claim = Claim::new(injection::RULE, Place::new("head", "work.py", 1, 1), Severity::Low, "A finding to check");
    say(FromWorker::Evidence(Evidence { claims: vec![claim], output: "done".into(), trouble: None })).await?;
    say(FromWorker::Done { claims: Vec::new(), timed_out: false }).await
}

#[async_trait(?Send)]
impl Sandbox for StandIn {
    fn name(&self) -> &'static str {
        "stand-in"
    }

    fn describe(&self) -> String {
        self.name().into()
    }

    fn capacity(&self) -> Capacity {
        Capacity { cpus: 1, memory: u64::MAX }
    }

    fn queues(&self) -> bool {
        true
    }

    async fn prepare(&self, _: &Recipe, _: &PackageAccess, _: &dyn Fn(&str)) -> Result<Image> {
        Ok(Image { name: self.name().into(), digest: String::new() })
    }

    async fn has(&self, _: &Recipe) -> Result<bool> {
        Ok(true)
    }

    async fn ping(&self) -> Result<()> {
        Ok(())
    }

    async fn open(&self, _: &Cell<'_>) -> Result<Session<'_>> {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        tokio::spawn(worker(theirs, self.work));
        self.open.update(|open| open + 1);
        self.most_open.set(self.most_open.get().max(self.open.get()));
        let (output, input) = tokio::io::split(ours);
        let output = ReaderStream::new(output).map(|chunk| Ok(Output::Messages(chunk?))).boxed_local();
        let close = async {
            self.open.update(|open| open - 1);
            Ok(())
        };
        Ok(Session { input: Box::pin(input), output, close: close.boxed_local() })
    }
}

async fn measure(slices: usize, jobs: usize, work: Duration) -> Result<()> {
    let (dir, sandbox) = (tempfile::tempdir()?, StandIn { work, open: 0.into(), most_open: 0.into() });
    let (runs, identity) = (Runs::at(dir.path())?, Identity::load(None)?);
    let (draft, mut plan) = (runs.draft()?, Plan::default());
    for number in 0..slices {
        let file = draft.run.snapshot.put_entry(format!("x = {number}\n").repeat(200).as_bytes(), Kind::File)?;
        let mounts =
            [(Name::new("head"), draft.run.snapshot.put_json(&Tree::from([("work.py".into(), file)]))?)].into();
        let limits = LimitSettings::default().with_room_for(0);
        plan.slices.push(Slice {
            mounts,
            ..Slice::new(Name::new(format!("s{number}")), String::new(), limits, Default::default())
        });
    }
    let setup = Setup {
        image: Some(sandbox.prepare(&Recipe::default(), &PackageAccess::default(), &|_| {}).await?),
        ..Setup::new(Name::new("pr"), Input { name: String::new(), description: String::new(), text_bytes: None })
    };
    let (run, mut trace) = runs.publish(draft, fresh_ids(), |_, path| Trace::create(path))?;
    trace.append(Role::Lead, Origin::default(), Action::RunStarted(Box::new(setup.clone())))?;
    let (journal, cache) = (Journal::new(trace, &|_| {}), Cache::open(&runs, &identity));
    let lead = Lead {
        run: &run,
        setup: &setup,
        plan: &plan,
        domain: harness::domain::named("pr")?,
        sandbox: &sandbox,
        relay: None,
        journal: &journal,
        cache: cache.as_ref(),
        jobs,
        stop: Default::default(),
        referees: Referees::new(jobs),
    };
    let started = Instant::now();
    lead.work().await?;
    let (seconds, events) = (started.elapsed().as_secs_f64(), journal.events());
    assert_eq!(
        history::results(&events).values().filter(|it| it.status == Status::Accepted && it.findings.len() == 1).count(),
        slices
    );
    println!(
        "{slices} slices of {work:?}, --jobs {jobs}: {:.0} a second, {} open at once",
        slices as f64 / seconds,
        sandbox.most_open.get()
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    for (slices, jobs, milliseconds) in [(10_000, 16, 0), (10_000, 1000, 0), (10_000, 1000, 1000)] {
        measure(slices, jobs, Duration::from_millis(milliseconds)).await?;
    }
    Ok(())
}
