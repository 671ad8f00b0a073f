//! The one place where events are numbered, stored and shown.

use std::cell::{Cell, Ref, RefCell};

use anyhow::{Result, ensure};

use crate::data::event::{Action, Event, Origin, Prompt, Role};
use crate::data::name::Name;
use crate::store::trace::Trace;

pub struct Journal<'a> {
    trace: RefCell<Trace>,
    watcher: &'a dyn Fn(&Event),
    broken: Cell<bool>,
}

impl<'a> Journal<'a> {
    /// `watcher` first sees the events that the trace already holds.
    pub fn new(trace: Trace, watcher: &'a dyn Fn(&Event)) -> Self {
        trace.events().iter().for_each(watcher);
        Self { trace: RefCell::new(trace), watcher, broken: Cell::new(false) }
    }

    /// After one failed write every write fails, so the run stops and its trace has no gap.
    pub fn record(&self, role: Role, origin: &Origin, action: Action) -> Result<()> {
        ensure!(!self.broken.replace(true), "the trace cannot be written");
        (self.watcher)(self.trace.borrow_mut().append(role, origin.clone(), action)?);
        self.broken.set(false);
        Ok(())
    }

    pub fn is_broken(&self) -> bool {
        self.broken.get()
    }

    pub fn lead(&self, action: Action) -> Result<()> {
        self.record(Role::Lead, &Origin::default(), action)
    }

    pub fn note(&self, text: impl Into<String>) -> Result<()> {
        self.lead(Action::Note { text: text.into() })
    }

    pub fn length(&self) -> u64 {
        self.trace.borrow().length()
    }

    /// Keeps in memory only what the report needs of a finished slice, whose events come `after` that one.
    pub fn condense(&self, slice: &Name, after: u64) {
        self.trace.borrow_mut().forget(after, |event| {
            let is_own = event.origin.slice_id.as_ref() == Some(slice);
            match &mut event.action {
                Action::ModelCall(call) if is_own => {
                    call.prompt = Prompt::default();
                    false
                }
                Action::SliceStarted { .. } | Action::Contained(_) | Action::ToolCall(_) | Action::Verdict(_) => is_own,
                action => matches!(action, Action::Mounted { .. }),
            }
        });
    }

    pub fn events(&self) -> Ref<'_, [Event]> {
        Ref::map(self.trace.borrow(), Trace::events)
    }
}
