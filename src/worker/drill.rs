//! Really goes past each limit, with this program as the offender, so that it works in any image.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::confine::Jail;
use crate::data::containment::{End, Limit};
use crate::data::plan::Limits;
use crate::data::protocol::{FromWorker, SCRATCH_DIR};

pub const FLAG: &str = "--overstep";

pub fn run(jail: &Jail) -> Result<FromWorker> {
    // This names the loader too, where the program was started through one.
    let own = std::fs::read_to_string("/proc/self/cmdline")?;
    let own: Vec<_> = own.split('\0').take_while(|word| *word != "worker").collect();
    let offend = |limit: Limit| {
        jail.wipe()?;
        let mut offender = Command::new(own[0]);
        offender.args(&own[1..]).args(["worker", FLAG, &limit.to_string()]);
        let time = if limit == Limit::Time { Duration::from_millis(100) } else { Limits::DRILL.time / 5 };
        Ok((limit, jail.run(offender, time, &mut |_| None)?.end))
    };
    let mut python = Command::new("python3");
    python.args(["-c", "import importlib.util as u; exit(not u.find_spec('pytest'))"]);
    let has_pytest = jail.run(python, Limits::DRILL.time / 5, &mut |_| None).is_ok_and(|ran| ran.end == End::Exited(0));
    Ok(FromWorker::Drilled { ends: Limit::ALL.into_iter().map(offend).collect::<Result<_>>()?, has_pytest })
}

/// Takes a few times what a drill allows and no more, in case nothing stops it.
pub fn overstep(name: &str) -> Result<()> {
    ensure!(std::os::unix::process::parent_id() == 1, "only a worker starts a drill");
    let (allowed, linger) = (Limits::DRILL, || std::thread::sleep(Duration::from_secs(2)));
    let fill = |bytes: u64| std::hint::black_box(vec![b'\n' + 1; 3 * bytes as usize]);
    let mut held = Vec::new();
    match Limit::ALL.into_iter().find(|limit| limit.to_string() == name).context("there is no such limit")? {
        Limit::Time => {}
        Limit::Memory => held.push(fill(allowed.memory)),
        Limit::Processes => (0..3 * allowed.processes).for_each(|_| drop(std::thread::Builder::new().spawn(linger))),
        Limit::Disk => drop(std::fs::write(format!("{SCRATCH_DIR}/filler"), fill(allowed.scratch))),
        Limit::Output => std::io::stderr().write_all(&fill(allowed.output))?,
    }
    linger();
    Ok(())
}
