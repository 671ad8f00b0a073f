//! The outcomes of this user's auditions, which hold for as long as the model and the prompts do.

use std::path::{Path, PathBuf};

use super::private;
use crate::data::hash::Sha;
use crate::data::judgement::Tryout;

pub struct Tryouts {
    pub dir: Option<PathBuf>,
    /// Makes every audition be held again.
    pub forgets: bool,
}

impl Tryouts {
    pub fn at(state_dir: Option<&Path>) -> Self {
        Self { dir: state_dir.map(|dir| dir.join("auditions")), forgets: false }
    }

    pub fn get(&self, key: &Sha) -> Option<Tryout> {
        let dir = self.dir.as_ref().filter(|dir| !self.forgets && private::is_private(dir))?;
        serde_json::from_slice(&std::fs::read(dir.join(key.to_string())).ok()?).ok()
    }

    /// Where it cannot be kept, the audition is simply held again.
    pub fn keep(&self, key: &Sha, tryout: &Tryout) {
        if let (Some(dir), Ok(bytes)) = (self.dir.clone().and_then(private::folder), serde_json::to_vec(tryout)) {
            let _ = private::write(&dir.join(key.to_string()), &bytes);
        }
    }
}
