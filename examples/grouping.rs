//! Scores log templates against the labels of Loghub's samples (github.com/logpai/loghub).
//! A line is right if its group holds exactly the lines that have its label.
//!
//! usage: cargo run --release --example grouping FOLDER

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use harness::domain::logs::survey::templates;

fn accuracy(folder: &Path) -> Result<f64> {
    let log = folder.join(format!("{}_2k.log", folder.file_name().unwrap_or_default().display()));
    let ours = templates::of_lines(&std::fs::read(&log)?);
    let mut labels = csv::Reader::from_path(log.with_extension("log_structured.csv"))?;
    let (mut by_label, mut by_group) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for (line, (row, group)) in labels.deserialize::<HashMap<String, String>>().zip(&ours).enumerate() {
        by_label.entry(row?.remove("EventId").context("a line has no label")?).or_default().push(line);
        by_group.entry(group).or_default().push(line);
    }
    let right = by_label.values().filter(|lines| by_group[&ours[lines[0]]] == **lines);
    Ok(right.map(Vec::len).sum::<usize>() as f64 / ours.len() as f64)
}

fn main() -> Result<()> {
    let top = std::env::args().nth(1).context("name Loghub's folder")?;
    let mut folders: Vec<_> =
        std::fs::read_dir(top)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    folders.sort();
    let mut sum = 0.0;
    for folder in &folders {
        let score = accuracy(folder)?;
        sum += score;
        writeln!(std::io::stdout(), "{score:.3} {}", folder.display())?;
    }
    Ok(writeln!(std::io::stdout(), "{:.3} mean", sum / folders.len() as f64)?)
}
