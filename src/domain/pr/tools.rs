//! The tools that a model may call. None of them changes an input.

use anyhow::Result;
use serde_json::json;

use super::listing::{self, Part};
use super::passes::Passes;
use super::project::Project;
use super::question::Tool;
use super::suite::{self, Checkout, Clock, File, Outcome, Request, Results, Select};
use crate::data::finding::Exhibit;
use crate::data::text::{self, clip, some_of};
use crate::data::tree::{self, Kind};

const RESULT_CHARS: usize = 2500;
const LINES_READ: usize = 50;
const MOST_TESTS: usize = 20;

pub struct Tools<'a> {
    pub project: &'a Project<'a>,
    /// Absent where a pass failed.
    pub passes: Option<Passes>,
}

/// Whole lines, for as long as they fit.
fn fitting(text: &str) -> String {
    match text.char_indices().nth(RESULT_CHARS) {
        Some((end, _)) => format!("{}\n(the rest is left out)", &text[..text[..end].rfind('\n').unwrap_or(end)]),
        None => text.to_owned(),
    }
}

impl<'a> Tools<'a> {
    pub fn new(project: &'a Project<'a>) -> Self {
        Self { project, passes: Passes::read(project.desk.inputs).ok() }
    }

    /// A wrong argument gets an answer that helps the model to do better.
    pub fn call(&self, tool: Tool, argument: &str) -> Result<String> {
        let argument = argument.trim();
        let (name, result) = match tool {
            Tool::None => return Ok(String::new()),
            // The suite records its own runs.
            Tool::RunTests => return self.run_tests(argument),
            Tool::ReadFile => ("read_file", self.read_file(argument)?),
            Tool::GitDiff => ("git_diff", self.git_diff(argument)?),
        };
        self.project.desk.record(name, json!({"path": argument}), json!(result))?;
        Ok(result)
    }

    pub fn diff_of(&self, part: &Part) -> Result<String> {
        let change = self.project.change(&part.file)?;
        let rows = listing::rows(change, self.project.base, self.project.head)?;
        let diff = listing::render(change, rows.get(part.rows.clone()).unwrap_or_default());
        self.project.desk.record("git_diff", json!({"path": part.file, "rows": part.rows}), json!(diff))?;
        Ok(diff)
    }

    fn git_diff(&self, path: &str) -> Result<String> {
        let Ok(change) = self.project.change(path) else {
            let changed: Vec<_> = self.project.changes.iter().map(|change| change.path()).collect();
            return Ok(format!("That file is not changed. These are: {}", some_of(&changed, 20)));
        };
        Ok(fitting(&listing::render(change, &listing::rows(change, self.project.base, self.project.head)?)))
    }

    fn read_file(&self, argument: &str) -> Result<String> {
        let at_line = argument
            .rsplit_once(':')
            .and_then(|(path, lines)| Some((path, lines.split('-').next()?.trim().parse().ok()?)));
        let (path, line): (_, usize) = at_line.unwrap_or((argument, 1));
        let Some(bytes) = self.project.head.read(path)?.filter(|bytes| !text::is_binary(bytes)) else {
            let similar: Vec<_> = self
                .project
                .head
                .files
                .keys()
                .filter(|other| tree::file_name(other) == tree::file_name(path))
                .collect();
            return Ok(format!("There is no such text file. {}", some_of(&similar, 5)));
        };
        let source = text::decode(&bytes);
        let lines = (1..)
            .zip(source.lines())
            .skip(line.saturating_sub(10))
            .take(LINES_READ)
            .map(|(number, line)| listing::numbered(number, ' ', line));
        Ok(fitting(&format!(
            "File: {path} ({} lines)\n{}",
            source.lines().count(),
            lines.collect::<Vec<_>>().join("\n")
        )))
    }

    fn run(&self, checkout: &Checkout, select: Select) -> Result<Results> {
        let no_timing = Results::default();
        let clock = Clock::after(self.passes.as_ref().map_or(&no_timing, |passes| &passes.base), self.project.settings)
            .strict();
        suite::run(self.project, &Request::some(checkout, &clock, select))
    }

    fn run_tests(&self, part_of_name: &str) -> Result<String> {
        let known = self.passes.iter().flat_map(|passes| &passes.head.tests).map(|test| test.id.clone());
        let ids: Vec<_> = known.filter(|id| id.contains(part_of_name)).take(MOST_TESTS).collect();
        if ids.is_empty() {
            return Ok("No test has that in its name.".into());
        }
        let results = self.run(&self.project.at_head()?, Select::Alone(ids.clone()))?;
        let line = |id: &String| match (results.failure(id), results.passed(id)) {
            (Some(failure), _) => format!("{id} fails: {}", clip(&text::one_line(&failure.message), 200)),
            (None, true) => format!("{id} passes"),
            (None, false) => format!("{id} did not run"),
        };
        Ok(fitting(&ids.iter().map(line).collect::<Vec<_>>().join("\n")))
    }

    /// Runs a model's own test at base and at head. The outcome is shown, and changes nothing.
    pub fn try_test(&self, source: &str) -> Result<Option<Exhibit>> {
        let source = textwrap::dedent(source.trim_matches('\n').trim_start_matches("```python").trim_matches('`'));
        if self.project.settings.command.is_some() || !source.contains("assert") && !source.contains("raises") {
            return Ok(None);
        }
        let source = if source.contains("def test") {
            source
        } else {
            format!("def test_proposed():\n{}", textwrap::indent(&source, "    "))
        };
        // Beside the other tests, it has their fixtures.
        let neighbour = self
            .passes
            .iter()
            .flat_map(|passes| &passes.base.tests)
            .filter(|test| !test.in_source)
            .find_map(|test| test.file.as_deref());
        let path = tree::join(tree::parent(neighbour.unwrap_or_default()), "test_proposed_by_harness.py");
        let mut outcomes = Vec::new();
        for mut checkout in [self.project.at_base()?, self.project.at_head()?] {
            checkout.files.insert(path.clone(), File::made(source.as_bytes(), Kind::File));
            let results = self.run(&checkout, Select::File(path.clone()))?;
            let first_line = |message: &str| clip(message.lines().next().unwrap_or_default(), 120);
            outcomes.push(
                match (results.tests.iter().find_map(|test| results.failure(&test.id)), results.broken.values().next())
                {
                    (Some(failure), _) => format!("fails at {} ({})", checkout.label, first_line(&failure.message)),
                    (None, None) if results.count(|outcome| *outcome == Outcome::Passed) > 0 => {
                        format!("passes at {}", checkout.label)
                    }
                    (None, _) => format!("does not run at {}", checkout.label),
                },
            );
        }
        Ok(Some(Exhibit {
            label: format!("The model's test {}", outcomes.join(" and ")),
            text: source.trim().to_owned(),
        }))
    }
}
