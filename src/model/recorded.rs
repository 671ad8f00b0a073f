//! The calls that a run recorded, to be served again without a live model.

use std::collections::HashMap;

use crate::data::event::{Action, Event, ModelCall, Origin, Role};
use crate::data::name::Name;

/// Who asks, and which of their questions this is.
pub struct Caller<'a> {
    pub role: Role,
    pub origin: &'a Origin,
    pub kind: Name,
    pub number: u32,
}

/// A slice's calls are told apart by attempt, role and number, and the others by kind. The prompt is
/// no part of the key, so a reworded one still gets its reply.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Slice(Name, Option<u32>, Role, u32),
    Run(Name, u32),
}

impl Caller<'_> {
    fn key(&self) -> Key {
        match self.origin.slice_id.clone() {
            Some(slice) => Key::Slice(slice, self.origin.attempt, self.role, self.number),
            None => Key::Run(self.kind.clone(), self.number),
        }
    }
}

pub struct Recorded(HashMap<Key, ModelCall>);

impl Recorded {
    /// Where a resumed run made a call twice, the later one counts.
    pub fn from(events: &[Event]) -> Self {
        let call = |event: &Event| {
            let Action::ModelCall(call) = &event.action else { return None };
            let caller = Caller { role: event.role, origin: &event.origin, kind: call.kind.clone(), number: call.call };
            Some((caller.key(), (**call).clone()))
        };
        Self(events.iter().filter_map(call).collect())
    }

    pub fn get(&self, caller: &Caller<'_>) -> Option<&ModelCall> {
        self.0.get(&caller.key())
    }
}
