//! Says whose each file is, from the names that course platforms give them.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use regex::Regex;
use yaml_rust2::{Yaml, YamlLoader};

use super::listing::{Item, Reader, Source};
use crate::data::error::Failure;
use crate::data::grade::Student;
use crate::data::plan::Skipped;
use crate::data::text::count;
use crate::data::tree::parent;

pub const EARLIER: &str = "a later attempt takes its place";
const METADATA: &str = "submission_metadata.yml";

macro_rules! patterns {
    ($($name:ident = $pattern:literal;)*) => {$(static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).unwrap());)*};
}
patterns! {
    CANVAS = r"^(?:(?<late>LATE_)?(?<anon>anon)_(?<token>[0-9A-Za-z]+)|(?<name>[^_/]*[^_/\d][^_/]*(?:_[^_/\dA-Z]+)*)_(?<was>LATE_|late_)?(?<id>\d+))_(?:(?<order>\d+)_(?<file>.+)|(?<typed>text\.html|link\.html))$";
    MOODLE = r"^(?<name>[^/]*?)_(?<id>\d+)_assignsubmission_(?<plugin>[a-z]+)_?/?(?<file>.*)$";
    BLACKBOARD = r"^(?<who>[^/]+)_attempt_(?<time>\d{4}(?:-\d\d){5})(?:\.txt|_(?<file>.+))$";
    BRIGHTSPACE = r"^(?<id>\d+)-\d+ ?- ?(?<name>[^/]+?) ?- (?<time>(?:[A-Za-z]+\.? \d{1,2},|\d{1,2} [A-Za-z]+,?) \d{4} \d{1,2}[:_]?\d\d(?: ?[AaPp][Mm])?)(?:/| - )(?<file>.*)$";
    GRADESCOPE = r"^submission_\d+/";
    RECEIPT = r"(?m)^Name: *(.*?) *\((\S+)\)\s*$";
    TYPED = r"(?s)Submission Field:\s*(.*?)\s*(?:\nComments:|\nFiles:|$)";
    AGAIN = r"^(.+)-\d{1,2}(\.\w+)$";
}

/// One attempt of one student or group.
#[derive(Default)]
pub struct HandIn {
    pub students: Vec<Student>,
    pub path: String,
    pub time: Option<Timestamp>,
    pub files: Vec<(String, Item)>,
    pub notes: Vec<String>,
    pub has_earlier: bool,
}

pub fn is_from_one(item: &Item) -> bool {
    [&CANVAS, &MOODLE, &BLACKBOARD, &BRIGHTSPACE].iter().any(|pattern| pattern.is_match(&item.path))
        || item.path == METADATA
}

fn local(format: &str, text: &str) -> Option<Timestamp> {
    TimeZone::system().to_timestamp(civil::DateTime::strptime(format, text).ok()?).ok()
}

/// As in "Sep 24, 2024 926 PM".
fn brightspace_time(text: &str) -> Option<Timestamp> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:([A-Za-z]{3})\S* (\d+)|(\d+) ([A-Za-z]{3})\S*),? (\d{4}) (\d{1,2})[:_]?(\d\d) ?([AaPp][Mm])?$")
            .unwrap()
    });
    let found = PARTS.captures(text)?;
    let part = |index| found.get(index).map_or("", |part| part.as_str());
    let tidy = format!("{}{} {}{} {} {}:{} {}", part(1), part(4), part(2), part(3), part(5), part(6), part(7), part(8));
    local(if part(8).is_empty() { "%b %d %Y %H:%M" } else { "%b %d %Y %I:%M %p" }, tidy.trim())
}

struct Sorter<'a> {
    reader: &'a mut Reader,
    /// By student and attempt.
    attempts: BTreeMap<(String, Option<Timestamp>), HandIn>,
    metadata: Yaml,
    /// What all of Blackboard's names begin with.
    prefix: String,
}

/// Returns the platform, if the files are from one, and each student's latest attempt.
pub fn sort(
    mut pile: Vec<Item>,
    reader: &mut Reader,
    mentions: &HashSet<String>,
    skipped: &mut Vec<Skipped>,
) -> Result<(Option<&'static str>, Vec<HandIn>)> {
    let mut sorter = Sorter { reader, attempts: BTreeMap::new(), metadata: Yaml::Null, prefix: String::new() };
    if let Some(item) = pile.extract_if(.., |item| item.path == METADATA).last() {
        let documents = YamlLoader::load_from_str(&sorter.reader.text(&item)?);
        sorter.metadata = documents
            .map_err(|error| Failure::input(format!("{METADATA} is not valid: {error}")))?
            .pop()
            .unwrap_or(Yaml::Null);
    }
    let owners: Vec<_> =
        pile.iter().filter_map(|item| Some(BLACKBOARD.captures(&item.path)?.name("who")?.as_str())).collect();
    let cuts = owners.first().into_iter().flat_map(|first| first.rmatch_indices('_').map(|(at, _)| &first[..=at]));
    sorter.prefix =
        cuts.into_iter().find(|cut| owners.iter().all(|owner| owner.starts_with(cut))).unwrap_or_default().to_owned();
    // Names such as ada_2024_3_hw.py are Canvas's only where most are, no id has two names and no number comes twice.
    let like_canvas: Vec<_> = pile.iter().filter_map(|item| CANVAS.captures(&item.path)).collect();
    let (mut names, mut numbers) = (BTreeMap::new(), HashSet::new());
    let fits = |found: &regex::Captures<'_>| {
        let part = |name| found.name(name).map(|part| part.as_str().to_owned());
        *names.entry(part("id")).or_insert(part("name")) == part("name")
            && part("order").is_none_or(|order| numbers.insert((part("id"), order)))
    };
    let is_canvas = like_canvas.len() * 2 > pile.iter().map(|item| item.top().0).collect::<HashSet<_>>().len()
        && like_canvas.iter().all(fits);
    let is_a_download = pile.iter().any(|item| is_from_one(item) && (is_canvas || !CANVAS.is_match(&item.path)))
        || !sorter.metadata.is_null();
    let mut platform = None;
    for item in pile {
        let (origin, top) = (item.origin.clone(), item.top().0.to_lowercase());
        let is_nobodys = matches!(&*top, "" | "..")
            || top.starts_with('.')
            || (is_a_download && ["index.html", "grades.csv"].contains(&&*top));
        match is_nobodys {
            true => skipped.push(Skipped::new(origin, "it is no student's")),
            false => platform = sorter.place(item, is_canvas)?.or(platform),
        }
    }
    let mut latest = Vec::<(String, HandIn, usize)>::new();
    for ((id, _), mut hand_in) in sorter.attempts {
        if platform == Some("Canvas") {
            undo_renaming(&mut hand_in, mentions, skipped);
        }
        let earlier = latest.pop_if(|(known, ..)| *known == id).map_or(0, |(_, earlier, before)| {
            skipped.extend(earlier.files.iter().map(|(_, item)| Skipped::new(&item.origin, EARLIER)));
            before + 1
        });
        hand_in
            .notes
            .extend((earlier > 0).then(|| format!("This is the latest of {}.", count(earlier + 1, "attempt"))));
        hand_in.has_earlier = earlier > 0;
        latest.push((id, hand_in, earlier));
    }
    Ok((platform, latest.into_iter().map(|(_, hand_in, _)| hand_in).collect()))
}

impl Sorter<'_> {
    fn place(&mut self, item: Item, is_canvas: bool) -> Result<Option<&'static str>> {
        let path = item.path.clone();
        let student = |id: &str, name: &str| Student {
            id: id.into(),
            name: Some(name.to_owned()).filter(|name| !name.is_empty()),
            ..Student::default()
        };
        if let Some(found) = MOODLE.captures(&path) {
            self.add(student(&found["id"], &found["name"]), None, &found["file"], item);
            return Ok(Some("Moodle"));
        }
        if let Some(found) = BRIGHTSPACE.captures(&path) {
            self.add(student(&found["id"], &found["name"]), brightspace_time(&found["time"]), &found["file"], item);
            return Ok(Some("Brightspace"));
        }
        if let Some(found) = BLACKBOARD.captures(&path) {
            let (id, time) = (&found["who"][self.prefix.len()..], local("%Y-%m-%d-%H-%M-%S", &found["time"]));
            match found.name("file") {
                Some(file) => _ = self.add(student(id, ""), time, file.as_str(), item),
                None => self.receipt(student(id, ""), time, item)?,
            }
            return Ok(Some("Blackboard"));
        }
        if let Some(found) = CANVAS.captures(&path).filter(|_| is_canvas) {
            let part =
                |names: [&str; 2]| names.into_iter().find_map(|name| found.name(name)).map_or("", |part| part.as_str());
            let who = Student {
                late: Some(!part(["late", "was"]).is_empty()),
                ..student(part(["id", "token"]), part(["name"; 2]))
            };
            self.add(who, None, part(["file", "typed"]), item);
            return Ok(Some("Canvas"));
        }
        let (top, rest) = item.top();
        let (students, time) = submitters(&self.metadata[top]);
        let is_known = GRADESCOPE.is_match(&path) && !students.is_empty();
        let (id, file) = match rest {
            Some(rest) => (top, rest),
            None => (stem(top), top),
        };
        let (id, file) = (id.to_owned(), file.to_owned());
        let hand_in = self.add(student(&id, ""), time, &file, item);
        if is_known {
            hand_in.students = students;
        }
        Ok(is_known.then_some("Gradescope"))
    }

    fn add(&mut self, student: Student, time: Option<Timestamp>, file: &str, item: Item) -> &mut HandIn {
        let hand_in = self.attempts.entry((student.id.clone(), time)).or_insert_with(|| HandIn {
            students: vec![student.clone()],
            time,
            ..HandIn::default()
        });
        let known = &mut hand_in.students[0];
        (known.late, known.name) = (known.late.max(student.late), known.name.take().or(student.name));
        if hand_in.path.is_empty() {
            let folder = item
                .origin
                .strip_suffix(file)
                .and_then(|folder| folder.strip_suffix('/'))
                .filter(|_| item.top().1.is_some());
            hand_in.path = folder.unwrap_or(&item.origin).to_owned();
        }
        hand_in.files.extend((!file.is_empty()).then(|| (file.to_owned(), item)));
        hand_in
    }

    /// It gives the student's name, and what was typed into the form.
    fn receipt(&mut self, mut student: Student, time: Option<Timestamp>, item: Item) -> Result<()> {
        let text = if item.size < 1 << 20 && !matches!(item.source, Source::Refused(_)) {
            self.reader.text(&item)?
        } else {
            String::new()
        };
        if let Some((_, [name, user])) = RECEIPT.captures(&text).map(|found| found.extract()) {
            student.name = Some(name.into());
            student.aliases.extend((user != student.id && student.id.ends_with(user)).then(|| user.into()));
        }
        let typed = TYPED
            .captures(&text)
            .map(|found| found[1].to_owned())
            .filter(|typed| !typed.is_empty() && !typed.starts_with("There is no"));
        let file = if typed.is_some() { "text.html" } else { "" };
        let aliases = student.aliases.clone();
        self.add(student, time, file, Item::text(&item.path, &item.origin, typed.unwrap_or_default())).students[0]
            .aliases = aliases;
        Ok(())
    }
}

fn stem(file: &str) -> &str {
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    stem.strip_suffix(".tar").unwrap_or(stem)
}

/// The students of one entry of Gradescope's metadata, and when they handed it in.
fn submitters(entry: &Yaml) -> (Vec<Student>, Option<Timestamp>) {
    let text = |value: &Yaml| {
        value
            .as_str()
            .map(String::from)
            .or(value.as_i64().map(|number| number.to_string()))
            .filter(|text| !text.is_empty())
    };
    let student = |one: &Yaml| {
        let [sid, email, name] = [":sid", ":email", ":name"].map(|key| text(&one[key]));
        // People type "N/A" where they have none.
        let sid = sid.filter(|sid| sid.contains(|c: char| ('1'..='9').contains(&c)));
        let aliases = email.iter().filter(|_| sid.is_some()).cloned().collect();
        Some(Student { id: sid.or(email).or(name.clone())?, name, aliases, late: None })
    };
    let time = text(&entry[":created_at"])
        .and_then(|time| time.replace(" Z", "Z").replace(" -", "-").replace(" +", "+").parse::<Timestamp>().ok());
    (entry[":submitters"].as_vec().into_iter().flatten().filter_map(student).collect(), time)
}

/// Canvas calls a file that is handed in again `hw-1.py`. But `q-1.md` beside `q-2.md` is a name of its own.
fn undo_renaming(hand_in: &mut HandIn, mentions: &HashSet<String>, skipped: &mut Vec<Skipped>) {
    let order =
        |item: &Item| CANVAS.captures(&item.path).and_then(|found| found.name("order")?.as_str().parse::<u64>().ok());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (name, item) in std::mem::take(&mut hand_in.files) {
        let is_its_own = mentions.contains(&name.to_lowercase()) || !parent(&name).is_empty();
        groups
            .entry(if is_its_own { name.clone() } else { AGAIN.replace(&name, "$1$2").into_owned() })
            .or_default()
            .push((name, item));
    }
    for (plain, mut group) in groups {
        let is_meant = [&*plain, stem(&plain)].iter().any(|name| mentions.contains(&name.to_lowercase()));
        if group.len() == 1 || is_meant || group.iter().any(|(name, _)| *name == plain) {
            group.sort_by_key(|(_, item)| order(item));
            hand_in.files.extend(group.pop().map(|(_, item)| (plain, item)));
            skipped.extend(group.iter().map(|(_, item)| Skipped::new(&item.origin, EARLIER)));
        } else {
            hand_in.files.append(&mut group);
        }
    }
}
