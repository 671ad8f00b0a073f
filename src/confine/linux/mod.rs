//! The checklist that a worker goes through before it may run anything. Children inherit all of it.

mod census;
mod cgroup;
mod dialogue;
mod loopback;
mod process;
mod proof;
mod scratch;
mod seccomp;
mod stopwatch;
mod streams;
mod watch;

use anyhow::{Context, Result, ensure};
use landlock::{ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use rustix::process::{DumpableBehavior, Resource, Rlimit, Signal, getrlimit, setrlimit};

use self::cgroup::Cgroup;
pub use self::dialogue::Dialogue;
use super::{HostPaths, Terms};
use crate::data::containment::{Limit, Sockets, Walls};
use crate::data::plan::Limits;
use crate::data::pod::SPARE_MEMORY;
use crate::data::protocol::{NOBODY, WRITABLE_DIRS};

/// Proof that this process is the first in a sandbox whose walls hold. Only then is it safe to run
/// untrusted code, to kill every other process and to empty the temporary folders.
pub struct Jail {
    terms: Terms,
    cgroup: Cgroup,
    landlock: bool,
    sockets: Option<Sockets>,
}

impl Jail {
    /// Call this on the thread that will start processes, once the worker's other threads exist.
    pub fn enter(terms: Terms) -> Result<Self> {
        ensure!(std::process::id() == 1, "the worker is not the first process of a sandbox");
        close_inherited_files()?;
        leave_root()?;
        // Children run as the same user. This closes our memory and streams to them.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        rustix::thread::set_no_new_privs(true)?;
        lower(Resource::Core, 0)?;
        lower(Resource::Nofile, 8192)?;
        let memory = terms.ceiling.memory.saturating_add(if terms.is_a_pod { SPARE_MEMORY } else { 0 });
        let cgroup = Cgroup::find(&Limits { memory, ..terms.ceiling });
        if !cgroup.holds(Limit::Processes) {
            // Other sandboxes may share this count, so it only keeps a fork bomb from outrunning the watch.
            lower(Resource::Nproc, (16 * u64::from(terms.ceiling.processes)).max(8192))?;
        }
        let sockets = terms
            .is_a_pod
            .then(|| end_with_the_node().and_then(|()| loopback::confine(terms.socketless)))
            .transpose()?;
        let landlock = restrict_writes().is_ok();
        seccomp::install().context("system calls cannot be filtered")?;

        proof::no_privileges()?;
        if sockets.is_none() {
            proof::no_route()?;
        }
        proof::no_neighbours()?;
        proof::no_shared_memory()?;
        proof::mounts(&terms.ceiling, landlock)?;
        census::works().context("the limits on memory and processes cannot be watched")?;

        Ok(Self { terms, cgroup, landlock, sockets })
    }

    pub fn host_paths(&self) -> &HostPaths {
        &self.terms.host_paths
    }

    pub fn walls(&self) -> Walls {
        let in_kernel = |limit: &Limit| *limit == Limit::Disk || self.cgroup.holds(*limit);
        Walls {
            kernel_limits: Limit::ALL.into_iter().filter(in_kernel).collect(),
            landlock: self.landlock,
            sockets: self.sockets,
        }
    }
}

/// bubblewrap passes on whatever the user's shell left open.
#[allow(unsafe_code)]
fn close_inherited_files() -> Result<()> {
    let names = std::fs::read_dir("/proc/self/fd").context("the sandbox has no /proc")?.flatten();
    for fd in names.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok()).filter(|fd| *fd > 2) {
        // SAFETY: the call takes no pointer, and the file stays open for whoever owns it here.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

/// bubblewrap cannot change the real user, and root would own the host's devices even with no capability.
#[allow(unsafe_code)]
fn leave_root() -> Result<()> {
    if rustix::process::geteuid().is_root() {
        // SAFETY: an empty list is not read. Unlike the bare system calls, these cover every thread.
        let failed = unsafe {
            libc::setgroups(0, std::ptr::null()) != 0 || libc::setgid(NOBODY) != 0 || libc::setuid(NOBODY) != 0
        };
        ensure!(!failed, "the worker runs as root, and cannot become another user");
        // Changing user forgets this.
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    }
    Ok(())
}

/// A node that shuts down sends this to every process. The first one would not hear it, and would report its children's
/// end as their own doing. The code under test cannot forge a signal from outside.
#[allow(unsafe_code)]
fn end_with_the_node() -> Result<()> {
    extern "C" fn hear(_: libc::c_int, signal: &libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: a signal from `kill` has a sender, and `_exit` may be called in a handler.
        unsafe {
            if signal.si_code == libc::SI_USER && signal.si_pid() == 0 {
                libc::_exit(3);
            }
        }
    }
    // SAFETY: the record is plain numbers, and the handler has the form that its flag promises.
    let failed = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (hear as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(libc::SIGTERM, &action, std::ptr::null_mut()) != 0
    };
    ensure!(!failed, "the worker cannot listen for signals");
    Ok(())
}

fn lower(resource: Resource, wanted: u64) -> Result<()> {
    let value = Some(getrlimit(resource).maximum.map_or(wanted, |hard| hard.min(wanted)));
    Ok(setrlimit(resource, Rlimit { current: value, maximum: value })?)
}

/// Landlock's first version forbids moving a file between folders, which honest code does.
fn restrict_writes() -> Result<()> {
    let all = AccessFs::from_write(ABI::V3);
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(all)?
        .create()?
        .add_rules(path_beneath_rules(WRITABLE_DIRS.iter().chain(&["/dev/mqueue"]), all))?
        .add_rules(path_beneath_rules(["/dev", "/proc"], AccessFs::WriteFile | AccessFs::Truncate))?
        .restrict_self()?;
    Ok(())
}
