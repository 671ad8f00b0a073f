//! Errors that say whose fault they are. Any other error is a failure of the machinery.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The command line or the input is wrong.
    Input,
    /// The engine, the disk or harness itself failed.
    Machinery,
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub fault: Fault,
    pub cause: String,
    pub hint: Option<String>,
}

impl Failure {
    pub fn input(cause: impl Into<String>) -> Self {
        Self { fault: Fault::Input, cause: cause.into(), hint: None }
    }

    pub fn machinery(cause: impl Into<String>) -> Self {
        Self { fault: Fault::Machinery, cause: cause.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Failure {}

/// The user stopped the command before it had a run to show.
#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}
