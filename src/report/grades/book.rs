//! Reads a gradebook as a course platform exports it, and finds each student's row.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use csv::ReaderBuilder;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::data::error::Failure;
use crate::data::grade::{Grade, Student};
use crate::data::text::{decode, some_of};

pub struct Book {
    /// The lines above the heading, such as a title or Excel's `sep=`.
    pub preamble: String,
    /// The first is the heading.
    pub rows: Vec<Vec<String>>,
    /// That of the assignment.
    pub column: usize,
    /// What the column is out of, where the gradebook says so.
    pub maximum: Option<f64>,
    /// The numbers of the rows that are somebody's.
    pub students: Vec<usize>,
    pub delimiter: u8,
    pub has_decimal_commas: bool,
    index: Index,
}

pub fn letters(text: &str) -> String {
    text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}

fn words(text: &str) -> Vec<String> {
    text.to_lowercase()
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

pub fn number(cell: &str) -> Option<f64> {
    cell.trim().replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
}

fn states_maxima(row: &[String]) -> bool {
    row.iter().any(|cell| letters(cell) == "pointspossible")
}

impl Book {
    /// `wanted` is the column's heading, or a part of it. Without that, the column is called by one of `names`.
    pub fn read(bytes: &[u8], wanted: Option<&str>, names: &[&str]) -> Result<Self> {
        let text = decode(bytes);
        let is_text = !text.contains(['\0', '\u{fffd}']);
        ensure!(
            is_text,
            Failure::input("the gradebook is not CSV in UTF-8 or UTF-16")
                .hint("export it as CSV again, or save it as \"CSV UTF-8\"")
        );
        let is_above = |line: &&str| line.split(['\t', ';', ',']).filter(|cell| !cell.trim().is_empty()).count() < 2;
        let preamble: String = text.split_inclusive(['\n', '\r']).take_while(is_above).collect();
        let text = Some(&text[preamble.len()..]).filter(|rest| !rest.is_empty());
        let text = text.ok_or(Failure::input("the gradebook has no row with headings for students and scores"))?;
        let first = text.lines().next().unwrap_or_default();
        let delimiter =
            b"\t;,".iter().copied().max_by_key(|mark| first.matches(char::from(*mark)).count()).unwrap_or(b',');
        let mut reader =
            ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
        let rows =
            reader.records().map(|row| Ok(row?.iter().map(String::from).collect())).collect::<Result<Vec<Vec<_>>>>();
        let rows = rows.map_err(|error| Failure::input(format!("the gradebook is not valid CSV: {error}")))?;
        ensure!(rows.len() > 1, Failure::input("the gradebook has no students"));
        let heading = rows[0].clone();
        // A teacher's own sheet may have ids such as "student_1".
        let is_plain = heading.len() < 4 || ["student", "name", "username"].contains(&&*letters(&heading[0]));
        let is_moodle = !is_plain && rows[1..].iter().all(|row| participant(&row[0]).is_some());
        let column = column(&heading, &rows[1..], is_moodle, wanted, names)?;

        let mut index = Index::new(&heading, column, is_moodle);
        let is_a_student = |row: &[String]| {
            let is_known =
                index.identifying.iter().any(|column| row.get(*column).is_some_and(|cell| !cell.trim().is_empty()));
            is_known && !states_maxima(row)
        };
        let stated = rows.iter().find(|row| states_maxima(row)).and_then(|row| number(row.get(column)?));
        let in_heading = regex::Regex::new(r"(?i)(?:total pts:|maxpoints:|out of) ?([\d.,]+)")?
            .captures(&heading[column])
            .and_then(|found| number(&found[1]));
        let is_a_maximum =
            |at: &usize| heading.get(*at).is_some_and(|title| ["maxpoints", "maxscore"].contains(&&*letters(title)));
        let beside = (column + 1..column + 3).find(is_a_maximum).and_then(|at| number(rows[1].get(at)?));
        let maximum = stated
            .or(in_heading)
            .or(beside)
            .or(rows[1].get(column + 1).filter(|_| is_moodle).and_then(|cell| number(cell)))
            .filter(|most| *most > 0.0);

        let students: Vec<_> = (1..rows.len()).filter(|row| is_a_student(&rows[*row])).collect();
        students.iter().for_each(|row| index.add(*row, &rows[*row]));
        let has_decimal_commas =
            delimiter == b';' || (is_moodle && rows[1].get(column + 1).is_some_and(|most| most.contains(',')));
        Ok(Self { preamble, rows, column, maximum, students, delimiter, has_decimal_commas, index })
    }

    /// The row that seems to be each student's. Several may claim the same.
    pub fn claims(&self, grades: &[Grade]) -> Vec<Option<usize>> {
        // Where the ids are the gradebook's, a namesake with another id is somebody else.
        let by_id: Vec<_> = grades.iter().map(|grade| self.index.by_id(&grade.student)).collect();
        let has_our_ids = by_id.iter().flatten().count() * 2 >= grades.len();
        let by_name =
            |grade: &Grade| self.index.by_name(&grade.student).filter(|_| !has_our_ids || grade.student.name.is_none());
        grades.iter().zip(by_id).map(|(grade, row)| row.or_else(|| by_name(grade))).collect()
    }

    /// Each student's row, where nobody else claims it.
    pub fn rows_of(&self, grades: &[Grade]) -> Vec<Option<usize>> {
        let (claims, mut counts) = (self.claims(grades), HashMap::<usize, usize>::new());
        claims.iter().flatten().for_each(|row| *counts.entry(*row).or_default() += 1);
        claims.into_iter().map(|row| row.filter(|row| counts[row] == 1)).collect()
    }

    pub fn label(&self, row: usize) -> String {
        let cells = self.index.identifying.iter().take(3).filter_map(|column| self.rows[row].get(*column));
        cells.filter(|cell| !cell.is_empty()).cloned().collect::<Vec<_>>().join(" ")
    }
}

/// The number in Moodle's "Participant 123", in any language.
fn participant(cell: &str) -> Option<&str> {
    let word = cell.trim_end_matches(|c: char| c.is_ascii_digit());
    (word.len() < cell.len()
        && word.chars().filter(|c| c.is_alphabetic()).count() > 2
        && word.ends_with([' ', 'n', '_']))
    .then(|| &cell[word.len()..])
}

fn column(
    heading: &[String],
    rows: &[Vec<String>],
    is_moodle: bool,
    wanted: Option<&str>,
    names: &[&str],
) -> Result<usize> {
    let having =
        |test: &dyn Fn(&str) -> bool| (0..heading.len()).filter(|column| test(&heading[*column])).collect::<Vec<_>>();
    // "hw1" is not in "HW 10".
    let holds = |title: &str, name: &str| {
        (1..=words(title).len()).any(|n| words(title).windows(n).any(|run| run.concat() == letters(name)))
    };
    // Moodle's worksheet has the grade just before its maximum.
    let most =
        |row: &Vec<String>, column: usize| row.get(column).and_then(|cell| number(cell)).filter(|most| *most > 0.0);
    let is_a_maximum = |column: &usize| {
        rows.iter().all(|row| most(row, *column).is_some() && most(row, *column) == most(&rows[0], *column))
    };
    let before_a_maximum = (2..heading.len()).filter(|_| is_moodle).filter(is_a_maximum).map(|column| column - 1);
    // "HW1 Reflection" is another assignment than "hw1".
    let is_called = |title: &str, name: &str| {
        let title = title.split(['(', '[', '<']).next().unwrap_or(title).trim_end().trim_end_matches("Points Grade");
        title.split(':').any(|part| letters(part) == letters(name))
    };
    let candidates = match wanted {
        Some(name) => vec![
            having(&|title| title == name),
            having(&|title| is_called(title, name)),
            having(&|title| holds(title, name)),
        ],
        None => [before_a_maximum.rev().take(1).collect()]
            .into_iter()
            .chain(names.iter().map(|name| having(&|title| is_called(title, name))))
            .chain([having(&|title| {
                title.contains("Points Grade") || title.contains("[Total Pts:") && !title.contains("up to")
            })])
            .collect(),
    };
    match candidates.into_iter().find(|found| !found.is_empty()).as_deref() {
        Some([only]) => Ok(*only),
        None if let Some(name) = wanted => bail!(
            Failure::input(format!("no heading in the gradebook's first row fits {name:?}"))
                .hint(format!("that row has {}", some_of(heading, 30)))
        ),
        _ => bail!(
            Failure::input("cannot tell which column of the gradebook is for this assignment")
                .hint(format!("name one with --column: {}", some_of(heading, 30)))
        ),
    }
}

/// The rows, by what identifies their students.
struct Index {
    identifying: Vec<usize>,
    names: Vec<usize>,
    is_moodle: bool,
    ids: HashMap<String, Vec<usize>>,
    names_to_rows: HashMap<String, Vec<usize>>,
    spelled: HashMap<usize, String>,
}

/// Folders are often named without accents.
fn sorted(name: &str) -> String {
    let mut words = words(&String::from_iter(name.nfd().filter(|c| !is_combining_mark(*c))));
    words.sort();
    words.join(" ")
}

impl Index {
    fn new(heading: &[String], filled: usize, is_moodle: bool) -> Self {
        let having = |wanted: &[&str]| -> Vec<usize> {
            let is_wanted = |column: &usize| {
                *column != filled
                    && !heading[*column].contains(|c: char| c.is_ascii_digit())
                    && words(&heading[*column]).iter().any(|word| wanted.contains(&&**word))
            };
            (0..heading.len().min(10)).filter(is_wanted).collect()
        };
        let ids = having(&["id", "sid", "username", "login", "email", "orgdefinedid", "identifier", "netid", "user"]);
        let mut names: Vec<_> = having(&["name", "student", "surname", "firstname", "lastname"])
            .into_iter()
            .filter(|column| !ids.contains(column))
            .collect();
        // Headings in another language say nothing, and the first columns are then the best guess.
        let ids = if ids.is_empty() && names.is_empty() { (0..filled.min(4)).collect() } else { ids };
        if names.is_empty() && is_moodle {
            names.push(1);
        }
        let identifying = names.iter().copied().chain(ids).chain(is_moodle.then_some(0)).collect();
        Self {
            identifying,
            names,
            is_moodle,
            ids: HashMap::new(),
            names_to_rows: HashMap::new(),
            spelled: HashMap::new(),
        }
    }

    fn add(&mut self, number: usize, row: &[String]) {
        for (column, cell) in self.identifying.iter().filter_map(|column| Some((*column, row.get(*column)?))) {
            // A spreadsheet may have saved an id as a number with a point.
            let cell = cell.trim().trim_start_matches('#').trim_end_matches(".0").to_lowercase();
            let short = cell
                .split_once('@')
                .map(|(user, _)| user)
                .or(participant(&cell).filter(|_| self.is_moodle && column == 0));
            for id in short.into_iter().chain([&*cell]).filter(|id| !id.is_empty()) {
                self.ids.entry(id.into()).or_default().push(number);
            }
        }
        let name = self.names.iter().filter_map(|column| row.get(*column)).cloned().collect::<Vec<_>>().join(" ");
        self.spelled.extend((!name.trim().is_empty()).then(|| (number, name.clone())));
        // Canvas runs the last name and the first together.
        for key in BTreeSet::from([sorted(&name), letters(&name)]).into_iter().filter(|key| !key.is_empty()) {
            self.names_to_rows.entry(key).or_default().push(number);
        }
    }

    /// An id counts only with a name that fits: one platform's number may be another's for somebody else.
    fn by_id(&self, student: &Student) -> Option<usize> {
        let ids = [&student.id].into_iter().chain(&student.aliases);
        let mut rows = BTreeSet::from_iter(ids.filter_map(|id| self.ids.get(&id.to_lowercase())).flatten().copied());
        if let Some(name) = student.name.as_deref().map(letters) {
            // Platforms drop or change letters with accents.
            let is_in_the_name = |word: &&String| word.split(|c: char| !c.is_ascii()).all(|run| name.contains(run));
            let fits = |theirs: &String| {
                // A column called "student" may hold the id.
                let theirs = Vec::from_iter(
                    words(theirs).into_iter().filter(|word| !words(&student.id).contains(word) || name.contains(word)),
                );
                theirs.iter().filter(is_in_the_name).count() >= theirs.len().min(2)
            };
            rows.retain(|row| self.spelled.get(row).is_none_or(fits));
        }
        rows.first().copied().filter(|_| rows.len() == 1)
    }

    fn by_name(&self, student: &Student) -> Option<usize> {
        let name = student.name.as_ref().unwrap_or(&student.id);
        let rows = self.names_to_rows.get(&sorted(name)).or(self.names_to_rows.get(&letters(name)))?;
        rows.first().copied().filter(|_| rows.len() == 1)
    }
}
