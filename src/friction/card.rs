//! All that a person needs to decide on one pattern. Slices' names and the input's words come from the runs, not from the log.

use std::collections::HashMap;

use anyhow::Result;
use console::style;
use serde::Serialize;

use super::capture::snags;
use super::decide::Decision;
use super::desk::Desk;
use super::fix::Fix;
use super::log::Log;
use super::pattern::{Occasion, Pattern, Policy, Proposal, State, Step};
use super::proof::{Direction, Proof};
use super::status::Summary;
use super::suggest;
use crate::data::escape::terminal_line;
use crate::data::event::{Action, Event};
use crate::data::name::Name;
use crate::data::secrets::mask;
use crate::data::text::{clip, count, one_line, some_of, thousands};

const OCCASIONS_SHOWN: usize = 3;
const EFFECTS_SHOWN: usize = 8;

#[derive(Serialize)]
pub struct Card {
    #[serde(flatten)]
    pub summary: Summary,
    /// The other wordings of reports.
    also: Vec<String>,
    /// Of the newest runs.
    evidence: Vec<Evidence>,
    /// Where it stands, in a sentence.
    progress: Option<String>,
    /// The applied fix, with what a revert would do.
    pub applied: Option<Change>,
    pub proposal: Option<Change>,
    /// For where there is no fix to propose.
    advice: Option<&'static str>,
    pub decisions: Vec<Decision>,
    history: Vec<Step>,
}

#[derive(Serialize)]
struct Evidence {
    run: Option<Name>,
    occasion: String,
    times: usize,
    slices: Vec<Name>,
    example: Option<String>,
}

#[derive(Serialize)]
pub struct Change {
    title: String,
    file: String,
    pub diff: String,
    /// Why the file cannot be edited.
    pub obstacle: Option<String>,
    notes: Vec<String>,
    pub proof: Option<Findings>,
}

/// A proof, for people.
#[derive(Serialize)]
pub struct Findings {
    headline: String,
    /// Whether it tried the fix, and nothing got worse.
    pub is_clear: bool,
    effects: Vec<(Direction, String)>,
    notes: Vec<String>,
}

/// Reads each run once.
struct Reader<'a> {
    desk: &'a Desk,
    traces: HashMap<Name, Vec<Event>>,
}

impl Reader<'_> {
    fn events(&mut self, id: &Name) -> &[Event] {
        let read = || {
            self.desk
                .runs()
                .ok()
                .map(|runs| runs.open(id))
                .filter(|run| run.is_made_by(&self.desk.identity))?
                .events()
                .ok()
        };
        self.traces.entry(id.clone()).or_insert_with(|| read().unwrap_or_default())
    }

    fn slice(&mut self, run: &Name, position: u32) -> Option<Name> {
        let planned = self
            .events(run)
            .iter()
            .find_map(|event| if let Action::Planned { slices, .. } = &event.action { Some(slices) } else { None });
        Some(planned?.get(position.checked_sub(1)? as usize)?.id.clone())
    }

    fn evidence(&mut self, pattern: &Pattern, key: &str, occasion: &Occasion) -> Evidence {
        let mut evidence = Evidence {
            run: occasion.run.clone(),
            occasion: key.split(' ').next().unwrap_or(key).into(),
            times: occasion.seen.len(),
            slices: Vec::new(),
            example: None,
        };
        if let Some(run) = &occasion.run {
            let positions = std::collections::BTreeSet::from_iter(occasion.seen.values().flatten());
            evidence.slices = positions.into_iter().filter_map(|position| self.slice(run, *position)).collect();
            let example = self
                .events(run)
                .iter()
                .flat_map(snags)
                .find(|snag| snag.kind == pattern.kind && snag.subject == pattern.subject);
            evidence.example = example.map(|snag| clip(&one_line(&mask(snag.words)), 200));
        }
        evidence
    }

    fn findings(&mut self, proof: &Proof, is_a_removal: bool) -> Findings {
        let [worse, better, different] =
            [Direction::Worse, Direction::Better, Direction::Different].map(|direction| proof.count(direction));
        let tried = match is_a_removal {
            true => count(proof.causes + proof.others, "slice"),
            false => format!("{} with the friction and {}", count(proof.causes, "slice"), count(proof.others, "other")),
        };
        let tokens = match proof.tokens {
            [0, 0] => "No tokens are added.".into(),
            [before, after] => {
                format!("Tokens: {} → {} ({:+}).", thousands(before), thousands(after), after as i64 - before as i64)
            }
        };
        let headline = match proof.runs.len() {
            _ if !proof.is_tried => "No run of yours has a slice to try it on.".into(),
            runs => format!(
                "{better} better, {worse} worse, {different} different, in a replay of {tried} from {}. {tokens}",
                count(runs, "run")
            ),
        };
        let mut sorted = Vec::from_iter(&proof.effects);
        sorted.sort_by_key(|effect| effect.direction);
        let describe = |effect: &super::proof::Effect| {
            let slice = effect
                .slice
                .map(|at| self.slice(&effect.run, at).map_or(format!("slice {at} of "), |id| format!("{id} in ")));
            (effect.direction, format!("{}{}: {}", slice.unwrap_or_default(), effect.run, effect.what.join("; ")))
        };
        Findings {
            headline,
            is_clear: proof.is_clear(),
            effects: sorted.into_iter().map(describe).collect(),
            notes: proof.notes.clone(),
        }
    }

    fn change(&mut self, pattern: &Pattern, proposal: &Proposal, title: String) -> Change {
        let edit = self.desk.edit(pattern, proposal);
        let is_in_a_checkout = edit.as_ref().is_ok_and(|edit| edit.path.with_file_name(".git").exists());
        let notes = [
            proposal
                .fix
                .as_ref()
                .map(Fix::tokens)
                .filter(|tokens| *tokens > 0)
                .map(|tokens| format!("It adds about {tokens} tokens to each call.")),
            (is_in_a_checkout && pattern.domain.as_deref() == Some("pr")).then(|| {
                "A review takes this file from its base revision, so the change counts once it is merged.".into()
            }),
        ];
        Change {
            title,
            file: proposal.file.display().to_string(),
            diff: edit.as_ref().map(|edit| edit.diff()).unwrap_or_default(),
            obstacle: edit.err().map(|error| format!("{error:#}")),
            notes: notes.into_iter().flatten().collect(),
            proof: proposal.proof.as_ref().map(|proof| self.findings(proof, proposal.fix.is_none())),
        }
    }
}

impl Card {
    pub fn of(desk: &Desk, log: &Log, id: u32) -> Result<Self> {
        let (pattern, rules) = (log.get(id)?, &desk.settings.friction);
        let state = log.standings(rules).find(|(it, _)| it.id == id).map_or(pattern.state, |(_, state)| state);
        let mut reader = Reader { desk, traces: HashMap::new() };
        let is_open = pattern.applied.is_none() && state.policy() != Policy::Resolved;
        let proposal =
            if is_open && pattern.proposal.is_none() { desk.draft(pattern, None)? } else { pattern.proposal.clone() };
        let mut occasions = Vec::from_iter(&pattern.occasions);
        occasions.sort_by_key(|(_, occasion)| std::cmp::Reverse(occasion.last));
        let progress = match (state, &pattern.applied) {
            (State::Observed | State::Accumulating, _) => Some(format!(
                "It is ready after {} in {}.",
                count(rules.times.get(), "time"),
                count(rules.runs.get(), "run")
            )),
            (State::Bypassed, _) => Some("It goes on in runs without the fix, which is not merged yet, is gone from the file, or is overridden by a flag.".into()),
            (State::Applied | State::Strengthened, Some(applied)) => Some(format!(
                "{} of {} towards being verified; it has recurred in {}.",
                pattern.quiet_runs(),
                count(rules.quiet_runs.get(), "quiet run"),
                count(applied.recurred.len(), "run")
            )),
            _ => None,
        };
        let can_be_stronger =
            |fix: &Fix| proposal.as_ref().is_some_and(|it| it.fix.is_some()) || suggest::stronger(fix).is_some();
        let decisions = [
            (Decision::Apply, proposal.as_ref().is_some_and(|it| pattern.applied.is_none() || it.fix.is_none())),
            (
                Decision::Strengthen,
                !matches!(state, State::Expendable | State::Bypassed)
                    && pattern.applied.as_ref().is_some_and(|applied| can_be_stronger(&applied.fix)),
            ),
            (Decision::Dismiss, state.policy() != Policy::Resolved || proposal.is_some()),
            (Decision::Later, state.policy() == Policy::Ready),
            (Decision::Revert, pattern.applied.is_some()),
            (Decision::Reopen, state == State::Dismissed),
        ];
        Ok(Self {
            summary: Summary::of(pattern, state),
            also: pattern.descriptions.iter().skip(1).cloned().collect(),
            evidence: occasions
                .into_iter()
                .take(OCCASIONS_SHOWN)
                .map(|(key, occasion)| reader.evidence(pattern, key, occasion))
                .collect(),
            progress,
            applied: pattern.applied.as_ref().map(|applied| {
                let revert = Proposal { fix: None, file: applied.file.clone(), proof: None };
                let proof = applied.proof.as_ref().map(|proof| reader.findings(proof, false));
                Change { proof, ..reader.change(pattern, &revert, applied.fix.to_string()) }
            }),
            advice: (proposal.is_none() && (is_open || state == State::Ineffective)).then(|| suggest::advice(pattern)),
            proposal: proposal.map(|it| {
                reader.change(pattern, &it, it.fix.as_ref().map_or("take the fix out".into(), Fix::to_string))
            }),
            decisions: decisions.into_iter().filter(|(_, is_open)| *is_open).map(|(decision, _)| decision).collect(),
            history: pattern.history.clone(),
        })
    }

    pub fn render(&self) -> String {
        let Summary { id, title, target, domain, severity, policy, state, times, runs, .. } = &self.summary;
        let mut text = format!("{}\n", style(terminal_line(&format!("{id}  {title}"))).bold());
        let domain = domain.as_ref().map_or_default(|domain| format!(" in {domain}"));
        let standing =
            if policy.to_string() == state.to_string() { state.to_string() } else { format!("{policy} ({state})") };
        text += &format!(
            "{standing}; {severity}; target {target}{domain}; {} in {}\n",
            count(*times, "time"),
            count(*runs, "run")
        );
        text.extend(self.progress.iter().map(|progress| format!("{progress}\n")));
        let mut lines =
            Vec::from_iter(self.also.iter().take(EFFECTS_SHOWN).map(|words| format!("also: {}", clip(words, 200))));
        for Evidence { occasion, times, slices, example, .. } in &self.evidence {
            let slices = if slices.is_empty() {
                String::new()
            } else {
                format!(": {}", some_of(&Vec::from_iter(slices.iter().map(|id| &**id)), 5))
            };
            lines.push(format!("{occasion}, {}{slices}", count(*times, "time")));
            lines.extend(example.iter().map(|example| format!("  {example}")));
        }
        text += &section("Evidence", &lines);
        if let Some(applied) = &self.applied {
            text += &section("Applied", &[format!("{}: {}", applied.file, applied.title)]);
        }
        text.extend(self.proposal.iter().map(Change::render));
        text.extend(self.advice.map(|advice| section("No fix of harness's own", &[advice.into()])));
        let step = |step: &Step| {
            format!("{}  {}  {}", step.time.strftime("%F"), step.state, clip(&step.note, 100)).trim_end().to_owned()
        };
        let decided = self.history.iter().filter(|step| step.state != State::Proposed);
        text + &section("History", &Vec::from_iter(decided.map(step)))
    }
}

fn section(heading: &str, lines: &[String]) -> String {
    let lines: String = lines.iter().map(|line| format!("  {}\n", terminal_line(line))).collect();
    if lines.is_empty() { lines } else { format!("\n{}\n{lines}", style(heading).cyan()) }
}

impl Change {
    pub fn render_diff(&self) -> String {
        let colour = |line: &str| match line.as_bytes().first() {
            Some(b'+') => style(terminal_line(line)).green(),
            Some(b'-') => style(terminal_line(line)).red(),
            _ => style(terminal_line(line)).dim(),
        };
        format!(
            "  {}\n{}",
            terminal_line(&self.file),
            self.diff.lines().map(|line| format!("  {}\n", colour(line))).collect::<String>()
        )
    }

    fn render(&self) -> String {
        let lines: Vec<_> = [&self.title].into_iter().chain(&self.notes).chain(&self.obstacle).cloned().collect();
        let proof = self.proof.as_ref().map_or_else(
            || section("Proof", &["None yet. `harness friction propose` replays slices with the fix.".into()]),
            Findings::render,
        );
        section("Proposal", &lines) + &self.render_diff() + &proof
    }
}

impl Findings {
    pub fn of_a_removal(desk: &Desk, proof: &Proof) -> Self {
        Reader { desk, traces: HashMap::new() }.findings(proof, true)
    }

    pub fn render(&self) -> String {
        let mut lines = vec![self.headline.clone()];
        for effects in self.effects.chunk_by(|a, b| a.0 == b.0) {
            let word = format!("{:?}", effects[0].0).to_lowercase();
            lines.extend(effects.iter().take(EFFECTS_SHOWN).map(|(_, what)| format!("{word}: {what}")));
            lines.extend(
                (effects.len() > EFFECTS_SHOWN).then(|| format!("{word}: {} more", effects.len() - EFFECTS_SHOWN)),
            );
        }
        section("Proof", &[lines, self.notes.clone()].concat())
    }
}
