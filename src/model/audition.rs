//! Questions whose answers are known. A model's judgement counts only once it has got them all right.

use serde_json::Value;

use super::question::Question;
use crate::data::hash::Sha;
use crate::data::judgement::Tryout;
use crate::data::name::Name;
use crate::data::setup::ModelInfo;

pub struct Audition {
    /// The kind of question.
    pub name: Name,
    pub controls: Vec<Control>,
}

pub struct Control {
    /// Completes "It failed on …".
    pub name: String,
    /// In the same form as the real ones. A later one is asked only if the reply before put the answer off.
    pub questions: Vec<Question>,
    pub is_right: Marker,
}

/// Says nothing of a reply that puts the answer off.
pub type Marker = Box<dyn Fn(&Value) -> Option<bool>>;

impl Audition {
    /// Changes with the model's weights and window, and with every word that it would be shown.
    pub fn key(&self, model: &ModelInfo, lessons: &str) -> Sha {
        let prompts: Vec<_> =
            self.controls.iter().flat_map(|control| &control.questions).map(|question| &question.prompt).collect();
        Sha::of(serde_json::json!([model.digest, model.context, prompts, lessons]).to_string())
    }

    /// `ask` gives the reply, or nothing where the model could not finish one. Its error leaves the audition undecided.
    pub async fn hold<E>(
        &self,
        model: &ModelInfo,
        mut ask: impl AsyncFnMut(&Question) -> Result<Option<String>, E>,
    ) -> Result<Tryout, E> {
        let mut tryout = Tryout {
            audition: self.name.clone(),
            model: model.name.clone(),
            digest: model.digest.clone(),
            passed: Vec::new(),
            failed: None,
        };
        for control in &self.controls {
            let mut is_right = None;
            for question in &control.questions {
                let reply = ask(question).await?.and_then(|text| question.read(&text).ok());
                is_right = reply.map_or(Some(false), |reply| (control.is_right)(&reply));
                if is_right.is_some() {
                    break;
                }
            }
            if is_right != Some(true) {
                return Ok(Tryout { failed: Some(control.name.clone()), ..tryout });
            }
            tryout.passed.push(control.name.clone());
        }
        Ok(tryout)
    }
}
