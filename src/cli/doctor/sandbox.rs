//! The engine, the image, and a worker that really goes past each limit.

use anyhow::{Result, bail};
use bytesize::ByteSize;
use tokio_util::sync::CancellationToken;

use super::{Checks, State};
use crate::cli::environment::Environment;
use crate::cli::progress::Progress;
use crate::cli::sandboxes::package_access;
use crate::data::containment::{End, Limit, Proof, Sockets};
use crate::data::error::{Failure, Interrupted};
use crate::data::name::Name;
use crate::data::plan::Limits;
use crate::data::protocol::{FromWorker, Job};
use crate::data::settings::Settings;
use crate::data::setup::{Image, Recipe};
use crate::data::text::count;
use crate::data::tree::{Kind, Tree};
use crate::lead::line::{Line, Order};
use crate::sandbox::Sandbox;
use crate::store::runs::Runs;

const ANOTHER: &str = "choose another sandbox with --sandbox; `local` needs only bubblewrap";

pub async fn check(
    environment: &Environment,
    settings: &Settings,
    stop: &CancellationToken,
    checks: &mut Checks,
) -> Option<()> {
    let (progress, mut passed_over) = (Progress::start("checking the sandbox"), Vec::new());
    let sandbox = environment.sandbox(settings.sandbox, &mut passed_over).await;
    for (kind, error) in &passed_over {
        checks.trouble(kind.name(), State::Note, error, ANOTHER);
    }
    let sandbox =
        checks.require("sandbox", sandbox.and_then(|sandbox| sandbox.confines().map(|()| sandbox)), ANOTHER)?;
    let (capacity, jobs) = (sandbox.capacity(), settings.jobs.map(usize::from));
    let jobs = count(jobs.unwrap_or_else(|| capacity.jobs(settings.limits.memory.0)), "job");
    let (cpus, memory) = (count(capacity.cpus, "CPU"), ByteSize(capacity.memory));
    let room = if sandbox.queues() { "up to".into() } else { format!("{cpus} and {memory}, so") };
    checks.pass("sandbox", format!("{}: {room} {jobs} at once", sandbox.describe()));
    if capacity.memory < settings.limits.memory.0 {
        let more = match sandbox.name() {
            "colima" => "`colima stop && colima start --memory 4`",
            "podman" if cfg!(target_os = "macos") => "`podman machine stop && podman machine set --memory 4096`",
            _ => "give it more",
        };
        let detail = format!("the machine has less than limits.memory, {}", settings.limits.memory);
        checks.add("memory", State::Note, detail, Some(format!("{more}, or lower the limit")));
    }

    let (recipe, access) = (Recipe { base: settings.image.name.clone(), ..Recipe::default() }, package_access());
    let image = stop.run_until_cancelled(sandbox.prepare(&recipe, &access, &|doing| progress.say(doing))).await?;
    let image =
        checks.require("image", image, "the engine needs free disk space, and a network to reach Debian's packages")?;
    checks.pass("image", if image.name == sandbox.name() { "none is needed".into() } else { image.name.clone() });

    let drilled = drill(&*sandbox, &image, stop).await;
    let (proof, ends, has_pytest) = match drilled {
        Ok(drilled) => drilled,
        Err(error) => {
            let detail = format!("{error:#}");
            let lacks_ids =
                ["subuid", "UIDs", "setresgid", "setgroups", "newuidmap"].iter().any(|word| detail.contains(word));
            let ids = "install uidmap, then run `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER && podman system migrate`";
            let own = error
                .downcast_ref::<Failure>()
                .and_then(|failure| failure.hint.as_deref())
                .filter(|_| sandbox.queues());
            checks.add(
                "containment",
                State::Failed,
                detail,
                Some(own.unwrap_or(if lacks_ids { ids } else { ANOTHER }).into()),
            );
            return None;
        }
    };
    if !has_pytest {
        let fix = if image.name == sandbox.name() {
            "`python3 -m pip install pytest`, or activate the project's environment"
        } else {
            "add it to the image"
        };
        checks.add(
            "pytest",
            State::Note,
            "there is none, so only unittest suites and tests.command can run".into(),
            Some(fix.into()),
        );
    }
    let walls = proof.walls?;
    let inputs = if proof.streamed.is_empty() { "mounted" } else { "streamed in" };
    let filters = if walls.landlock { "seccomp and Landlock" } else { "seccomp" };
    checks.pass("containment", format!("no network, no privileges, inputs {inputs} read-only, {filters}"));
    if walls.sockets == Some(Sockets::Unix) {
        let detail = "this runtime cannot hold a socket to loopback, so tests that start a TCP server fail";
        checks.add(
            "loopback",
            State::Note,
            detail.into(),
            Some("use a runtime with Linux 5.9 or later for such tests".into()),
        );
    }
    for (limit, end) in ends {
        let by = if walls.kernel_limits.contains(&limit) { "the worker and the kernel" } else { "the worker" };
        match end == End::Limit(limit) {
            true => checks.pass("limit", format!("{limit}: held by {by}")),
            false => checks.add(
                "limit",
                State::Failed,
                format!("{limit}: a process that went past it {end}"),
                Some(ANOTHER.into()),
            ),
        }
    }
    Some(())
}

async fn drill(
    sandbox: &dyn Sandbox,
    image: &Image,
    stop: &CancellationToken,
) -> Result<(Proof, Vec<(Limit, End)>, bool)> {
    // Here, unlike in /tmp, an engine's virtual machine sees what it would see of a run.
    let dir = tempfile::Builder::new().prefix(".harness-doctor-").tempdir_in(".").or_else(|_| tempfile::tempdir())?;
    let draft = Runs::at(dir.path())?.draft()?;
    let snapshot = &draft.run.snapshot;
    let tree = snapshot.put_json(&Tree::from([("file".into(), snapshot.put_entry(b"input", Kind::File)?)]))?;
    let mounts = [(Name::new("sample"), tree)].into();
    let order = Order { image, job: Job::Drill, mounts, limits: Limits::DRILL, alone: true, stop };
    let (mut line, close) = Line::open(sandbox, &draft.run, order).await?;
    let listen = async move {
        match (line.ready().await?, line.next().await?) {
            (proof, FromWorker::Drilled { ends, has_pytest }) if proof.walls.is_some() => Ok((proof, ends, has_pytest)),
            _ => bail!("the worker sent a message out of turn"),
        }
    };
    let drilled = stop.run_until_cancelled(listen).await;
    close.await?;
    drilled.ok_or(Interrupted)?
}
