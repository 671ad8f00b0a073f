//! Finds Docker as its own client does: by `DOCKER_HOST`, then by context.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::Location;
use super::address::Address;
use crate::data::error::Failure;
use crate::data::hash::Sha;
use crate::data::settings::SandboxKind;
use crate::data::text;
use crate::sandbox::Variables;

pub fn locate(variables: Variables<'_>) -> Result<Location> {
    let at = |address, source: &str, fix: &str| Location {
        kind: SandboxKind::Docker,
        address,
        source: source.into(),
        is_named: true,
        fix: fix.into(),
    };
    let config: PathBuf = variables("DOCKER_CONFIG")
        .map_or_else(|| Path::new(&variables("HOME").unwrap_or_default()).join(".docker"), Into::into);
    if let Some(host) = variables("DOCKER_HOST") {
        let uses_tls =
            !host.starts_with("ssh:") && variables("DOCKER_TLS_VERIFY").or_else(|| variables("DOCKER_TLS")).is_some();
        let certificates = uses_tls.then(|| variables("DOCKER_CERT_PATH").map_or(config, Into::into));
        return Ok(at(
            Address::parse(&host, certificates, "DOCKER_HOST")?,
            "DOCKER_HOST",
            "start that engine, or unset DOCKER_HOST",
        ));
    }
    let current = || string_in(&config.join("config.json"), "/currentContext");
    let Some(context) = variables("DOCKER_CONTEXT").or_else(current).filter(|name| name != "default") else {
        let fix = "install Docker with `apt install docker.io`, or start it with `sudo systemctl start docker`";
        return Ok(at(Address::Socket("/var/run/docker.sock".into()), "the default", fix));
    };
    let (id, source) = (Sha::of(&context).to_string(), format!("the context {context}"));
    let host = string_in(&config.join("contexts/meta").join(&id).join("meta.json"), "/Endpoints/docker/Host")
        .ok_or_else(|| {
            Failure::input(format!("Docker has no context `{context}`")).hint("`docker context ls` lists them")
        })?;
    let certificates = Some(config.join("contexts/tls").join(id).join("docker")).filter(|dir| dir.is_dir());
    Ok(at(
        Address::parse(&host, certificates, &source)?,
        &source,
        "start that engine, or choose another with `docker context use`",
    ))
}

fn string_in(file: &Path, pointer: &str) -> Option<String> {
    let json: Value = serde_json::from_str(&text::decode(&fs::read(file).ok()?)).ok()?;
    json.pointer(pointer)?.as_str().filter(|found| !found.is_empty()).map(String::from)
}
