//! A stored run as the input of a replay or a resume. One that somebody else made is untrusted: it
//! gets no more than the user's own settings allow.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::environment::Environment;
use super::workshop::Workshop;
use crate::data::error::Failure;
use crate::data::event::Event;
use crate::data::hash::Sha;
use crate::data::history;
use crate::data::name::Name;
use crate::data::plan::{Plan, Slice};
use crate::data::settings::{SandboxKind, Settings};
use crate::data::setup::{Recipe, Roster, Setup};
use crate::data::text::some_of;
use crate::data::tree;
use crate::store::run::Run;
use crate::store::snapshot::Snapshot;
use crate::store::verify::verify;

/// What the user allows beyond what the run may ask for by itself.
#[derive(clap::Args)]
pub struct Consent {
    /// Use this image, as it is, instead of the recorded one
    #[arg(long, value_name = "NAME")]
    pub image: Option<String>,
    /// Let a run from elsewhere pull its image and install its dependencies
    #[arg(long)]
    pub install: bool,
}

pub struct Stored {
    pub run: Run,
    pub events: Vec<Event>,
    pub setup: Setup,
    pub plan: Plan,
}

impl Stored {
    pub fn open(run: Run) -> Result<Self> {
        let verified = verify(&run)?;
        if !verified.damage.is_empty() {
            let cause = format!("{} is damaged: {}", run.relative_dir(), some_of(&verified.damage, 3));
            bail!(Failure::input(cause).hint("`harness verify` names all that is damaged"));
        }
        Ok(Self { setup: history::latest_setup(&verified.events)?, run, events: verified.events, plan: verified.plan })
    }

    pub fn child(&self, id: &Name) -> Result<Run> {
        self.run.child(&self.setup.run_id, id)
    }

    /// Goes by the run's start. An image that a resume chose bears no seal, and needs consent again.
    pub fn is_ours(&self, workshop: &Workshop) -> bool {
        history::setup(&self.events).is_ok_and(|setup| workshop.identity.made(setup))
    }

    /// Unless told otherwise, a user's own run stays in the kind of sandbox that it began in. Only one that `goes_on`
    /// returns to a cluster.
    pub async fn workshop(&self, environment: &Environment, settings: &Settings, goes_on: bool) -> Result<Workshop> {
        let identity = environment.identity()?;
        let recorded = history::setup(&self.events)
            .ok()
            .filter(|setup| identity.made(setup) && settings.sandbox == SandboxKind::Auto);
        let recorded = recorded.and_then(|setup| SandboxKind::from_str(&setup.sandbox, false).ok());
        let sandbox = recorded.filter(|kind| goes_on || *kind != SandboxKind::Kubernetes).unwrap_or(settings.sandbox);
        Workshop::open(environment, &Settings { sandbox, ..settings.clone() }).await
    }

    /// What each slice handed to later ones.
    pub fn outputs(&self) -> BTreeMap<Name, Sha> {
        history::outputs(&self.events).into_iter().chain(self.plan.given.clone()).collect()
    }

    /// Copies the mounts of `slices`, and the given outputs, to another run's snapshot.
    pub fn copy_inputs<'a>(
        &self,
        slices: &[Slice],
        outputs: impl Iterator<Item = &'a Sha>,
        into: &Snapshot,
    ) -> Result<()> {
        let from = &self.run.snapshot;
        let trees = BTreeSet::from_iter(slices.iter().flat_map(Slice::trees).map(|(_, tree)| tree));
        let files = trees.into_iter().map(|tree| from.parts(tree)).collect::<Result<Vec<_>>>()?;
        files.into_iter().flatten().chain(outputs.copied()).try_for_each(|sha| into.copy(from, &sha))
    }

    /// The slices that `wanted` picks, with limits that this user has allowed.
    pub fn slices(
        &self,
        workshop: &Workshop,
        settings: &Settings,
        wanted: impl Fn(&Slice) -> bool,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Slice>> {
        let mut slices: Vec<_> = self.plan.slices.iter().filter(|slice| wanted(slice)).cloned().collect();
        let mut lowered = false;
        for slice in slices.iter_mut().filter(|_| !self.is_ours(workshop)) {
            let sizes = slice
                .mounts
                .values()
                .map(|mount| Ok(tree::size(&*self.run.snapshot.tree(mount)?)))
                .collect::<Result<Vec<_>>>()?;
            let allowed = slice
                .limits
                .at_most(settings.limits.with_room_for(sizes.into_iter().max().unwrap_or(0).min(tree::MOST_BYTES)));
            lowered |= std::mem::replace(&mut slice.limits, allowed) != allowed;
        }
        notes
            .extend(lowered.then(|| {
                "The run is from elsewhere, so its limits were lowered to those of your own settings.".into()
            }));
        Ok(slices)
    }

    /// What the image is to hold, if this user allows it.
    pub async fn recipe(&self, workshop: &Workshop, consent: &Consent) -> Result<Recipe> {
        let recipe = consent
            .image
            .clone()
            .map_or_else(|| self.setup.recipe.clone(), |own| Recipe { base: Some(own), ..Recipe::default() });
        let is_trusted = consent.image.is_some() || consent.install || workshop.identity.made(&self.setup);
        // An image that is here already may hold what a stranger's code should not read.
        if !is_trusted && (recipe.base.is_some() || !workshop.sandbox.has(&recipe).await?) {
            let wanted: Vec<_> = recipe
                .base
                .iter()
                .map(|base| format!("the image {base}"))
                .chain(recipe.packages)
                .chain(recipe.requirements)
                .chain(recipe.constraints)
                .collect();
            let cause = format!("the run is from elsewhere, and needs {}", wanted.join(", "));
            bail!(
                Failure::input(cause)
                    .hint("if you trust all of that, add --install; or give an image of your own with --image")
            );
        }
        Ok(recipe)
    }

    /// The recorded models, as this user's endpoints have them. Chains that `settings` names take their place.
    pub async fn live_models(
        &self,
        workshop: &Workshop,
        mut settings: Settings,
        notes: &mut Vec<String>,
    ) -> Result<Roster> {
        let (is_ours, keeps_capable) = (workshop.identity.made(&self.setup), settings.models.escalation.is_empty());
        let recorded = self.setup.models.iter().flat_map(Roster::all);
        for (((role, chain), wanted), named) in recorded.zip(settings.models.all_mut()).zip(settings.named.all_mut()) {
            let served = chain.models.iter().map(|model| model.name.clone());
            if wanted.is_empty() && (keeps_capable || role == "worker") {
                *wanted = [chain.asked.clone()].into_iter().chain(served.clone()).collect();
                // This user has let these serve before. A stranger's run names nothing for them.
                named.extend(served.filter(|_| is_ours));
            }
        }
        let (mut roster, said) = workshop.roster(&settings).await?.map_err(|why| {
            Failure::machinery(format!("the run needs a model, but {why}"))
                .hint("`replay --recorded` and `resume --no-model` need none")
        })?;
        let recorded: Vec<_> =
            self.setup.models.iter().flat_map(Roster::all).flat_map(|(_, chain)| &chain.models).collect();
        for model in roster.all_mut().into_iter().flat_map(|chain| &mut chain.models) {
            let before = recorded.iter().find(|before| before.digest == model.digest);
            model.context =
                before.map_or(
                    model.context,
                    |before| if is_ours { before.context } else { before.context.min(model.context) },
                );
        }
        notes.extend(said);
        Ok(roster)
    }
}
