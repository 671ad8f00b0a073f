//! Chooses each role's chain from what the user asked for and what is there.

use std::collections::BTreeSet;

use anyhow::Result;

use super::endpoints::Endpoints;
use super::provider::Installed;
use crate::data::cost::Price;
use crate::data::settings::{Models, Settings, split_model};
use crate::data::setup::{Chain, ModelInfo, Roles, Roster};

/// The default models, and their sizes, by which a stand-in is chosen.
const CHEAP: (&str, f64) = ("qwen2.5:3b", 3e9);
const CAPABLE: (&str, f64) = ("qwen2.5:7b", 7.6e9);

#[derive(Debug, Clone)]
pub struct Offer {
    pub model: ModelInfo,
    parameters: u64,
    /// A cloud model, or one of a named endpoint. It serves only in a role for which the user named it.
    pub needs_naming: bool,
}

/// What the endpoints have, and why some have nothing.
#[derive(Default)]
pub struct Market {
    pub offers: Vec<Offer>,
    /// By the endpoint's name.
    pub silent: Vec<(String, String)>,
}

pub fn same(a: &str, b: &str) -> bool {
    let (a, b) = (split_model(a), split_model(b));
    a.1 == b.1 && a.0.trim_end_matches(":latest").eq_ignore_ascii_case(b.0.trim_end_matches(":latest"))
}

/// The lead and the validator follow the escalation chain unless they have their own.
pub fn with_defaults(models: &Models) -> Models {
    let or = |own: &Vec<String>, default: Vec<String>| if own.is_empty() { default } else { own.clone() };
    let escalation = or(&models.escalation, vec![CAPABLE.0.into()]);
    let (lead, validator) = (or(&models.lead, escalation.clone()), or(&models.validator, escalation.clone()));
    Roles { worker: or(&models.worker, vec![CHEAP.0.into()]), escalation, lead, validator }
}

/// Asks the user's Ollama, and those endpoints whose models the user has named.
pub async fn survey(endpoints: &Endpoints, settings: &Settings) -> Result<Market> {
    let named: BTreeSet<_> =
        settings.named.all().into_iter().flat_map(|(_, chain)| chain).map(|name| split_model(name)).collect();
    let mut market = Market::default();
    for at in named.iter().map(|(_, endpoint)| *endpoint).chain([""]).collect::<BTreeSet<_>>() {
        let (endpoint, wanted) =
            (endpoints.get(at)?, named.iter().filter(|(_, own)| *own == at).map(|(name, _)| *name));
        let offer = |found: Installed| {
            let name = if at.is_empty() { found.name } else { format!("{}@{at}", found.name) };
            let price = settings.prices.iter().find(|(priced, _)| same(priced, &name)).map(|(_, price)| *price);
            let price = price.or((endpoint.is_free && !found.cloud).then(Price::default));
            let context = found.trained_context.unwrap_or(u32::MAX).min(endpoint.settings.context.get());
            let model = ModelInfo { name, digest: found.digest, context, thinks: found.thinks, price };
            Offer { model, parameters: found.parameters, needs_naming: found.cloud || !at.is_empty() }
        };
        match endpoint.installed(&wanted.collect::<Vec<_>>()).await {
            Ok(installed) => market.offers.extend(installed.into_iter().map(offer)),
            Err(why) => market.silent.push((at.to_owned(), why.reason)),
        }
    }
    Ok(market)
}

impl Market {
    pub fn find(&self, name: &str) -> Option<&Offer> {
        self.offers.iter().find(|offer| same(name, &offer.model.name))
    }

    fn nearest(&self, size: f64) -> Option<&Offer> {
        let distance = |offer: &Offer| {
            (offer.parameters.max(1) as f64 / size).ln().abs() + if offer.model.thinks { 0.5 } else { 0.0 }
        };
        let own = self.offers.iter().filter(|offer| !offer.needs_naming);
        own.min_by(|a, b| distance(a).total_cmp(&distance(b)).then(a.model.name.cmp(&b.model.name)))
    }

    pub fn why_not(&self, name: &str) -> String {
        let endpoint = split_model(name).1;
        match (self.silent.iter().find(|(silent, _)| silent == endpoint), self.find(name)) {
            (Some((_, why)), _) => format!("is out of reach ({why})"),
            (None, None) if endpoint.is_empty() => "is not installed".into(),
            _ => "is elsewhere, and you have not named it for this role yourself".into(),
        }
    }

    /// The roster, unless no model can be used, and what the user should know about the choice.
    /// `named` is the part of `wanted` that the user wrote, and no input.
    pub fn choose(&self, wanted: &Models, named: &Models) -> (Option<Roster>, Vec<String>) {
        let (wanted, named, mut notes) = (with_defaults(wanted), with_defaults(named), Vec::new());
        let own = |names: &[String], named: &[String], size: f64| {
            let may_serve =
                |offer: &&Offer| !offer.needs_naming || named.iter().any(|name| same(name, &offer.model.name));
            let found: Vec<_> = names.iter().filter_map(|name| self.find(name).filter(may_serve)).collect();
            if found.is_empty() { self.nearest(size).into_iter().collect() } else { found }
        };
        let (worker, escalation) =
            (own(&wanted.worker, &named.worker, CHEAP.1), own(&wanted.escalation, &named.escalation, CAPABLE.1));
        let mut chain = |role: &str, names: &[String], own: &[&Offer]| {
            // Other roles' local models end each chain. A worker's model sees all that any role would.
            let local = escalation.iter().chain(&worker).filter(|offer| !offer.needs_naming);
            let mut models = Vec::<ModelInfo>::new();
            for offer in own.iter().chain(local).chain(worker.iter().filter(|_| own.is_empty())) {
                if !models.contains(&offer.model) {
                    models.push(offer.model.clone());
                }
            }
            let is_told = ["lead", "validator"].contains(&role) && names == wanted.escalation;
            if !same(&models.first()?.name, &names[0]) && !is_told {
                notes.push(format!(
                    "{} {}, so the {role} model is {}.",
                    names[0],
                    self.why_not(&names[0]),
                    models[0].name
                ));
            }
            Some(Chain { asked: names[0].clone(), models })
        };
        let mut roster = || {
            Some(Roles {
                worker: chain("worker", &wanted.worker, &worker)?,
                escalation: chain("escalation", &wanted.escalation, &escalation)?,
                lead: chain("lead", &wanted.lead, &own(&wanted.lead, &named.lead, CAPABLE.1))?,
                validator: chain("validator", &wanted.validator, &own(&wanted.validator, &named.validator, CAPABLE.1))?,
            })
        };
        (roster(), notes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn market(models: &[(&str, f64)]) -> Market {
        let offer = |&(name, billions): &(&str, f64)| Offer {
            model: ModelInfo { name: name.into(), digest: String::new(), context: 4096, thinks: false, price: None },
            parameters: (billions * 1e9) as u64,
            needs_naming: name.ends_with("cloud") || name.contains('@'),
        };
        Market { offers: models.iter().map(offer).collect(), silent: Vec::new() }
    }

    fn names(chain: &Chain) -> Vec<&str> {
        chain.models.iter().map(|model| model.name.as_str()).collect()
    }

    #[test]
    fn the_defaults_serve_where_they_are_installed() {
        let (roster, notes) = market(&[("other:3b", 3.0), ("qwen2.5:7b", 7.6), ("qwen2.5:3b", 3.1)])
            .choose(&Models::default(), &Models::default());
        let roster = roster.unwrap();
        assert_eq!(names(&roster.worker), ["qwen2.5:3b", "qwen2.5:7b"]);
        assert_eq!((names(&roster.validator), notes.len()), (vec!["qwen2.5:7b", "qwen2.5:3b"], 0));
    }

    #[test]
    fn the_nearest_sizes_stand_in_and_are_named() {
        let installed = market(&[("tiny", 0.1), ("huge", 70.0), ("mid:8b", 8.0), ("small:4b", 4.0)]);
        let (roster, notes) = installed.choose(&Models::default(), &Models::default());
        assert_eq!(names(&roster.unwrap().worker), ["small:4b", "mid:8b"]);
        assert_eq!(notes[1..], ["qwen2.5:7b is not installed, so the escalation model is mid:8b."]);
    }

    #[test]
    fn a_model_elsewhere_serves_only_the_role_for_which_the_user_named_it() {
        for elsewhere in ["big:cloud", "big@work"] {
            let one = vec![elsewhere.to_owned()];
            let (as_worker, as_lead) = (
                Models { worker: one.clone(), ..Models::default() },
                Models { lead: one.clone(), ..Models::default() },
            );
            let only = market(&[(elsewhere, 7.0)]);
            assert!(
                only.choose(&as_worker, &as_lead).0.is_none()
                    && only.choose(&Models::default(), &Models::default()).0.is_none()
            );
            assert_eq!(names(&only.choose(&as_worker, &as_worker).0.unwrap().validator), [elsewhere]);

            let as_escalation = Models { escalation: one, ..Models::default() };
            let roster = market(&[(elsewhere, 7.0), ("small", 3.0)]).choose(&as_escalation, &as_escalation).0.unwrap();
            assert_eq!((names(&roster.worker), names(&roster.escalation)), (vec!["small"], vec![elsewhere, "small"]));
        }
    }
}
