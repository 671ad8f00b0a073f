//! The prompts and replies behind the nodes that a person has rated, as JSON lines.

use std::collections::BTreeMap;

use serde_json::json;

use crate::data::event::{Action, Event, ModelCall, Role, SYNTHESIS};
use crate::data::history;
use crate::data::name::Name;
use crate::data::node::Node;
use crate::data::secrets::masked;
use crate::store::feedback::Feedback;

fn call(event: &Event) -> Option<&ModelCall> {
    if let Action::ModelCall(call) = &event.action { Some(call) } else { None }
}

/// Only the calls whose replies stood: those of a slice's last attempt, and the last of a round.
fn calls<'a>(node: &Node, events: &'a [Event], slices: &BTreeMap<&Name, Vec<&'a Event>>) -> Vec<&'a ModelCall> {
    let of_the_lead = |kind: &str, number| {
        Vec::from_iter(
            events.iter().rev().filter_map(call).find(|call| &*call.kind == kind && Some(call.call) == number),
        )
    };
    let of_slice = |id: &Name| slices.get(id).map_or(&[][..], Vec::as_slice);
    let of_role = |id, role| {
        let last = of_slice(id).last().and_then(|event| event.origin.attempt);
        of_slice(id)
            .iter()
            .filter(|event| event.role == role && event.origin.attempt == last)
            .filter_map(|event| call(event))
            .collect()
    };
    match node {
        Node::Plan => of_the_lead("route", Some(1)),
        Node::Worker(id) => of_role(id, Role::Worker),
        Node::Validation(id) => of_role(id, Role::Validator),
        // The call that asked for the tool.
        Node::Tool(id, number) => {
            let own = of_slice(id);
            let mut tools = (0..own.len()).filter(|&at| matches!(own[at].action, Action::ToolCall(_)));
            let before =
                number.checked_sub(1).and_then(|skipped| own.get(tools.nth(skipped as usize)?.checked_sub(1)?));
            Vec::from_iter(before.and_then(|event| call(event)))
        }
        Node::Eval(round) => of_the_lead(SYNTHESIS, Some(*round)),
        Node::Synthesis | Node::Output => of_the_lead(SYNTHESIS, history::kept_round(events)),
        Node::Task | Node::Memory | Node::Group(_) => Vec::new(),
    }
}

/// `feedback` is on the run of these `events`.
pub fn render(events: &[Event], feedback: &[Feedback]) -> String {
    let (mut lines, slices) = (String::new(), history::by_slice(events));
    for Feedback { run_id, node_id, rating, comment, .. } in feedback.iter().filter(|given| given.rating.is_some()) {
        for ModelCall { kind, served_by, prompt, result, .. } in
            calls(node_id, events, &slices).into_iter().filter(|call| call.result.is_some())
        {
            let messages =
                [("system", Some(&prompt.system)), ("user", Some(&prompt.user)), ("assistant", result.as_ref())];
            let messages = messages.map(|(role, content)| json!({"role": role, "content": content}));
            let line = json!({"run_id": run_id, "node_id": node_id, "rating": rating, "comment": comment, "kind": kind, "model": served_by, "messages": masked(messages.into())});
            lines += &format!("{line}\n");
        }
    }
    lines
}
