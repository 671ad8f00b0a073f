//! Finds the Docker engine in Colima's virtual machine.

use std::path::{Path, PathBuf};

use super::Location;
use super::address::Address;
use crate::data::settings::SandboxKind;
use crate::sandbox::Variables;

pub fn locate(variables: Variables<'_>) -> Location {
    let home = PathBuf::from(variables("HOME").unwrap_or_default());
    let config = variables("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), Into::into);
    let folders = [variables("COLIMA_HOME").map(Into::into), Some(home.join(".colima")), Some(config.join("colima"))];
    let folder =
        folders.into_iter().flatten().find(|dir: &PathBuf| dir.is_dir()).unwrap_or_else(|| home.join(".colima"));
    let profile = match variables("COLIMA_PROFILE").as_deref() {
        None | Some("colima") => "default".to_owned(),
        Some(name) => name.strip_prefix("colima-").unwrap_or(name).to_owned(),
    };
    let start = if profile == "default" { "colima start".to_owned() } else { format!("colima start {profile}") };
    Location {
        kind: SandboxKind::Colima,
        address: Address::Socket(Path::new(&folder).join(&profile).join("docker.sock")),
        source: format!("the profile {profile}"),
        is_named: true,
        fix: if folder.is_dir() {
            format!("start it with `{start}`")
        } else {
            format!("install it with `brew install colima`, then run `{start}`")
        },
    }
}
