//! A shell in place of the domain's work, for a person who wants to look around in a slice.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::link::{Heard, Link};
use crate::confine::Jail;
use crate::data::containment::End;
use crate::data::protocol::{FromWorker, SCRATCH_DIR, Terminal, ToWorker};
use crate::store::inputs::Inputs;

pub fn open(jail: &Jail, inputs: &Inputs, terminal: Option<Terminal>, time: Duration, link: &Arc<Link>) -> Result<End> {
    for (name, mount) in &inputs.0 {
        mount.unpack(&Path::new(SCRATCH_DIR).join(&**name))?;
    }
    let mut shell = Command::new(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" });
    shell.current_dir(SCRATCH_DIR).env("HOME", SCRATCH_DIR);
    let (keyboard, screens) = match terminal {
        Some(size) => {
            let master = on_a_terminal(&mut shell)?;
            resize(&master, size);
            (master.try_clone()?, vec![show(master, false, link)])
        }
        None => {
            let [input, output, errors] = [std::io::pipe()?, std::io::pipe()?, std::io::pipe()?];
            shell.stdin(input.0).stdout(output.1).stderr(errors.1);
            (OwnedFd::from(input.1).into(), vec![show(output.0, false, link), show(errors.0, true, link)])
        }
    };
    let host = link.clone();
    thread::spawn(move || type_in(keyboard, &host));
    let end = jail.supervise(shell, time, &mut |_| None).context("the shell failed")?.end;
    screens.into_iter().for_each(|screen| drop(screen.join()));
    Ok(end)
}

/// Returns the terminal's other end.
#[allow(unsafe_code)]
fn on_a_terminal(shell: &mut Command) -> Result<File> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    pty::unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    shell.stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal).env("TERM", "xterm");
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        shell.pre_exec(|| {
            Ok(rustix::process::setsid().and_then(|_| rustix::process::ioctl_tiocsctty(rustix::stdio::stdin()))?)
        });
    }
    Ok(master.into())
}

fn resize(terminal: &File, (ws_row, ws_col): Terminal) {
    let _ = tcsetwinsize(terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 });
}

/// No keys stand for the end of the input.
fn type_in(mut keyboard: File, link: &Link) {
    loop {
        match link.receive() {
            Ok(Heard::Message(ToWorker::Keys(keys))) if !keys.is_empty() => drop(keyboard.write_all(&keys)),
            Ok(Heard::Message(ToWorker::Resize(size))) => resize(&keyboard, size),
            _ => return,
        }
    }
}

fn show(mut stream: impl Read + Send + 'static, is_error: bool, link: &Arc<Link>) -> JoinHandle<Result<()>> {
    let link = link.clone();
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = stream.read(&mut buffer) {
            link.send(&FromWorker::Screen { bytes: buffer[..length].to_vec(), is_error })?;
        }
        Ok(())
    })
}
