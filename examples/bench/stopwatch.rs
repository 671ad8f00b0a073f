//! A fresh folder to run commands in, which keeps their times.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Args;

#[derive(Clone, Copy)]
pub struct Taken {
    pub seconds: f64,
    /// The peak of the largest process.
    pub kilobytes: Option<u64>,
}

impl fmt::Display for Taken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.seconds {
            ..1.0 => write!(f, "{:.0} ms", self.seconds * 1000.0)?,
            seconds => write!(f, "{seconds:.1} s")?,
        }
        self.kilobytes.map_or(Ok(()), |peak| write!(f, ", {} MB", peak / 1000))
    }
}

pub struct Desk<'a> {
    pub args: &'a Args,
    dir: TempDir,
    pub times: Vec<(String, Taken)>,
}

impl<'a> Desk<'a> {
    pub fn new(args: &'a Args) -> Result<Self> {
        Ok(Self { args, dir: tempfile::tempdir()?, times: Vec::new() })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
        std::fs::create_dir_all(self.path(name).parent().context("a file has a folder")?)?;
        Ok(std::fs::write(self.path(name), text)?)
    }

    pub fn tool(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env("HARNESS_SANDBOX", &self.args.sandbox[0]).stdin(Stdio::null());
        command
    }

    /// The words hold no spaces of their own.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.tool(&self.args.program);
        command.args(words.split(' '));
        command
    }

    pub fn output(&self, words: &str) -> Result<String> {
        let output = self.command(words).output()?;
        ensure!(output.status.success(), "harness {words}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn once(&self, command: &Command) -> Result<Taken> {
        let mut timed = self.tool("/usr/bin/time");
        timed.args(["--format", "%M", "--output", ".peak"]).arg(command.get_program()).args(command.get_args());
        let started = Instant::now();
        let (output, seconds) = (timed.stdout(Stdio::null()).output()?, started.elapsed().as_secs_f64());
        ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(Taken { seconds, kilobytes: Some(std::fs::read_to_string(self.path(".peak"))?.trim().parse()?) })
    }

    /// Keeps the median of three, or the only time of what takes over five seconds.
    pub fn measure(&mut self, name: &str, mut take: impl FnMut(&Self) -> Result<Taken>) -> Result<()> {
        let mut times = vec![take(self)?];
        while times.len() < 3 && times[0].seconds < 5.0 {
            times.push(take(self)?);
        }
        times.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        self.times.push((name.into(), times[times.len() / 2]));
        Ok(())
    }

    /// `RUN` in each stands for `run`.
    pub fn time(&mut self, run: &str, commands: &[&str]) -> Result<()> {
        let mut time = |words: &str| self.measure(words, |desk| desk.once(&desk.command(&words.replace("RUN", run))));
        commands.iter().try_for_each(|words| time(words))
    }
}
