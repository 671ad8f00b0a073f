//! A prompt together with the Rust type of its reply.

use std::rc::Rc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::audition::Audition;
use crate::data::event::Prompt;
use crate::data::finding::Exhibit;
use crate::data::{escape, secrets};

#[derive(Clone)]
pub struct Question {
    pub prompt: Prompt,
    /// What a model must pass before its answer counts. A question of wording has none.
    pub audition: Option<Rc<Audition>>,
    pub material: Vec<Exhibit>,
    /// The user's additions to the instructions. An audition is held with them too.
    pub lessons: String,
    /// Our own words, which come after all data.
    pub request: &'static str,
    check: fn(&Value) -> serde_json::Result<()>,
}

impl Question {
    pub fn new<Reply: JsonSchema + DeserializeOwned>(
        system: &'static str,
        request: &'static str,
        max_tokens: u32,
    ) -> Self {
        let settings = SchemaSettings::draft07().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let schema = settings.into_generator().into_root_schema_for::<Reply>().to_value();
        let prompt = Prompt { system: system.trim().to_owned(), user: request.trim().to_owned(), schema, max_tokens };
        Self {
            prompt,
            audition: None,
            material: Vec::new(),
            lessons: String::new(),
            request: request.trim(),
            check: |reply| Reply::deserialize(reply).map(drop),
        }
    }

    pub fn judged_after(self, audition: Rc<Audition>) -> Self {
        Self { audition: Some(audition), ..self }
    }

    pub fn taught(mut self, lessons: &str) -> Self {
        self.prompt.system += lessons;
        Self { lessons: lessons.into(), ..self }
    }

    /// Adds untrusted text, marked as data and without its credentials. This is the only way for such text into a prompt.
    pub fn with(mut self, label: &'static str, text: &str) -> Self {
        if !text.trim().is_empty() {
            let text = secrets::mask(text);
            let end_of_data = self.prompt.user.len() - self.request.len();
            self.prompt.user.insert_str(end_of_data, &format!("{}\n\n", escape::prompt(label, &text)));
            self.material.push(Exhibit { label: label.into(), text: text.into_owned() });
        }
        self
    }

    /// Lets the string at `pointer` in the schema take only the given values.
    pub fn restrict<T: AsRef<str>>(mut self, pointer: &str, values: impl IntoIterator<Item = T>) -> Self {
        let field = self.prompt.schema.pointer_mut(pointer).expect("the reply's type has this field");
        field["enum"] = values.into_iter().map(|value| Value::from(value.as_ref())).collect();
        self
    }

    /// Reads a reply, or says why it is malformed.
    pub fn read(&self, reply: &str) -> Result<Value, String> {
        // Servers that do not enforce the schema let a model think aloud first, and fence its JSON.
        let reply =
            reply.strip_prefix("<think>").and_then(|rest| Some(rest.split_once("</think>")?.1)).unwrap_or(reply).trim();
        let reply = reply.trim_start_matches("```json").trim_matches('`');
        let checked = serde_json::from_str(reply).and_then(|value| (self.check)(&value).map(|()| value));
        checked.map_err(|error| match error.is_eof() {
            true => "the reply was cut short before its JSON ended".to_owned(),
            false => format!("the reply is not the JSON that was asked for: {error}"),
        })
    }
}
