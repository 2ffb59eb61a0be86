//! Puts a probe in the queue.

use anyhow::Result;
use domain::build::{Build, Cause};
use domain::config::{Builder, Config};
use domain::incident::IncidentId;
use domain::name::WorkerName;
use domain::probe::{Probe, ProbeRequest};
use domain::pull::Trust;

use crate::queue;
use crate::store::{NewBuild, Tx};

/// `origin` is the failed build. With no `worker`, any worker may take the probe.
pub async fn queue_probe(
    tx: &mut Tx,
    config: &Config,
    builder: &Builder,
    origin: &Build,
    request: ProbeRequest,
    worker: Option<WorkerName>,
    incident: Option<IncidentId>,
) -> Result<()> {
    let ProbeRequest { commit, focus, clean, rerun } = request;
    let mut probe = NewBuild {
        probe: Some(Probe { of: origin.id, focus: Some(focus), rerun }),
        requested_worker: worker,
        head: origin.head,
        incident,
        clean,
        ..NewBuild::new(builder, commit.as_ref().or(origin.commit.as_ref()), Cause::Probe)
    };
    if commit.is_none() {
        probe.base_commit.clone_from(&origin.base_commit);
        probe.pull_request = origin.pull_request;
        probe.landed = origin.trust == Trust::Landed;
    }
    queue::request(tx, config, builder, &probe).await.map(drop)
}
