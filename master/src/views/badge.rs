//! A builder's result in one word.

use domain::cover::Light;
use domain::latest;
use domain::pull::Trust;

use crate::{Coordinator, Error};

impl Coordinator {
    /// Its newest commit's on this branch, or else its latest. A pull request's and a probe's never count.
    pub async fn badge(&self, name: &str, branch: Option<&str>) -> Result<Option<Light>, Error> {
        let config = self.config();
        let builder = config.builders.get(name).ok_or_else(|| Error::no_builder(name))?;
        let build = if builder.repository.is_some() && branch.is_some() {
            let results = self
                .store
                .read()
                .await?
                .landed_results(&builder.name, branch, latest::CANDIDATES)
                .await?;
            let own = results.iter().filter(|build| build.repository == builder.repository);
            latest::of_newest_commit(builder, own).cloned()
        } else {
            self.latest_results(Some(&builder.name)).await?.remove(name).map(|view| view.build)
        };
        Ok(build.filter(|it| it.trust == Trust::Landed).map(|it| Light::new(it.state, it.outcome)))
    }
}
