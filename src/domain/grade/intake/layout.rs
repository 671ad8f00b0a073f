//! Tells the teacher's files from the submissions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::listing::{self, Item, Reader, Source};
use super::{RUBRIC, platforms};
use crate::data::error::Failure;
use crate::data::plan::Skipped;

pub struct Layout {
    pub rubric: String,
    pub teacher: Vec<Item>,
    pub solution: Vec<Item>,
    /// The students' files, each under the name that tells whose it is.
    pub pile: Vec<Item>,
    /// The words and file names in the rubric, the tests and the solution.
    pub mentions: HashSet<String>,
}

fn is_a_zip(item: &Item) -> bool {
    item.path.to_lowercase().ends_with(".zip") && item.top().1.is_none()
}

impl Layout {
    pub fn of(items: Vec<Item>, reader: &mut Reader, skipped: &mut Vec<Skipped>) -> Result<Self> {
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?:import|from) +(\w+)|([\w-]+(?:\.\w+)+)|([\w-]+)/").unwrap());
        let (mut rubric, mut teacher, mut solution, mut pile, mut others) =
            (None, Vec::new(), Vec::new(), None, Vec::new());
        for item in items {
            let (top, rest) = item.top();
            match (&*top.to_lowercase(), rest.is_some(), top.to_owned()) {
                (RUBRIC, false, _) => rubric = Some(reader.text(&item)?),
                ("tests" | "test", true, _) => {
                    teacher.push(Item { path: format!("tests/{}", rest.unwrap_or_default()), ..item })
                }
                ("solution" | "solutions", true, top) => solution.push(item.below(&top)),
                ("solution.md" | "solution.txt", false, _) => solution.push(item),
                ("submissions", true, top) => pile.get_or_insert_with(Vec::new).push(item.below(&top)),
                _ => others.push(item),
            }
        }
        let rubric = rubric.context(Failure::input(format!("{RUBRIC} is not a file")))?;
        let mut mentions = HashSet::new();
        let is_text = |item: &&Item| item.size < 1 << 20 && !matches!(item.source, Source::Refused(_));
        let settings = others.iter().filter(|item| ["harness.toml", "conftest.py"].contains(&&*item.path));
        for text in teacher
            .iter()
            .chain(&solution)
            .chain(settings)
            .filter(is_text)
            .map(|item| reader.text(item))
            .chain([Ok(rubric.clone())])
        {
            mentions.extend(WORD.captures_iter(&text?).map(|found| found.extract::<1>().1[0].to_lowercase()));
        }

        let mut pile: Vec<_> = match pile.filter(|pile| pile.iter().any(|item| !item.path.is_empty())) {
            Some(pile) => {
                let (zips, support): (Vec<_>, Vec<_>) = others
                    .into_iter()
                    .partition(|item| is_a_zip(item) && !mentions.contains(&item.path.to_lowercase()));
                skipped.extend(
                    zips.iter().map(|zip| Skipped::new(&zip.path, "the submissions are taken from submissions/")),
                );
                teacher.extend(support);
                let (downloads, rest) = downloads(pile, reader, &mentions)?;
                downloads.into_iter().chain(rest).collect()
            }
            None => {
                let (own, candidates): (Vec<_>, Vec<_>) =
                    others.into_iter().partition(|item| is_the_teachers(item, &mentions));
                teacher.extend(own);
                let (downloaded, beside) = downloads(candidates, reader, &mentions)?;
                downloaded.into_iter().chain(beside).collect()
            }
        };
        let left_out: BTreeSet<_> = pile
            .extract_if(.., |item| listing::junk(&item.path).is_some())
            .filter_map(|item| listing::junk(&item.origin).map(String::from))
            .collect();
        skipped.extend(left_out.into_iter().map(|path| Skipped::new(path, listing::JUNK)));
        Ok(Self { rubric, teacher, solution, pile, mentions })
    }
}

/// For where the submissions lie beside the rubric.
fn is_the_teachers(item: &Item, mentions: &HashSet<String>) -> bool {
    static USUAL: LazyLock<Regex> = LazyLock::new(|| {
        let stems = "readme|licen[cs]e|makefile|assignment|handout|instructions?|questions?|prompt|spec|starter|template|skeleton|support|data|feedback|gradescope|results|solution|answer[-_ ]?key|conftest";
        Regex::new(&format!(
            r"^(\..*|({stems})(\.\w+)?|requirements.*\.txt|test_.*\.py|.*\.(toml|ini|cfg|csv|tsv|xlsx?|json|lock))$"
        ))
        .unwrap()
    });
    let top = item.top().0.to_lowercase();
    // A student's folder may well be called what a test happens to import.
    let is_imported = top.strip_suffix(".py").is_some_and(|module| mentions.contains(module));
    !platforms::is_from_one(item) && (USUAL.is_match(&top) || mentions.contains(&top) || is_imported)
}

/// Opens the zips that hold a whole class. Also returns the other items.
fn downloads(items: Vec<Item>, reader: &mut Reader, mentions: &HashSet<String>) -> Result<(Vec<Item>, Vec<Item>)> {
    static TELLING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(^class|^students|submissions|download|export)[ _(\d)-]*\.zip$").unwrap());
    // A download may have been unzipped into a folder of its own.
    let bare = unwrapped(items.clone());
    let items = if bare.iter().any(platforms::is_from_one) { bare } else { items };
    let is_wanted = |item: &Item| {
        let name = item.path.to_lowercase();
        name.contains('.')
            && (mentions.contains(&name) || name.strip_suffix(".py").is_some_and(|module| mentions.contains(module)))
    };
    let (mut found, mut rest, is_alone) = (BTreeMap::new(), Vec::new(), items.len() == 1);
    for item in items {
        if !is_a_zip(&item) || platforms::is_from_one(&item) {
            rest.push(item);
            continue;
        }
        let is_named_so = TELLING.is_match(&item.path);
        match reader.open_zip(&item).map(unwrapped) {
            Ok(inside)
                if is_named_so
                    || (is_alone && !inside.iter().any(is_wanted))
                    || inside.iter().any(platforms::is_from_one) =>
            {
                // Of two downloads with the same file, the one that sorts last counts.
                found.extend(inside.into_iter().map(|entry| (entry.path.clone(), entry)))
            }
            Err(why) if is_named_so || is_alone => {
                Err(Failure::input(format!("cannot read {}: {why}", item.origin)).hint("download it again"))?
            }
            opened => {
                opened.into_iter().for_each(|_| reader.close_last());
                rest.push(item)
            }
        }
    }
    Ok((found.into_values().collect(), rest))
}

/// Without the folders that were zipped around the class.
fn unwrapped(mut items: Vec<Item>) -> Vec<Item> {
    loop {
        let real: Vec<_> = items.iter().filter(|item| listing::junk(&item.path).is_none()).collect();
        let Some(top) = real.first().map(|first| first.top().0.to_owned()) else { return items };
        if !real.iter().all(|item| item.top().0 == top && item.top().1.is_some() && !platforms::is_from_one(item)) {
            return items;
        }
        items = items.into_iter().map(|item| if item.top().0 == top { item.below(&top) } else { item }).collect();
    }
}
