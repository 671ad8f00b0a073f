//! The system calls that nothing in a sandbox may make.

use std::collections::BTreeMap;
use std::os::fd::{FromRawFd, OwnedFd};

use anyhow::{Result, ensure};
use libc::c_long;
use seccompiler::SeccompCmpOp::{Ge, Le, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

const DENIED: [c_long; 15] = [
    // A namespace of its own would give a process capabilities. `clone3` hides its flags from a filter.
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_clone3,
    libc::SYS_mount,
    libc::SYS_umount2,
    // No namespace separates these from the host.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_syslog,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    // What goes through a ring goes past this filter.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];

/// Others, such as the sockets between a virtual machine and its host, ignore network namespaces.
const SOCKET_FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// On x86-64, each call has a second number with this bit.
const X32: c_long = 0x4000_0000;

fn rule(conditions: impl IntoIterator<Item = (u8, SeccompCmpOp, u64)>) -> Result<SeccompRule> {
    let condition = |(argument, op, value)| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, op, value);
    Ok(SeccompRule::new(conditions.into_iter().map(condition).collect::<Result<_, _>>()?)?)
}

/// Denied calls fail as if the kernel lacked them, which makes libraries take their other way.
pub fn install() -> Result<()> {
    let threads = std::fs::read_dir("/proc/self/task")?.flatten();
    let last = threads.filter_map(|thread| thread.file_name().to_str()?.parse().ok()).max().unwrap_or(1);
    let aims_at_worker = |argument| rule([(argument, Ge, 1), (argument, Le, last)]);
    let new_user = libc::CLONE_NEWUSER as u64;

    let mut rules = BTreeMap::from(DENIED.map(|call| (call, Vec::new())));
    rules.insert(libc::SYS_clone, vec![rule([(0, MaskedEq(new_user), new_user)])?]);
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        rules.insert(call, vec![rule(SOCKET_FAMILIES.map(|family| (0, Ne, family as u64)))?]);
    }
    // A process of the same user could otherwise starve the worker's watch, or take its files away.
    for call in
        [libc::SYS_prlimit64, libc::SYS_sched_setaffinity, libc::SYS_sched_setscheduler, libc::SYS_sched_setattr]
    {
        rules.insert(call, vec![aims_at_worker(0)?]);
    }
    rules.insert(libc::SYS_setpriority, vec![aims_at_worker(1)?, rule([(0, Ne, libc::PRIO_PROCESS as u64)])?]);
    if cfg!(target_arch = "x86_64") {
        rules.extend(rules.clone().into_keys().map(|call| (call | X32, Vec::new())));
    }
    let denied = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, denied, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

fn on_ip_sockets(action: SeccompAction) -> Result<BpfProgram> {
    let rules = [libc::AF_INET, libc::AF_INET6].map(|family| rule([(0, SeccompCmpOp::Eq, family as u64)]));
    let rules = BTreeMap::from([(libc::SYS_socket, rules.into_iter().collect::<Result<_>>()?)]);
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

pub fn deny_ip_sockets() -> Result<()> {
    Ok(seccompiler::apply_filter(&on_ip_sockets(SeccompAction::Errno(libc::EAFNOSUPPORT as u32))?)?)
}

/// Each such call then waits for an answer through the file that this returns.
#[allow(unsafe_code)]
pub fn refer_ip_sockets() -> Result<OwnedFd> {
    // seccompiler lacks this action, so another stands in for it.
    let mut program = on_ip_sockets(SeccompAction::Trace(0))?;
    program
        .iter_mut()
        .filter(|step| step.k == libc::SECCOMP_RET_TRACE)
        .for_each(|step| step.k = libc::SECCOMP_RET_USER_NOTIF);
    let program = libc::sock_fprog { len: program.len().try_into()?, filter: program.as_mut_ptr().cast() };
    // SAFETY: the kernel copies the program, whose steps have its own layout, and nothing else owns the new file.
    unsafe {
        let listener = libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER,
            &program,
        );
        ensure!(listener >= 0, std::io::Error::last_os_error());
        Ok(OwnedFd::from_raw_fd(listener.try_into()?))
    }
}
