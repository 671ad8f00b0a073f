//! Results go to standard output, and everything else to standard error.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use console::{Term, style};

use crate::data::escape::terminal;
use crate::report::terminal::Look;
use crate::report::{self, Report};

/// A reader that has had enough, such as `head`, is no error.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    match std::io::stdout().write_all(bytes).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

pub fn result(text: &str) -> Result<()> {
    bytes(text.as_bytes())
}

pub fn report(report: &Report, json: bool, all: bool) -> Result<()> {
    let width = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns).min(120));
    let look = Look { colour: console::colors_enabled(), width, all };
    result(&if json { report.to_json() } else { report::terminal::render(report, &look) })
}

pub fn diagnostic(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", terminal(text));
}

pub fn error(cause: &str, hint: Option<&str>) {
    let mut stderr = std::io::stderr();
    let _ = writeln!(stderr, "{} {}", style("error:").for_stderr().red().bold(), terminal(cause.trim_end()));
    if let Some(hint) = hint {
        let _ = writeln!(stderr, "{} {}", style("hint:").for_stderr().cyan(), terminal(hint));
    }
}
