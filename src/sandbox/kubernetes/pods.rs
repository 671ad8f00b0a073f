//! The calls to the API server. All of them are within deploy/kubernetes.yaml's Role.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::LocalBoxStream;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, WatchEvent, WatchParams};
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config};
use tokio::time::{sleep, timeout};

use super::pod::{self, SELECTOR, Standing};
use crate::data::error::Failure;
use crate::data::settings::Kubernetes;
use crate::sandbox::lease;

/// For one call. A connection can die without a word.
pub const REPLY: Duration = Duration::from_secs(30);
const WATCH_SECONDS: u32 = 120;
/// No lead needs a pod that ended so long ago.
const STALE: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub struct Pods {
    pub api: Api<Pod>,
    /// The namespace and the server, for people.
    pub place: String,
}

pub fn status(error: &kube::Error) -> Option<(u16, &str)> {
    if let kube::Error::Api(status) = error { Some((status.code, &status.message)) } else { None }
}

fn gone() -> Standing {
    Standing::Lost("the pod was deleted".into())
}

impl Pods {
    pub async fn connect(settings: &Kubernetes) -> Result<Self> {
        let config = match settings.context.clone() {
            None => Config::infer().await.map_err(anyhow::Error::from),
            context => {
                Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() }).await.map_err(Into::into)
            }
        };
        let unusable = |error: anyhow::Error| {
            Failure::machinery(format!("there is no usable kubeconfig: {}", error.root_cause()))
                .hint("`kubectl get pods` must work; KUBECONFIG names the file")
        };
        let config = config.map_err(unusable)?;
        let namespace = settings.namespace.clone().unwrap_or(config.default_namespace.clone());
        let place = format!("the namespace {namespace} at {}", config.cluster_url);
        Ok(Self {
            api: Api::namespaced(Client::try_from(config).map_err(|error| unusable(error.into()))?, &namespace),
            place,
        })
    }

    /// Says why the server will not do what was asked.
    pub fn refusal(&self, error: &kube::Error) -> Failure {
        match status(error) {
            Some((401, _)) => {
                Failure::machinery(format!("the cluster does not accept your credentials for {}", self.place))
                    .hint("log in again")
            }
            Some((_, why)) if why.contains("RuntimeClass") => {
                Failure::machinery(why).hint("kubernetes.runtime_class names one of `kubectl get runtimeclass`")
            }
            Some((_, why)) => Failure::machinery(format!("the cluster refuses: {why}"))
                .hint("deploy/kubernetes.yaml has the namespace and the Role that harness needs"),
            None => {
                let cause = anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default();
                Failure::machinery(format!("no cluster answers for {}: {cause}", self.place))
                    .hint("`kubectl get pods` must work")
            }
        }
    }

    pub async fn list(&self, params: &ListParams) -> Result<Vec<Pod>> {
        let listed = timeout(REPLY, self.api.list(params))
            .await
            .with_context(|| Failure::machinery(format!("no cluster answers for {}", self.place)))?;
        Ok(listed.map_err(|error| self.refusal(&error))?.items)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        let at_once = DeleteParams::default().grace_period(0);
        match timeout(REPLY, self.api.delete(name, &at_once)).await? {
            Err(error) if !matches!(status(&error), Some((404, _))) => {
                Err(error).with_context(|| format!("cannot delete the pod {name}"))
            }
            _ => Ok(()),
        }
    }

    pub async fn delete_those_of(&self, owner: &str) -> Result<()> {
        self.delete_all(self.list(&ListParams::default().labels(&format!("{}={owner}", lease::LABEL))).await?).await
    }

    /// Those of a killed lead that never came back, as in CI.
    pub async fn delete_stale(&self) -> Result<()> {
        let ended = ListParams::default()
            .labels(&format!("{}={}", SELECTOR.0, SELECTOR.1))
            .fields("status.phase!=Pending,status.phase!=Running");
        let mut pods = self.list(&ended).await?;
        let age = |pod: &Pod| {
            pod.metadata.creation_timestamp.as_ref().map(|time| jiff::Timestamp::now().as_second() - time.0.as_second())
        };
        pods.retain(|pod| age(pod) > Some(STALE.as_secs() as i64));
        self.delete_all(pods).await
    }

    async fn delete_all(&self, pods: Vec<Pod>) -> Result<()> {
        let deleted =
            futures_util::stream::iter(pods).map(async |pod| self.delete(&pod.metadata.name.unwrap_or_default()).await);
        deleted.buffer_unordered(16).collect::<Vec<_>>().await.into_iter().collect()
    }

    /// Each standing of a pod, for ever. A watch that ends is begun again, from a list.
    pub fn follow(&self, name: &str) -> LocalBoxStream<'static, Standing> {
        let (api, field) = (self.api.clone(), format!("metadata.name={name}"));
        let round = move |number: u64| {
            let (api, field) = (api.clone(), field.clone());
            async move {
                sleep(Duration::from_secs(number.min(1))).await;
                let list = timeout(REPLY, api.list(&ListParams::default().fields(&field))).await.ok()?.ok()?;
                let (params, version) =
                    (WatchParams::default().fields(&field).timeout(WATCH_SECONDS), list.metadata.resource_version?);
                let events = timeout(REPLY, api.watch(&params, &version)).await.ok()?.ok()?;
                let events = events
                    .take_while(|event| std::future::ready(event.is_ok()))
                    .take_until(sleep(REPLY + Duration::from_secs(WATCH_SECONDS.into())));
                let changes = events.filter_map(async |event| match event.ok()? {
                    WatchEvent::Added(pod) | WatchEvent::Modified(pod) => Some(pod::standing(&pod)),
                    WatchEvent::Deleted(_) => Some(gone()),
                    _ => None,
                });
                Some(futures_util::stream::iter([list.items.first().map_or_else(gone, pod::standing)]).chain(changes))
            }
        };
        futures_util::stream::iter(0..).filter_map(round).flatten().boxed_local()
    }
}
