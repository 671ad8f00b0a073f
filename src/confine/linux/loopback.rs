//! Denies the network where the sandbox has one. A filter cannot read an address, so the worker makes each socket for
//! the code under test, tied to the loopback device. Only a capability could untie it.
//!
//! That holds for TCP over IPv4 alone: a datagram can name another device, and so can an IPv6 address.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::mpsc;

use anyhow::{Result, ensure};
use libc::c_int;

use super::seccomp;
use crate::data::containment::Sockets;

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn socket(family: c_int, kind: c_int, protocol: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointer, and nothing else owns the new file.
    unsafe { checked(libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol)).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// With no name, it unties the socket.
fn tie(socket: &OwnedFd, device: &str) -> io::Result<()> {
    let (name, length) = (device.as_ptr().cast(), device.len() as libc::socklen_t);
    // SAFETY: the call reads only that many bytes.
    checked(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_BINDTODEVICE, name, length) })
        .map(drop)
}

/// Gives the caller its socket, and returns the number that it has there.
fn grant(listener: &OwnedFd, request: &libc::seccomp_notif) -> io::Result<c_int> {
    let [family, kind, protocol] = [0, 1, 2].map(|at| request.data.args[at] as c_int);
    let is_tcp = kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) == libc::SOCK_STREAM
        && [0, libc::IPPROTO_TCP].contains(&protocol);
    if family != libc::AF_INET || !is_tcp {
        return Err(io::Error::from_raw_os_error(if family == libc::AF_INET {
            libc::EACCES
        } else {
            libc::EAFNOSUPPORT
        }));
    }
    let socket = socket(family, kind, protocol)?;
    tie(&socket, "lo")?;
    let newfd_flags = (kind & libc::SOCK_CLOEXEC) as u32;
    let gift =
        libc::seccomp_notif_addfd { id: request.id, flags: 0, srcfd: socket.as_raw_fd() as u32, newfd: 0, newfd_flags };
    // SAFETY: the call reads that one record.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &gift) })
}

fn serve(listener: &OwnedFd) {
    loop {
        // SAFETY: the record is plain numbers, and must be zero. The calls write or read one record each.
        unsafe {
            let mut request: libc::seccomp_notif = std::mem::zeroed();
            // It fails where the caller has been killed meanwhile.
            if libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request) == 0 {
                let (val, error) = grant(listener, &request)
                    .map_or_else(|error| (0, -error.raw_os_error().unwrap_or(libc::EACCES)), |fd| (fd.into(), 0));
                let reply = libc::seccomp_notif_resp { id: request.id, val, error, flags: 0 };
                libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &reply);
            }
        }
    }
}

/// Holds for this thread and its children, and is proved without sending a packet. Before Linux 5.9 and in gVisor,
/// the code gets no IP socket at all, wanted or not.
pub fn confine(socketless: bool) -> Result<Sockets> {
    // The thread that makes the sockets must be older than the filter.
    let (hand_over, handed) = mpsc::channel();
    std::thread::spawn(move || handed.recv().map(|listener| serve(&listener)));
    match (!socketless).then(seccomp::refer_ip_sockets) {
        Some(Ok(listener)) => hand_over.send(listener)?,
        _ => seccomp::deny_ip_sockets()?,
    }
    let others = [
        (libc::AF_INET, libc::SOCK_DGRAM),
        (libc::AF_INET, libc::SOCK_RAW),
        (libc::AF_INET6, libc::SOCK_STREAM),
        (libc::AF_INET6, libc::SOCK_DGRAM),
    ];
    ensure!(
        others.into_iter().all(|(family, kind)| socket(family, kind, 0).is_err()),
        "there is a network that cannot be denied"
    );
    let Ok(tcp) = socket(libc::AF_INET, libc::SOCK_STREAM, 0) else { return Ok(Sockets::Unix) };
    ensure!(tie(&tcp, "").is_err(), "there is a network, and a socket cannot be held to loopback");
    Ok(Sockets::Loopback)
}
