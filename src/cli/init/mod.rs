//! `harness init`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Exit, environment, output};
use crate::data::error::Failure;
use crate::data::settings;

const PROJECT: &str = include_str!("project.toml");
const USER: &str = include_str!("user.toml");

#[derive(clap::Args)]
pub struct Args {
    /// Write the settings of your own machine, in your configuration folder
    #[arg(long)]
    user: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let (dir, text) = match args.user {
        true => (environment::config_dir().context("there is no home folder")?, USER),
        false => (PathBuf::new(), PROJECT),
    };
    let path = dir.join(settings::FILE);
    match fs::create_dir_all(dir).and_then(|()| File::create_new(&path)?.write_all(text.as_bytes())) {
        Ok(()) => output::diagnostic(&format!("Wrote {}. Uncomment what you want to change.", path.display())),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(Failure::input(format!("{} exists already", path.display())).hint("edit it, or move it away first"))?
        }
        Err(error) => Err(error).with_context(|| format!("cannot write {}", path.display()))?,
    }
    Ok(Exit::Done)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::settings::{Layer, Settings};

    fn uncommented(template: &str) -> Layer {
        let setting = regex::Regex::new(r"(?m)^# (\S+ = |\[)").unwrap();
        Layer::parse(&setting.replace_all(template, "$1"), "the template").unwrap()
    }

    #[test]
    fn a_template_changes_nothing_until_it_is_edited_and_every_line_of_it_is_valid() {
        for template in [PROJECT, USER] {
            let as_written = Settings::from_layers([&Layer::parse(template, "the template").unwrap()]).unwrap();
            assert_eq!(
                format!("{:?}", Settings { project: String::new(), ..as_written }),
                format!("{:?}", Settings::default())
            );
        }
        assert_eq!(uncommented(PROJECT).disarm(), [""; 0]);
        let (edited, default) =
            (Settings::from_layers([&uncommented(PROJECT), &uncommented(USER)]).unwrap(), Settings::default());
        assert_eq!(edited.limits.with_room_for(0), default.limits.with_room_for(0));
        assert_eq!((edited.tests.timeout, edited.ollama.context), (default.tests.timeout, default.ollama.context));
    }
}
