//! The stages of a run that a person can point at.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::name::Name;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Node {
    Task,
    Memory,
    Plan,
    Worker(Name),
    /// A slice's tool calls count from 1.
    Tool(Name, u32),
    Validation(Name),
    /// Many workers or validations of one status.
    Group(Name),
    Synthesis,
    Eval(u32),
    Output,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Task => write!(f, "task"),
            Self::Memory => write!(f, "memory"),
            Self::Plan => write!(f, "plan"),
            Self::Worker(slice) => write!(f, "worker:{slice}"),
            Self::Tool(slice, number) => write!(f, "tool:{slice}:{number}"),
            Self::Validation(slice) => write!(f, "validation:{slice}"),
            Self::Group(name) => write!(f, "group:{name}"),
            Self::Synthesis => write!(f, "synthesis"),
            Self::Eval(round) => write!(f, "eval:{round}"),
            Self::Output => write!(f, "output"),
        }
    }
}

impl From<Node> for String {
    fn from(node: Node) -> Self {
        node.to_string()
    }
}

impl TryFrom<String> for Node {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        let name = |text: &str| Name::try_from(text.to_owned()).ok();
        let node = match id.split(':').collect::<Vec<_>>()[..] {
            ["worker", slice] => name(slice).map(Self::Worker),
            ["tool", slice, number] => {
                name(slice).zip(number.parse().ok()).map(|(slice, number)| Self::Tool(slice, number))
            }
            ["validation", slice] => name(slice).map(Self::Validation),
            ["group", group] => name(group).map(Self::Group),
            ["eval", round] => round.parse().ok().map(Self::Eval),
            _ => [Self::Task, Self::Memory, Self::Plan, Self::Synthesis, Self::Output]
                .into_iter()
                .find(|node| node.to_string() == id),
        };
        node.filter(|node| node.to_string() == id).ok_or_else(|| format!("{id:?} is not the id of a node"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn exactly_the_ids_of_nodes_are_read(id in "(task|plan|worker|tool|eval|group)(:(a|7|07|/|)){0,3}") {
            let valid = regex::Regex::new("^(task|plan|(worker|group):(a|0?7)|tool:(a|0?7):7|eval:7)$").unwrap();
            prop_assert_eq!(Node::try_from(id.clone()).ok().map(String::from), valid.is_match(&id).then_some(id));
        }
    }
}
