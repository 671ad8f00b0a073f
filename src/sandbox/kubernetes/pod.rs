//! What every pod may and may not do, as one checklist, and what its status means.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::data::hash::Sha;
use crate::data::pod::{IN_A_POD, SPARE_MEMORY};
use crate::data::protocol::{NOBODY, WRITABLE_DIRS};
use crate::data::settings::Kubernetes;
use crate::sandbox::{Cell, lease};

pub const SELECTOR: (&str, &str) = ("app.kubernetes.io/name", "harness-worker");
/// A slice's own limit leaves out the time that it waits for a model or a referee.
const WAITING: Duration = Duration::from_hours(2);
const WHOLE_RUN: Duration = Duration::from_hours(24);

pub struct Blueprint {
    pub settings: Kubernetes,
    pub owner: String,
    /// What starts the program in the image, and the architecture that the image is for.
    pub command: Vec<String>,
    pub architecture: String,
}

impl Blueprint {
    pub fn pod(&self, name: &str, cell: &Cell<'_>) -> Result<Pod> {
        let Self { settings, owner, command, architecture } = self;
        let mut nodes = BTreeMap::from([
            ("kubernetes.io/os".into(), "linux".into()),
            ("kubernetes.io/arch".into(), architecture.clone()),
        ]);
        nodes.extend(settings.node_selector.clone());
        let deadline = cell.ceiling.time.saturating_add(if cell.is_shared { WHOLE_RUN } else { WAITING });
        let resources = |cpus: f64, memory: u64, disk: &str| json!({"cpu": format!("{}m", (cpus * 1000.0).ceil()), "memory": memory.to_string(), "ephemeral-storage": disk});
        let scratch = WRITABLE_DIRS.iter().enumerate().map(|(at, dir)| (format!("scratch-{at}"), dir));
        let container = json!({
            "name": "worker",
            "image": cell.image.name,
            "imagePullPolicy": "IfNotPresent",
            "command": command,
            "args": ["worker", IN_A_POD],
            "workingDir": "/",
            "stdin": true,
            // A broken attach then ends the worker.
            "stdinOnce": true,
            // The kubelet makes this file writable, and copies it to the pod's status. Here nobody can reach it.
            "terminationMessagePath": "/root/.termination",
            "resources": {
                // Few slices come near their limit.
                "requests": resources(settings.cpu, cell.ceiling.memory / 4, "16Mi"),
                "limits": resources(settings.cpu_limit.max(settings.cpu), cell.ceiling.memory.saturating_add(SPARE_MEMORY), "1Gi"),
            },
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": Vec::from_iter(scratch.clone().map(|(name, dir)| json!({"name": name, "mountPath": dir}))),
        });
        let volume = |(name, _)| json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": cell.ceiling.scratch.to_string()}});
        Ok(serde_json::from_value(json!({
            "metadata": {
                "name": name,
                // None of these tells whose work is inside.
                "labels": {
                    SELECTOR.0: SELECTOR.1,
                    lease::LABEL: owner,
                    "harness.run": Sha::of(cell.run_dir.as_os_str().as_encoded_bytes()).short(),
                    "sidecar.istio.io/inject": "false",
                },
                "annotations": {"linkerd.io/inject": "disabled"},
            },
            "spec": {
                "containers": [container],
                "volumes": Vec::from_iter(scratch.map(volume)),
                "hostname": "sandbox",
                "restartPolicy": "Never",
                "activeDeadlineSeconds": deadline.as_secs().min(i32::MAX as u64),
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "dnsPolicy": "None",
                "dnsConfig": {"nameservers": ["127.0.0.1"]},
                "securityContext": {"runAsNonRoot": true, "runAsUser": NOBODY, "runAsGroup": NOBODY, "seccompProfile": {"type": "RuntimeDefault"}},
                "runtimeClassName": settings.runtime_class,
                "nodeSelector": nodes,
                "tolerations": Vec::from_iter(settings.tolerations.iter().map(|key| json!({"key": key, "operator": "Exists"}))),
                "imagePullSecrets": Vec::from_iter(settings.pull_secret.iter().map(|name| json!({"name": name}))),
            },
        }))?)
    }
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// With the scheduler's reason, where it has found no node.
    Pending(Option<String>),
    Running,
    /// With whether asking again could help.
    NoImage(String, bool),
    Lost(String),
}

pub fn standing(pod: &Pod) -> Standing {
    let status = pod.status.clone().unwrap_or_default();
    let state = status
        .container_statuses
        .iter()
        .flatten()
        .find(|it| it.name == "worker")
        .and_then(|it| it.state.clone())
        .unwrap_or_default();
    let condition =
        |kind: &str, value: &str| status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status == value);
    let words = |reason: &Option<String>, message: &Option<String>| {
        [reason, message].into_iter().flatten().cloned().collect::<Vec<_>>().join(": ")
    };
    let waiting =
        state.waiting.map(|it| (it.reason.unwrap_or_default(), it.message.unwrap_or_default())).unwrap_or_default();
    match (status.phase.as_deref(), &*waiting.0) {
        _ if let Some(why) = condition("DisruptionTarget", "True") => {
            Standing::Lost(format!("the pod was evicted ({})", words(&why.reason, &why.message)))
        }
        _ if pod.metadata.deletion_timestamp.is_some() => Standing::Lost("the pod was deleted".into()),
        _ if let Some(end) = state.terminated => {
            Standing::Lost(format!("the pod ended ({})", words(&end.reason, &end.message)))
        }
        (Some("Failed" | "Succeeded" | "Unknown"), _) => {
            Standing::Lost(format!("the pod ended ({})", words(&status.reason, &status.message)))
        }
        // The kubelet reports a worker as ready once it runs, so only the node's controller says otherwise.
        _ if state.running.is_some()
            && condition("Ready", "False").is_some()
            && condition("ContainersReady", "True").is_some() =>
        {
            Standing::Lost("the pod's node no longer answers".into())
        }
        _ if state.running.is_some() => Standing::Running,
        (_, "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName") => {
            let is_passing = ["QPS exceeded", "toomanyrequests", "429 Too Many", "handshake timeout", "503 Service"]
                .iter()
                .any(|sign| waiting.1.contains(sign));
            // Older kubelets give no cause between two tries. The next try does.
            let is_untold = waiting.0 == "ImagePullBackOff" && !waiting.1.contains("ErrImagePull");
            Standing::NoImage(waiting.1, is_passing || is_untold)
        }
        (_, "CreateContainerConfigError" | "CreateContainerError") => {
            Standing::Lost(format!("the worker cannot start ({})", waiting.1))
        }
        _ => Standing::Pending(condition("PodScheduled", "False").map(|why| words(&None, &why.message))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_node_and_an_eviction_are_losses_and_a_slow_start_is_not() {
        let of = |state: serde_json::Value, conditions: &[(&str, &str)]| {
            let conditions =
                Vec::from_iter(conditions.iter().map(|(kind, value)| json!({"type": kind, "status": value})));
            let worker =
                json!({"name": "worker", "state": state, "image": "", "imageID": "", "ready": true, "restartCount": 0});
            standing(
                &serde_json::from_value(json!({"status": {"conditions": conditions, "containerStatuses": [worker]}}))
                    .unwrap(),
            )
        };
        let running = || json!({"running": {}});
        assert_eq!(of(running(), &[("Ready", "False"), ("ContainersReady", "False")]), Standing::Running);
        assert!(matches!(of(running(), &[("Ready", "False"), ("ContainersReady", "True")]), Standing::Lost(_)));
        assert!(matches!(of(running(), &[("DisruptionTarget", "True")]), Standing::Lost(_)));
        assert_eq!(of(json!({"waiting": {"reason": "ContainerCreating"}}), &[]), Standing::Pending(None));
        let throttled = of(json!({"waiting": {"reason": "ErrImagePull", "message": "pull QPS exceeded"}}), &[]);
        assert!(matches!(throttled, Standing::NoImage(_, true)));
    }
}
