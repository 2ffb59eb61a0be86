//! Where a link to one of Buildbot's pages leads.

use domain::buildbot::link::Link;
use domain::buildbot::{step_names, step_number};
use domain::name::BuilderName;
use protocol::{BuildId, StepNumber};
use url::Url;

use crate::{Coordinator, Error};

#[derive(Debug)]
pub enum Destination {
    Home,
    Builder(BuilderName),
    Build(BuildId),
    Log(BuildId, StepNumber),
    OldServer(Url),
}

impl Coordinator {
    /// `fragment` is what follows the link's `#`.
    pub async fn follow_buildbot_link(&self, fragment: &str) -> Result<Destination, Error> {
        if matches!(fragment.trim_matches('/'), "" | "builders" | "home") {
            return Ok(Destination::Home);
        }
        let old_server = self.config().server.buildbot.clone();
        let mut db = self.store.read().await?;
        let builders = db.all_enrolled_builders().await?;
        let link = Link::parse(fragment);
        let builder = link.as_ref().and_then(|link| link.ours(&builders, old_server.is_some()));
        let Some((link, builder)) = link.zip(builder) else {
            let mut url = old_server.ok_or_else(|| {
                Error::NotFound(format!(
                    "The link `#{fragment}` is to nothing here. It may be to a Buildbot that is gone, or that \
                     `server.buildbot` does not name."
                ))
            })?;
            url.set_fragment(Some(&format!("/{}", fragment.trim_start_matches('/'))));
            return Ok(Destination::OldServer(url));
        };
        let Some(number) = link.build else {
            return Ok(Destination::Builder(builder.name.clone()));
        };

        // The first finds a build from before a renaming, and the second a probe.
        let build = match db.build_with_number(builder.id, number.0).await? {
            Some((build, _)) => Some(build),
            None => db.numbered_build(&builder.name, number).await?,
        };
        let Some(build) = build else {
            return Err(self.missing_number(&mut db, &builder.name, number).await);
        };
        let Some(key) = link.step else { return Ok(Destination::Build(build.id)) };
        let steps = db.steps(build.id).await?;
        let mut named = steps.iter().map(|step| step.number).zip(step_names(&steps));
        let step = named.find(|(number, name)| key.names(step_number(*number), name));
        Ok(step.map_or(Destination::Build(build.id), |(step, _)| Destination::Log(build.id, step)))
    }
}
