//! `harness image`

use anyhow::Result;

use super::environment::Environment;
use super::workshop::Workshop;
use super::{Exit, output};
use crate::data::settings::SandboxKind;
use crate::data::setup::Recipe;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build the image now rather than on first use, and print its name
    Build {
        /// The engine to build it in [default: auto]
        #[arg(long, env = "HARNESS_SANDBOX", hide_env_values = true)]
        sandbox: Option<SandboxKind>,
        /// Add the worker to your own image instead of the default one
        #[arg(long, value_name = "NAME", env = "HARNESS_IMAGE", hide_env_values = true)]
        image: Option<String>,
    },
}

pub async fn run(Command::Build { sandbox, image }: &Command, mut environment: Environment) -> Result<Exit> {
    environment.overrides.set("sandbox", *sandbox);
    environment.overrides.set("image.name", image.as_ref());
    let settings = environment.general_settings()?;
    let workshop = Workshop::open(&environment, &settings).await?;
    let (_, image) =
        workshop.image(&[Recipe { base: settings.image.name, ..Recipe::default() }], &mut Vec::new()).await?;
    workshop.progress.clear();
    output::result(&format!("{}\n", image.name))?;
    Ok(Exit::Done)
}
