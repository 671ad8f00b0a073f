//! What the commands that start workers share: the engine, signals, models and images.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::environment::{self, Environment};
use super::progress::Progress;
use crate::data::cost::Usage;
use crate::data::error::{Failure, Interrupted};
use crate::data::plan::Slice;
use crate::data::settings::{SandboxKind, Settings};
use crate::data::setup::{Image, Recipe, Setup};
use crate::model::endpoints::Endpoints;
use crate::report::Report;
use crate::sandbox::Sandbox;
use crate::store::identity::Identity;
use crate::store::runs::Runs;

pub struct Workshop {
    pub runs: Runs,
    pub identity: Identity,
    pub sandbox: Box<dyn Sandbox>,
    pub endpoints: Endpoints,
    pub state_dir: Option<PathBuf>,
    pub progress: Progress,
    /// Cancelled by Ctrl-C, a hang-up or a request to terminate.
    pub stop: CancellationToken,
    /// By the runs so far, which share one budget.
    pub spent: Cell<Usage>,
    /// Whether each run stands alone, as in an evaluation: no decision carries over, no budget is shared, and nothing
    /// counts as friction.
    pub is_an_exam: bool,
    /// Many inputs usually need the same image.
    images: RefCell<Vec<(Recipe, Image)>>,
}

impl Workshop {
    pub async fn open(environment: &Environment, settings: &Settings) -> Result<Self> {
        // Each run that waits its turn holds a lock and a trace open.
        let files = getrlimit(Resource::Nofile);
        let _ =
            setrlimit(Resource::Nofile, Rlimit { current: files.current.max(files.maximum.or(Some(10_240))), ..files });
        let (stop, progress) = (stop_signal()?, Progress::start("getting ready"));
        Ok(Self {
            runs: environment::runs(settings)?,
            identity: environment.identity()?,
            endpoints: Endpoints::new(settings, &environment::variable)?,
            state_dir: environment.state_dir.clone(),
            sandbox: environment.sandbox(settings.sandbox, &mut Vec::new()).await?,
            progress,
            stop,
            spent: Cell::default(),
            is_an_exam: false,
            images: RefCell::default(),
        })
    }

    /// Changes to the `local` sandbox, where the chosen one would first have to build an image.
    pub async fn hurry(&mut self, environment: &Environment) -> Result<()> {
        if !self.sandbox.is_ready().await? {
            self.sandbox = environment.sandbox(SandboxKind::Local, &mut Vec::new()).await?;
        }
        Ok(())
    }

    pub fn count(&self, child: &Report) {
        if !self.is_an_exam {
            self.spent.set(self.spent.get() + child.cost.total());
        }
    }

    /// Gives a run that has slices to work its image, if this sandbox may work them.
    pub async fn equip(
        &self,
        setup: &mut Setup,
        slices: &[Slice],
        recipes: &[Recipe],
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let domain = crate::domain::named(&setup.domain)?;
        let executes = slices.iter().any(|slice| domain.executes_input(slice));
        if executes {
            self.sandbox.confines()?;
        }
        let (recipe, image) = self.image(recipes, notes).await?;
        notes.extend(self.sandbox.caveat(&recipe).filter(|_| executes));
        (setup.recipe, setup.image) = (recipe, Some(image));
        Ok(())
    }

    /// Builds the first of `recipes` that can be built. Failing to install a dependency need not end
    /// the run: the tests show whether it was needed.
    pub async fn image(&self, recipes: &[Recipe], notes: &mut Vec<String>) -> Result<(Recipe, Image)> {
        let (access, say) = (super::sandboxes::package_access(), |doing: &str| self.progress.say(doing));
        let mut failures = Vec::new();
        if let Some(known) = self.images.borrow().iter().find(|(known, _)| Some(known) == recipes.first()) {
            return Ok(known.clone());
        }
        for recipe in recipes {
            match self.stop.run_until_cancelled(self.sandbox.prepare(recipe, &access, &say)).await.ok_or(Interrupted)? {
                Ok(image) => {
                    notes.extend(
                        failures.first().map(|error| {
                            format!("The tests ran without some of the project's dependencies: {error:#}")
                        }),
                    );
                    self.images.borrow_mut().push((recipe.clone(), image.clone()));
                    return Ok((recipe.clone(), image));
                }
                Err(error) if error.is::<Failure>() => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        Err(failures.pop().context("a plan names an image")?)
    }
}

/// Wrappers such as `timeout` pass one Ctrl-C on as two, so a second counts only after a pause. It
/// leaves the clean-up to the next command.
pub fn stop_signal() -> Result<CancellationToken> {
    // On a thread of its own, it is heard while a large input is being read.
    let (stop, runtime) =
        (CancellationToken::new(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let entered = runtime.enter();
    let (mut interrupt, mut terminate, mut hang_up) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let token = stop.clone();
    let listen = async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hang_up.recv() => {} }
        token.cancel();
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        if let Ok(mut again) = signal(SignalKind::interrupt()) {
            again.recv().await;
            std::process::exit(super::Exit::Interrupted.status().into());
        }
    };
    drop(entered);
    std::thread::spawn(move || runtime.block_on(listen));
    Ok(stop)
}
