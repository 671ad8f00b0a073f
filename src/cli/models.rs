//! What the commands that ask models share: budgets, the roster, and the offer to download a model.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::workshop::Workshop;
use crate::data::cost::{Allowance, Budget};
use crate::data::error::Interrupted;
use crate::data::escape::terminal_line;
use crate::data::hash::Sha;
use crate::data::settings::{Settings, split_model};
use crate::data::setup::Roster;
use crate::model::endpoints::own_ollama;
use crate::model::roster::{self, Market};
use crate::store::private;

#[derive(clap::Args)]
pub struct BudgetArgs {
    /// The most that the run's model calls may take: tokens (20000), money (2usd) or time (5m)
    #[arg(long, value_name = "AMOUNT", value_delimiter = ',', help_heading = "Models")]
    budget: Vec<Allowance>,
    /// The same for each slice
    #[arg(long, value_name = "AMOUNT", value_delimiter = ',', help_heading = "Models")]
    slice_budget: Vec<Allowance>,
}

impl BudgetArgs {
    /// The flags' amounts, and `lower`'s where they give none.
    pub fn over(&self, lower: Budget) -> Budget {
        let over = |flags: &[Allowance], lower| flags.iter().fold(lower, |lower, flag| flag.or(lower));
        Budget { run: over(&self.budget, lower.run), slice: over(&self.slice_budget, lower.slice) }
    }
}

/// The models to use and what to tell the user about them, or why there are none.
pub type Choice = Result<(Roster, Vec<String>), String>;

pub fn choose(market: &Market, settings: &Settings) -> Choice {
    let (roster, notes) = market.choose(&settings.models, &settings.named);
    let why_not =
        || match market.silent.iter().rev().find(|(endpoint, _)| endpoint.is_empty() || market.offers.is_empty()) {
            Some((endpoint, why)) if endpoint.is_empty() => format!("{why}. `ollama serve` starts Ollama"),
            Some((endpoint, why)) => format!("the endpoint {endpoint} is out of reach ({why})"),
            None => "Ollama has no local chat model. `ollama pull qwen2.5:3b` installs one".into(),
        };
    roster.map(|roster| (roster, notes)).ok_or_else(why_not)
}

impl Workshop {
    pub async fn roster(&self, settings: &Settings) -> Result<Choice> {
        Ok(choose(&self.market(settings).await?, settings))
    }

    /// What is installed, after any download that the user agrees to.
    pub async fn market(&self, settings: &Settings) -> Result<Market> {
        let survey = async || {
            self.stop.run_until_cancelled(roster::survey(&self.endpoints, settings)).await.ok_or(Interrupted)?
        };
        let market = survey().await?;
        if self.offer_downloads(&market, settings).await? { survey().await } else { Ok(market) }
    }

    /// Only for a role's first choice, as the user or the defaults name it. A no is remembered.
    async fn offer_downloads(&self, market: &Market, settings: &Settings) -> Result<bool> {
        let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        let Some(declined) =
            self.state_dir.as_ref().filter(|_| is_attended).and_then(|dir| private::folder(dir.join("declined")))
        else {
            return Ok(false);
        };
        let (named, mut asked, mut pulled) = (roster::with_defaults(&settings.named), BTreeSet::new(), false);
        for name in named.all().map(|(_, chain)| &chain[0]).into_iter().filter(|name| asked.insert(*name)) {
            let (no, endpoint) = (declined.join(Sha::of(name).short()), split_model(name).1);
            if !endpoint.is_empty()
                || market.find(name).is_some()
                || no.exists()
                || market.silent.iter().any(|(silent, _)| silent.is_empty())
            {
                continue;
            }
            if !self
                .progress
                .confirm(&format!("The model {name} is not installed. Download it? [y/N] "), &self.stop)
                .await?
            {
                let _ = private::write(&no, name.as_bytes());
                self.progress.tell(&format!("You will not be asked again. `ollama pull {name}` installs it."));
                continue;
            }
            let style = ProgressStyle::with_template("{msg} {bar:24.cyan/dim} {bytes}/{total_bytes} {eta}")?;
            let bar = self.progress.beside(ProgressBar::new(0).with_style(style).with_message(terminal_line(name)));
            let show = |done, total| (bar.set_length(total), bar.set_position(done)).0;
            let outcome = self.stop.run_until_cancelled(own_ollama(&settings.ollama)?.pull(name, &show)).await;
            bar.finish_and_clear();
            match outcome.ok_or(Interrupted)? {
                Ok(()) => pulled = true,
                Err(error) => self.progress.tell(&format!("{name} could not be downloaded: {error:#}")),
            }
        }
        Ok(pulled)
    }
}
