//! Inputs with known answers, as a suite's file lists them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::label::Label;
use crate::data::error::Failure;
use crate::data::finding::Severity;
use crate::data::setup::Input;
use crate::data::text::decode;
use crate::report::grades::book::Book;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    /// Who made the answers.
    pub labels: Option<String>,
    /// Findings below it are remarks, and count neither way.
    #[serde(default = "usual_severity")]
    pub severity: Severity,
    #[serde(default, rename = "case")]
    pub cases: Vec<Case>,
}

fn usual_severity() -> Severity {
    Severity::Medium
}

/// docs/evaluation.md says what each key means.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub input: PathBuf,
    pub domain: Option<String>,
    pub base: Option<String>,
    pub head: Option<String>,
    pub zone: Option<String>,
    pub cause: Option<Label>,
    pub findings: Option<Vec<Label>>,
    pub allowed: Vec<Label>,
    pub grades: Option<PathBuf>,
    pub column: Option<String>,
    pub out_of: Option<f64>,
    #[serde(skip)]
    pub book: Option<Book>,
}

fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    std::fs::read(path).map_err(|error| Failure::input(format!("cannot read {}: {error}", path.display())))
}

impl Suite {
    pub fn read(path: &Path) -> Result<Self> {
        let hint = "name a suite's TOML file, or an assignment's folder together with --grades";
        ensure!(!path.is_dir(), Failure::input(format!("{} is a folder", path.display())).hint(hint));
        let invalid = |error| Failure::input(format!("{} is not a suite: {error}", path.display()));
        let suite: Self = toml::from_str(&decode(&read(path)?)).map_err(invalid)?;
        ensure!(!suite.cases.is_empty(), Failure::input(format!("{} has no [[case]]", path.display())));
        let in_a_files_terms = |mut error: anyhow::Error| {
            let hint = error.downcast_mut::<Failure>().and_then(|failure| failure.hint.as_mut());
            hint.into_iter().for_each(|hint| *hint = hint.replace("--column", "the case's `column`"));
            error
        };
        let suite = suite.within(path.parent().unwrap_or(path)).map_err(in_a_files_terms)?;
        let file = path.canonicalize()?;
        // An earlier commit does not hold it.
        if let Some(case) =
            suite.cases.iter().find(|it| file.starts_with(&it.input) && it.head.is_none() && it.book.is_none())
        {
            bail!(Failure::input(format!(
                "the suite lies in the input of {}, and would give its answers away",
                case.name
            )));
        }
        Ok(suite)
    }

    pub fn of_one(case: Case) -> Result<Self> {
        Self { labels: None, severity: usual_severity(), cases: vec![case] }.within(Path::new(""))
    }

    fn within(mut self, folder: &Path) -> Result<Self> {
        let mut names = HashSet::new();
        for (number, case) in (1..).zip(&mut self.cases) {
            ensure!(case.input != Path::new(""), Failure::input(format!("case {number} has no `input`")));
            // A run that is scored later needs its input no more.
            case.input = folder.join(&case.input);
            case.input = case.input.canonicalize().unwrap_or(case.input.clone());
            let own_name = case.own_name();
            if case.name.is_empty() {
                case.name = case.head.as_ref().map_or(own_name.clone(), |head| format!("{own_name} at {head}"));
            }
            let fault = |what: &str| Failure::input(format!("the case {} {what}", case.name));
            ensure!(names.insert(case.name.clone()), fault("is there twice").hint("give each its own `name`"));
            ensure!(
                case.grades.is_some() != (case.cause.is_some() || case.findings.is_some()),
                fault("needs either `grades`, or `findings` or a `cause`").hint("a clean case has `findings = []`")
            );
            ensure!(case.out_of.is_none_or(|most| most > 0.0 && most.is_finite()), fault("is out of no points"));
            if let Some(file) = case.grades.as_ref().map(|file| folder.join(file)) {
                let names = [&*own_name, "score", "total score", "grade"];
                let book = Book::read(&read(&file)?, case.column.as_deref(), &names);
                case.book = Some(book.with_context(|| file.display().to_string())?);
            }
        }
        Ok(self)
    }
}

impl Case {
    /// What a run of its input is called.
    fn own_name(&self) -> String {
        self.input.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn is_the_input(&self, input: &Input) -> bool {
        let is_its_head = self.head.as_ref().is_none_or(|head| input.description.starts_with(&format!("{head} ")));
        (input.name == self.name || input.name == self.own_name()) && (is_its_head || input.name != self.own_name())
    }

    pub fn labels(&self) -> impl Iterator<Item = &Label> {
        self.cause.iter().chain(self.findings.iter().flatten()).chain(&self.allowed)
    }
}
