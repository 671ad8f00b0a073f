//! The endpoints, the model that each role would get, and how each did in its auditions.

use std::rc::Rc;

use super::{Checks, State};
use crate::cli::environment::{Environment, variable};
use crate::cli::progress::Progress;
use crate::data::event::{Action, Origin, Role};
use crate::data::settings::{Settings, split_model};
use crate::data::setup::{ModelInfo, Roster};
use crate::data::text::count;
use crate::lead::relay::{Memory, Miss, Relay};
use crate::model::audition::Audition;
use crate::model::endpoints::Endpoints;
use crate::model::roster;
use crate::store::tryouts::Tryouts;

const SETTINGS: &str = "correct it in your harness.toml";

pub async fn check(
    environment: &Environment,
    settings: &Settings,
    holds_auditions: bool,
    checks: &mut Checks,
) -> Option<()> {
    let endpoints = checks.require("endpoint", Endpoints::new(settings, &variable), SETTINGS)?;
    let market = checks.require("endpoint", roster::survey(&endpoints, settings).await, SETTINGS)?;
    let roster = market.choose(&settings.models, &settings.named).0;
    let needs_ollama = roster::with_defaults(&settings.models).worker.iter().any(|name| split_model(name).1.is_empty());
    for (endpoint, why) in &market.silent {
        let install =
            if which::which("ollama").is_ok() { "start it with `ollama serve`" } else { "install it from ollama.com" };
        let fix = Some(format!("{install}, or set OLLAMA_HOST; runs with --no-model need none"));
        match &**endpoint {
            "" => checks.add("ollama", if needs_ollama { State::Failed } else { State::Note }, why.clone(), fix),
            name => checks.add(
                "endpoint",
                State::Failed,
                format!("{name}: {why}"),
                Some(format!("check its server, and the url and key_variable of [endpoints.{name}]")),
            ),
        }
    }
    let has_ollama = market.silent.iter().all(|(endpoint, _)| !endpoint.is_empty());
    if has_ollama {
        checks.pass(
            "ollama",
            count(
                market.offers.iter().filter(|offer| split_model(&offer.model.name).1.is_empty()).count(),
                "chat model",
            ),
        );
    }
    if roster.is_none() && has_ollama {
        checks.add(
            "models",
            State::Failed,
            "there is no local chat model".into(),
            Some("`ollama pull qwen2.5:3b`".into()),
        );
    }
    let roster = roster?;
    for (role, chain) in roster.all() {
        match &chain.models.first()?.name {
            name if roster::same(name, &chain.asked) => checks.pass("model", format!("{role}: {name}")),
            name => {
                let fix = if split_model(&chain.asked).1.is_empty() {
                    format!("`ollama pull {}`", chain.asked)
                } else {
                    "see to its endpoint".into()
                };
                checks.add("model", State::Note, format!("{role}: {name} stands in for {}", chain.asked), Some(fix));
            }
        }
    }
    let tryouts = Tryouts { forgets: holds_auditions, ..Tryouts::at(environment.state_dir.as_deref()) };
    let record = |_: Role, _: &Origin, _: Action| Ok(());
    let memory = Memory::of(settings.budget, &[]);
    auditions(
        &Relay {
            roster: &roster,
            guidance: &Default::default(),
            endpoints: &endpoints,
            recorded: None,
            is_offline: false,
            tryouts: &tryouts,
            record: &record,
            memory,
        },
        checks,
    )
    .await;
    Some(())
}

/// Each model with each kind of question that it might be asked to judge.
fn casting(roster: &Roster) -> Vec<(&ModelInfo, Rc<Audition>)> {
    let (of_workers, of_validators) = crate::lead::auditions();
    let parts = [(&roster.worker, &of_workers), (&roster.escalation, &of_workers), (&roster.validator, &of_validators)];
    let mut casting = Vec::new();
    for (chain, auditions) in parts {
        casting.extend(
            chain.models.iter().flat_map(|model| auditions.iter().map(move |audition| (model, audition.clone()))),
        );
    }
    casting.sort_by_key(|(model, audition)| (model.name.clone(), audition.name.clone()));
    casting.dedup_by_key(|(model, audition)| (model.name.clone(), audition.name.clone()));
    casting
}

async fn auditions(relay: &Relay<'_>, checks: &mut Checks) {
    let (progress, mut not_held) = (Progress::start("checking the models"), 0);
    for (model, audition) in casting(relay.roster) {
        let which = format!("{}, {}", model.name, audition.name);
        let tryout = match relay.tryouts.get(&audition.key(model, "")) {
            Some(tryout) => Ok(tryout),
            None if relay.tryouts.forgets => {
                progress.say(&format!("auditioning {which}"));
                relay.tryout(model, &audition, "").await
            }
            None => {
                not_held += 1;
                continue;
            }
        };
        match tryout.map(|tryout| (tryout.passed.len(), tryout.failed)) {
            Ok((passed, None)) => checks.pass("audition", format!("{which}: passed all {passed} controls")),
            Ok((_, Some(control))) => {
                let fix = "name a stronger model; this one is passed over for such questions";
                checks.add("audition", State::Note, format!("{which}: failed on {control}"), Some(fix.into()))
            }
            Err(Miss::Model(_, why) | Miss::Budget(why)) => checks.add(
                "audition",
                State::Failed,
                format!("{which}: {why}"),
                Some("see the server's log, and your timeout and budget".into()),
            ),
            Err(Miss::Trace(error)) => checks.trouble("audition", State::Failed, &error, ""),
        }
    }
    if not_held > 0 {
        let fix = "`harness doctor --audition` holds them now; a run holds each when it needs it";
        checks.add("audition", State::Note, format!("{} not held yet", count(not_held, "audition")), Some(fix.into()));
    }
}
