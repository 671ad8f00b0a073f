//! What is happening now: a live line on a terminal, and plain lines elsewhere.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::output;
use crate::data::error::Interrupted;
use crate::data::escape::terminal_line;
use crate::data::event::{Action, Event};
use crate::data::finding::Status;
use crate::data::name::Name;

pub struct Progress {
    bars: MultiProgress,
    bar: ProgressBar,
    /// What each running slice did last.
    running: RefCell<BTreeMap<Name, String>>,
    is_hushed: Cell<bool>,
}

impl Progress {
    pub fn start(doing: &str) -> Self {
        let bars = MultiProgress::new();
        let bar = bars.add(ProgressBar::new_spinner().with_message(terminal_line(doing)));
        bar.set_style(style("{spinner:.cyan} {elapsed:>3.dim} {wide_msg}"));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bars, bar, running: RefCell::default(), is_hushed: false.into() }
    }

    /// For runs that are only a means: their slices get no line each.
    pub fn hush(&self) {
        self.is_hushed.set(true);
    }

    /// For work that is usually too quick to deserve a line of its own.
    pub fn begin(&self, doing: &'static str) {
        self.bar.set_message(doing);
    }

    pub fn say(&self, doing: &str) {
        match self.bar.is_hidden() {
            true => output::diagnostic(doing),
            false => self.bar.set_message(terminal_line(doing)),
        }
    }

    pub fn is_watched(&self) -> bool {
        !self.bar.is_hidden()
    }

    /// A line that stays.
    pub fn tell(&self, text: &str) {
        self.bars.suspend(|| output::diagnostic(text));
    }

    pub fn beside(&self, bar: ProgressBar) -> ProgressBar {
        self.bars.add(bar)
    }

    /// Asks on the terminal. Only a yes is a yes.
    pub async fn confirm(&self, question: &str, stop: &CancellationToken) -> Result<bool> {
        self.bars.clear()?;
        self.bars.set_draw_target(ProgressDrawTarget::hidden());
        console::Term::stderr().write_str(&terminal_line(question))?;
        let (sender, answer) = tokio::sync::oneshot::channel();
        std::thread::spawn(|| sender.send(std::io::stdin().lines().next()));
        let answer = stop.run_until_cancelled(answer).await.ok_or(Interrupted)??.transpose()?;
        self.bars.set_draw_target(ProgressDrawTarget::stderr());
        Ok(answer.is_some_and(|answer| ["y", "yes"].contains(&&*answer.trim().to_lowercase())))
    }

    pub fn watch(&self, event: &Event) {
        let mut running = self.running.borrow_mut();
        let doing = |doing: &str| doing.to_owned();
        match (&event.action, event.origin.slice_id.clone()) {
            (Action::Planned { slices, .. }, _) => {
                self.bar.set_position(0);
                self.bar.set_length(slices.len() as u64);
                self.bar.set_style(style("{spinner:.cyan} {elapsed:>3.dim} {bar:12.cyan/dim} {pos}/{len} {wide_msg}"));
            }
            (Action::SliceStarted { escalated, .. }, Some(id)) => {
                drop(running.insert(id, doing(if *escalated { " (escalated)" } else { "" })))
            }
            (Action::ToolCall(call), Some(id)) => drop(running.insert(id, format!(" ({})", call.tool))),
            (Action::ModelCall(call), Some(id)) => {
                drop(running.insert(id, format!(" ({})", call.served_by.as_deref().unwrap_or("no answer"))))
            }
            (Action::WorkerEnded { .. }, Some(id)) => drop(running.remove(&id)),
            (Action::Retried { reason, .. }, Some(id)) => {
                running.remove(&id);
                self.tell(&format!("{id} starts again: {reason}"));
            }
            (Action::SliceFinished { result }, Some(id)) => {
                self.bar.inc(1);
                if self.bar.is_hidden() && !self.is_hushed.get() {
                    let reused = if event.origin.reused_from.is_some() { "reused" } else { "done" };
                    let state =
                        if result.status == Status::Accepted { reused.into() } else { result.status.to_string() };
                    output::diagnostic(&format!(
                        "[{}/{}] {id}: {}",
                        self.bar.position(),
                        self.bar.length().unwrap_or(0),
                        state
                    ));
                }
            }
            (Action::ModelCall(call), None) if call.is_an_audition() && call.call == 1 => {
                return self.say(&format!(
                    "auditioning {} for {}, once",
                    call.model,
                    call.kind.trim_start_matches("audition-")
                ));
            }
            (Action::Merged { .. }, _) => return self.bar.set_message("writing the summary"),
            _ => return,
        }
        let slices: Vec<_> = running.iter().map(|(id, doing)| format!("{id}{doing}")).collect();
        self.bar.set_message(terminal_line(&slices.join(", ")));
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid").progress_chars("━╸─")
}
