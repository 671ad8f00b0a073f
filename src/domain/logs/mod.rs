//! Logs of an incident or a failed job. The host reads them once and ranks what stands out; a worker
//! for each part with a signal cites those lines, and lets a model look for their explanation.

#[cfg(feature = "host")]
mod check;
#[cfg(feature = "host")]
mod controls;
mod digest;
#[cfg(feature = "host")]
mod host;
#[cfg(feature = "host")]
mod intake;
mod part;
#[cfg(feature = "host")]
mod plan;
mod question;
pub mod read;
#[cfg(feature = "host")]
pub mod survey;
mod triage;

use anyhow::Result;

use super::{Desk, Work};
use crate::data::finding::Claim;
use crate::data::plan::Slice;
use crate::data::protocol::Evidence;

/// A slice's only mount: pieces of one file, and `part.json`.
const LOGS: &str = "logs";

pub struct Logs;

impl Work for Logs {
    fn name(&self) -> &'static str {
        "logs"
    }

    fn executes_input(&self, _: &Slice) -> bool {
        false
    }

    fn gather(&self, desk: &Desk<'_>) -> Result<Evidence> {
        triage::gather(desk)
    }

    fn judge(&self, desk: &Desk<'_>, evidence: &Evidence) -> Result<Vec<Claim>> {
        triage::judge(desk, evidence)
    }
}
