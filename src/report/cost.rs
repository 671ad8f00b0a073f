//! Tokens, seconds and money, by role and model.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::data::cost::{Price, Spending, Usage};
use crate::data::event::{ModelCall, Role, SYNTHESIS};

#[derive(Debug, Serialize)]
pub struct Cost {
    pub usage: BTreeMap<Role, Usage>,
    pub usage_by_model: Vec<Spending>,
    /// The whole run, had a paid model written the summary.
    pub paid_synthesis: Estimate,
    #[serde(skip)]
    synthesis: Usage,
}

#[derive(Debug, Serialize)]
pub struct Estimate {
    pub price: Price,
    pub cost: Option<f64>,
}

pub const HEADING: [&str; 7] = ["ROLE", "MODEL", "CALLS", "TOKENS IN", "OUT", "SECONDS", "COST"];

fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => "no price".into(),
        Some(0.0) => "$0".into(),
        Some(cost) if cost < 1.0 => format!("${:.4}", cost.max(0.0001)),
        Some(cost) => format!("${cost:.2}"),
    }
}

impl Cost {
    pub fn new(price: Price) -> Self {
        Self {
            usage: [Role::Lead, Role::Worker, Role::Validator].map(|role| (role, Usage::default())).into(),
            usage_by_model: Vec::new(),
            paid_synthesis: Estimate { price, cost: Some(0.0) },
            synthesis: Usage::default(),
        }
    }

    pub fn add(&mut self, spending: &Spending) {
        let of_role = self.usage.entry(spending.role).or_default();
        *of_role = *of_role + spending.usage;
        match self
            .usage_by_model
            .binary_search_by_key(&(spending.role, &spending.model), |known| (known.role, &known.model))
        {
            Ok(position) => self.usage_by_model[position].usage = self.usage_by_model[position].usage + spending.usage,
            Err(position) => self.usage_by_model.insert(position, spending.clone()),
        }
    }

    pub fn add_call(&mut self, role: Role, call: &ModelCall) {
        let usage = call.usage();
        if usage.calls > 0 {
            let asked = call.served_by.as_ref().or(call.fallbacks.last().map(|failed| &failed.model));
            self.add(&Spending { role, model: asked.unwrap_or(&call.model).clone(), usage });
        }
        if &*call.kind == SYNTHESIS {
            self.synthesis = self.synthesis + usage;
        }
    }

    /// The guess is for a summary that no model was asked for.
    pub fn estimate(&mut self, (guess_in, guess_out): (u64, u64)) {
        let Usage { tokens_in, tokens_out, cost, .. } = self.synthesis;
        let price = self.paid_synthesis.price;
        let paid = if tokens_in > 0 { price.of(tokens_in, tokens_out) } else { price.of(guess_in, guess_out) };
        self.paid_synthesis.cost =
            self.total().cost.zip(cost).map(|(total, as_it_was)| (total - as_it_was).max(0.0) + paid);
    }

    pub fn total(&self) -> Usage {
        self.usage.values().fold(Usage::default(), |total, usage| total + *usage)
    }

    pub fn rows(&self) -> Vec<[String; 7]> {
        let row = |role: String, model: &str, usage: Usage| {
            let [calls, tokens_in, tokens_out] =
                [usage.calls, usage.tokens_in, usage.tokens_out].map(|count| count.to_string());
            [role, model.into(), calls, tokens_in, tokens_out, format!("{:.1}", usage.seconds), dollars(usage.cost)]
        };
        let rows = self.usage_by_model.iter().map(|spent| row(spent.role.to_string(), &spent.model, spent.usage));
        rows.chain((self.usage_by_model.len() > 1).then(|| row("all".into(), "", self.total()))).collect()
    }

    pub fn comparison(&self) -> Option<String> {
        let Estimate { price, cost } = self.paid_synthesis;
        Some(format!(
            "With a summary by a model at ${} in and ${} out for a million tokens, the run would cost about {}.",
            price.input,
            price.output,
            dollars(Some(cost.filter(|cost| *cost > 0.0)?))
        ))
    }
}
