//! The lead's model sees an outline and may send hard slices to the capable model.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Lead;
use super::relay::Answer;
use crate::data::event::{Action, Origin, Role};
use crate::data::history;
use crate::data::name::Name;
use crate::data::setup::ModelInfo;
use crate::data::text::clip;
use crate::model::question::Question;
use crate::model::recorded::Caller;

/// With more slices than this, the few that could be routed would change little.
const MOST_OUTLINED: usize = 60;

#[derive(Deserialize, JsonSchema)]
struct Routing {
    #[schemars(length(max = 5))]
    hard: Vec<String>,
}

impl Lead<'_> {
    /// A resumed or replayed run keeps the routing that is in its trace.
    pub(super) async fn route(&self) -> Result<Vec<Name>> {
        if let Some(hard) = history::routing(&self.journal.events()) {
            return Ok(hard);
        }
        let hard = self.choose_hard_slices().await?;
        self.journal.lead(Action::Routed { hard: hard.clone() })?;
        Ok(hard)
    }

    async fn choose_hard_slices(&self) -> Result<Vec<Name>> {
        let judged: Vec<_> = self.plan.slices.iter().filter(|slice| slice.judged).collect();
        // There is nothing to choose where both chains would end up at the same model.
        let has_a_choice = |relay: &&super::Relay| {
            let has_failed = |model: &&ModelInfo| {
                self.domain.auditions().iter().any(|audition| {
                    relay
                        .tryouts
                        .get(&audition.key(model, &relay.guidance.text()))
                        .is_some_and(|tryout| tryout.failed.is_some())
                })
            };
            let [cheap, capable] = [&relay.roster.worker, &relay.roster.escalation]
                .map(|chain| chain.models.iter().find(|model| !has_failed(model)));
            cheap != capable && !relay.guidance.capable
        };
        let Some(relay) =
            self.relay.as_ref().filter(has_a_choice).filter(|_| (2..=MOST_OUTLINED).contains(&judged.len()))
        else {
            return Ok(Vec::new());
        };
        let outline: Vec<_> = judged.iter().map(|slice| format!("{}: {}", slice.id, clip(&slice.title, 160))).collect();
        let question = Question::new::<Routing>(include_str!("prompts/route.txt"), "Which slices are hard?", 100)
            .with("outline", &outline.join("\n"))
            .restrict("/properties/hard/items", judged.iter().map(|slice| &*slice.id));
        let caller = Caller { role: Role::Lead, origin: &Origin::default(), kind: Name::new("route"), number: 1 };
        let chosen = match relay.ask(&relay.roster.lead, caller, &question).await? {
            Answer::Given { reply: Ok(reply), .. } => Routing::deserialize(reply)?.hard,
            _ => Vec::new(),
        };
        let hard = judged.iter().map(|slice| &slice.id).filter(|id| chosen.contains(&id.to_string()));
        Ok(hard.take(judged.len().div_ceil(3)).cloned().collect())
    }
}
