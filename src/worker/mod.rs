//! The process inside a sandbox: prove the walls, check the mounts, gather evidence, hand it in,
//! then ask the model.

mod drill;
mod link;
mod shell;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use self::link::{Heard, Link};
use crate::confine::{HostPaths, Jail, Terms};
use crate::data::containment::{Disturbance, Proof};
use crate::data::hash::Sha;
use crate::data::name::Name;
use crate::data::plan::Slice;
use crate::data::pod::IN_A_POD;
use crate::data::protocol::{Assignment, Evidence, FromWorker, INPUT_DIR, Job, ToWorker};
use crate::domain::{self, Desk, Work};
use crate::store::inputs::{Inputs, Mount, Source};
use crate::store::snapshot::Snapshot;

/// `harness worker`. Its arguments are the folders of the host that the sandbox shows, or `--pod`.
pub fn main(mut arguments: Vec<String>) -> Result<()> {
    if let [flag, limit] = &arguments[..]
        && flag == drill::FLAG
    {
        return drill::overstep(limit);
    }
    let is_a_pod = arguments.pop_if(|last| last == IN_A_POD).is_some();
    if is_a_pod {
        // A panic's message may quote the input, and would stay in the node's logs.
        std::panic::set_hook(Box::new(|panic| {
            drop(writeln!(std::io::stderr(), "the worker failed at {:?}", panic.location()))
        }));
    }
    let link = Arc::new(Link::open(is_a_pod));
    let last = serve(&link, arguments, is_a_pod).unwrap_or_else(|error| match error.downcast_ref::<Disturbance>() {
        Some(disturbance) => FromWorker::Disturbed(disturbance.clone()),
        None => FromWorker::Failed(format!("{error:#}")),
    });
    link.send(&last)
}

/// Returns the last message.
fn serve(link: &Arc<Link>, host_paths: Vec<String>, is_a_pod: bool) -> Result<FromWorker> {
    let Heard::Message(ToWorker::Start(assignment)) = link.receive()? else {
        bail!("the host did not begin with an assignment")
    };
    let Assignment { job, mounts, limits, ceiling, alone } = *assignment;
    let socketless = matches!(&job, Job::Slice { slice, .. } if slice.socketless);
    let terms = Terms { limits, ceiling, alone, host_paths: HostPaths::new(host_paths), is_a_pod, socketless };
    let jail = match (Jail::enter(terms), &job) {
        (Ok(jail), _) => Some(jail),
        (Err(_), Job::Slice { domain, slice, .. }) if !domain::named(domain)?.executes_input(slice) => None,
        (Err(why), _) => return Ok(FromWorker::Refused(format!("{why:#}"))),
    };
    let (inputs, streamed) = take_inputs(link, &mounts)?;
    link.send(&FromWorker::Ready(Proof { walls: jail.as_ref().map(Jail::walls), streamed }))?;
    match (job, &jail) {
        (Job::Slice { domain, slice, evidence }, _) => {
            work(domain::named(&domain)?, &slice, evidence, &inputs, jail.as_ref(), link)
        }
        (Job::Shell(terminal), Some(jail)) => {
            shell::open(jail, &inputs, terminal, limits.time, link).map(FromWorker::ShellEnded)
        }
        (Job::Referee { domain }, Some(jail)) => domain::named(&domain)?.referee(&inputs, jail, &**link)?,
        (Job::Drill, Some(jail)) => drill::run(jail),
        (_, None) => unreachable!("only a slice is worked without a jail"),
    }
}

/// Whatever keeps a mount from being whole and readable, the host can send its files instead.
fn take_inputs(link: &Link, trees: &BTreeMap<Name, Sha>) -> Result<(Inputs, Vec<Name>)> {
    // An unconfined worker has a working folder in place of a root.
    let dir = Path::new(INPUT_DIR.trim_start_matches('/'));
    let mounted = |(name, tree): (&Name, &Sha)| {
        Some((name.clone(), Mount::checked(Source::Folder(Rc::new(Snapshot::at(dir.join(&**name)))), tree).ok()?))
    };
    let mut mounts: BTreeMap<_, _> = trees.iter().filter_map(mounted).collect();
    let missing: Vec<_> = trees.keys().filter(|name| !mounts.contains_key(*name)).cloned().collect();
    if !missing.is_empty() {
        link.send(&FromWorker::Missing(missing.clone()))?;
        let Heard::Files(pack) = link.receive()? else { bail!("the host did not send the missing files") };
        let source = Source::Streamed(pack.into());
        for name in &missing {
            let mount = Mount::checked(source.clone(), &trees[name]);
            mounts.insert(name.clone(), mount.with_context(|| format!("the mount `{name}` is incomplete or altered"))?);
        }
    }
    Ok((Inputs(mounts), missing))
}

fn work(
    domain: &dyn Work,
    slice: &Slice,
    earlier: Option<Evidence>,
    inputs: &Inputs,
    jail: Option<&Jail>,
    link: &Link,
) -> Result<FromWorker> {
    let desk = Desk { slice, inputs, jail, host: link, timed_out: false.into() };
    let evidence = match earlier {
        Some(evidence) => evidence,
        None => {
            let evidence = domain.gather(&desk)?;
            link.send(&FromWorker::Evidence(evidence.clone()))?;
            evidence
        }
    };
    if slice.refereed {
        domain.serve(&desk)?;
    }
    let claims = if slice.judged { domain.judge(&desk, &evidence)? } else { Vec::new() };
    Ok(FromWorker::Done { claims, timed_out: desk.timed_out.get() })
}
