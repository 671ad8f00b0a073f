//! The layers of an image, each tagged by the hash of what goes into it and lies under it.

use anyhow::Result;

use crate::data::hash::Sha;
use crate::data::setup::Recipe;
use crate::sandbox::embedded::{self, Files, worker_image};
use crate::sandbox::program;

const CONTAINERFILE: &str = include_str!("../../../Containerfile");

/// This layer is not a stage of the Containerfile. See `install`.
pub const DEPENDENCIES: &str = "dependencies";

/// An image that the engine has.
#[derive(Clone)]
pub struct Parent {
    pub name: String,
    /// Identifies its contents.
    pub id: String,
}

pub struct Stage {
    pub name: &'static str,
    pub parent: String,
    pub steps: String,
    pub files: Files,
    hash: Sha,
}

impl Stage {
    fn new(name: &'static str, parent: &Parent, steps: String, files: Files) -> Self {
        let contents = files.iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes]);
        let hash = Sha::of_parts([parent.id.as_bytes(), steps.as_bytes()].into_iter().chain(contents));
        Self { name, parent: parent.name.clone(), steps, files, hash }
    }

    fn of_containerfile(name: &'static str, parent: &Parent, files: Files) -> Self {
        Self::new(name, parent, source(name).1, files)
    }

    pub fn tag(&self) -> String {
        format!("localhost/harness-{}:{}", self.name, self.hash.short())
    }
}

/// A stage's own parent and its instructions, without comments.
pub fn source(stage: &str) -> (&'static str, String) {
    let heading = format!(" AS {stage}");
    let mut lines = CONTAINERFILE.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let parent =
        lines.find_map(|line| line.strip_circumfix("FROM ", &heading)).expect("the Containerfile has this stage");
    (parent, lines.take_while(|line| !line.starts_with("FROM ")).collect::<Vec<_>>().join("\n"))
}

fn top(stages: &[Stage], base: &Parent) -> Parent {
    stages.last().map_or_else(|| base.clone(), |stage| Parent { name: stage.tag(), id: stage.hash.to_string() })
}

/// The layers under the worker, in the order in which they are made.
pub fn environment(recipe: &Recipe, base: &Parent) -> Vec<Stage> {
    let mut stages = Vec::new();
    if recipe.base.is_none() {
        stages.push(Stage::of_containerfile("tools", base, worker_image("packages.txt")));
    }
    if recipe.installs() {
        let lists = [
            ("packages", &recipe.packages),
            ("requirements", &recipe.requirements),
            ("constraints", &recipe.constraints),
        ];
        let lists = lists.map(|(name, lines)| (format!("{name}.txt"), lines.join("\n").into_bytes()));
        let files = worker_image("install-dependencies").into_iter().chain(lists).collect();
        stages.push(Stage::new(DEPENDENCIES, &top(&stages, base), String::new(), files));
    }
    stages
}

/// All layers. With a `toolchain` the worker is compiled, and otherwise copied.
pub fn all(recipe: &Recipe, base: &Parent, toolchain: Option<&Parent>) -> Result<Vec<Stage>> {
    let mut stages = environment(recipe, base);
    let (parent, mut files) = (top(&stages, base), worker_image("python/"));
    if let Some(toolchain) = toolchain {
        let compiler = Stage::of_containerfile("compiler", toolchain, embedded::sources());
        let steps = source("compiled-worker").1.replace("--from=compiler", &format!("--from={}", compiler.tag()));
        stages.extend([compiler, Stage::new("worker", &parent, steps, files)]);
    } else {
        for (name, path) in program::files() {
            files.push((format!("bin/{name}"), std::fs::read(path)?));
        }
        stages.push(Stage::of_containerfile("worker", &parent, files));
    }
    Ok(stages)
}

pub fn archive(files: Files) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, path, &bytes[..])?;
    }
    Ok(archive.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tags(recipe: &Recipe, id: &str) -> Vec<String> {
        all(recipe, &Parent { name: "base".into(), id: id.into() }, None).unwrap().iter().map(Stage::tag).collect()
    }

    #[test]
    fn a_tag_changes_with_what_is_in_its_layer_or_under_it() {
        let plain = tags(&Recipe::default(), "1");
        let with_six = tags(&Recipe { requirements: vec!["six".into()], ..Recipe::default() }, "1");
        assert_eq!(plain, tags(&Recipe::default(), "1"));
        assert_eq!(plain[0], with_six[0]);
        assert_ne!(plain.last(), with_six.last());
        assert_ne!(plain.last(), tags(&Recipe::default(), "2").last());
    }
}
