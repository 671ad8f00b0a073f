//! What every container may and may not do, as one checklist. The worker checks the outcome from inside.

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigCgroupnsModeEnum, HostConfigLogConfig, Mount, MountType,
    ResourcesUlimits,
};
use rustix::process::{Resource, getrlimit};

use super::Engine;
use crate::data::protocol::{INPUT_DIR, NOBODY, WRITABLE_DIRS};
use crate::sandbox::{Cell, lease, proxy_variables};

/// The label that holds the folder of a container's run. Two runs folders can each have a run of the same id.
const RUN_LABEL: &str = "harness.run";

/// What holds for an install too.
pub fn any(engine: &Engine, image: &str) -> (ContainerCreateBody, HostConfig) {
    let host_config = HostConfig {
        // Podman's defaults can exceed the hard limits, and then no container starts.
        ulimits: Some(vec![ulimit("nofile", Resource::Nofile, 8192), ulimit("nproc", Resource::Nproc, 32768)]),
        // The default driver would copy the protocol, and so the input, to the engine's logs.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        ..HostConfig::default()
    };
    let container = ContainerCreateBody {
        image: Some(image.into()),
        env: Some(proxy_variables().map(|name| name + "=").collect()),
        labels: Some([(lease::LABEL.into(), engine.lease.token.clone())].into()),
        // An image's own check would be one more process, outside the worker's confinement. Podman
        // sets a timer even for this one, so it is left out where there is none to replace.
        healthcheck: engine
            .has_seen_a_check
            .get()
            .then(|| HealthConfig { test: Some(vec!["NONE".into()]), ..HealthConfig::default() }),
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        // There is nothing to save, and process 1 would not hear a gentler signal.
        stop_signal: Some("SIGKILL".into()),
        ..ContainerCreateBody::default()
    };
    (container, host_config)
}

pub fn worker(engine: &Engine, cell: &Cell<'_>, with_mounts: bool) -> ContainerCreateBody {
    let (mut container, host_config) = any(engine, &cell.image.name);
    container.labels.get_or_insert_default().insert(RUN_LABEL.into(), cell.run_dir.to_string_lossy().into_owned());
    // Some engines refuse a limit that they cannot hold. The worker holds it then.
    let memory = i64::try_from(cell.ceiling.memory).ok().filter(|_| engine.info.memory_limit != Some(false));
    let mounts = cell.mounts.iter().filter(|_| with_mounts).map(|(name, source)| Mount {
        typ: Some(MountType::BIND),
        source: Some(source.to_string_lossy().into_owned()),
        target: Some(format!("{INPUT_DIR}/{name}")),
        read_only: Some(true),
        ..Mount::default()
    });
    let scratch =
        WRITABLE_DIRS.map(|dir| (dir.into(), format!("rw,exec,nosuid,nodev,mode=1777,size={}", cell.ceiling.scratch)));
    let host_config = HostConfig {
        mounts: Some(mounts.collect()),
        readonly_rootfs: Some(true),
        // Podman would make /run writable.
        tmpfs: Some(scratch.into_iter().chain([("/run".into(), "ro,mode=755,size=1m".into())]).collect()),
        network_mode: Some("none".into()),
        // The engine's own settings could share these with the host, or start a process before the worker.
        ipc_mode: Some("private".into()),
        cgroupns_mode: Some(HostConfigCgroupnsModeEnum::PRIVATE),
        init: Some(false),
        // Podman then mounts it so that removing it does not wait for the whole disk to be written.
        auto_remove: Some(engine.name == "podman" && engine.service.is_some()),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into()]),
        memory,
        memory_swap: memory,
        pids_limit: (engine.info.pids_limit != Some(false)).then_some(cell.ceiling.processes.into()),
        ..host_config
    };
    ContainerCreateBody {
        entrypoint: Some(engine.entrypoint()),
        cmd: Some(vec!["worker".into()]),
        user: Some(format!("{NOBODY}:{NOBODY}")),
        hostname: Some("sandbox".into()),
        working_dir: Some("/".into()),
        host_config: Some(host_config),
        ..container
    }
}

fn ulimit(name: &str, resource: Resource, wanted: u32) -> ResourcesUlimits {
    let value =
        getrlimit(resource).maximum.and_then(|hard| u32::try_from(hard).ok()).map_or(wanted, |hard| hard.min(wanted));
    ResourcesUlimits { name: Some(name.into()), soft: Some(value.into()), hard: Some(value.into()) }
}
