//! What the commands that talk to a coordinator share: the connection, its answers, and the exit codes.

mod exit;
mod model;
mod screen;
pub mod show;

use std::cell::Cell;
use std::env;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use protocol::{BuildId, StepNumber};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION, RANGE};
use reqwest::{RequestBuilder, Response, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;
use url::form_urlencoded::byte_serialize;

pub use self::exit::{EXIT_CODES, Exit, Trouble};
pub use self::model::{Build, Builder, Builds, Failure, Incident, Queue, Step, Text, Worker};
pub use self::screen::{Screen, escaped};
use crate::Usage;

/// Between two looks at a build that is under way.
pub const POLL: Duration = Duration::from_millis(500);
/// A restart or an upgrade takes less.
const LONGEST_OUTAGE: Duration = Duration::from_secs(10 * 60);
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const READ_WITHIN: Duration = Duration::from_secs(30);
/// Starting a build may wait for a fetch of its repository.
const ACT_WITHIN: Duration = Duration::from_secs(10 * 60);

#[derive(clap::Args)]
pub struct Options {
    /// The dashboard's address. The token is read from BUILDWRIGHT_TOKEN
    #[arg(long, env = "BUILDWRIGHT_URL", default_value = "http://127.0.0.1:8010")]
    #[arg(hide_env_values = true)]
    url: String,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// A value, and the JSON that it was read from, for `--json`.
pub struct Answer<T> {
    pub value: T,
    pub json: Value,
}

/// It has no `Debug`, which would print the token.
pub struct Client {
    /// Ends in `/`.
    url: Url,
    http: reqwest::Client,
    has_token: bool,
    /// Only a coordinator that has answered is waited for: before that, the address may just be wrong.
    has_answered: Cell<bool>,
    pub screen: Screen,
}

impl Client {
    pub fn new(options: &Options) -> Result<Self> {
        let (url, token) = (address(&options.url)?, token()?);
        let has_token = token.is_some();
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("buildwright/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter(token.map(|token| (AUTHORIZATION, token))))
            .connect_timeout(CONNECT_WITHIN)
            // A redirect would turn an action into a GET.
            .redirect(redirect::Policy::none());
        if url.scheme() == "http" {
            // So that a host without certificates can still use it.
            http = http.tls_certs_only([]);
        }
        if is_loopback(&url) {
            http = http.no_proxy();
        }
        let http = http.build().context("cannot set up HTTPS")?;
        Ok(Self { url, http, has_token, has_answered: Cell::new(false), screen: Screen::new() })
    }

    pub fn page_of(&self, build: BuildId) -> String {
        format!("{}builds/{build}", self.url)
    }

    /// `route` is below `/api/v1/`, here and in what follows.
    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<Answer<T>, Trouble> {
        let ask = async || self.json(self.http.get(self.route(route)).timeout(READ_WITHIN)).await;
        self.persist(ask).await
    }

    /// It is sent only once, as a second try could do the thing twice.
    pub async fn post(&self, route: &str, body: &Value) -> Result<Answer<Build>, Trouble> {
        self.json(self.http.post(self.route(route)).json(body).timeout(ACT_WITHIN)).await
    }

    pub async fn build(&self, id: BuildId) -> Result<Answer<Build>, Trouble> {
        self.get(&format!("builds/{id}")).await
    }

    /// The build of this id, or else the newest of the builder of this name that is no probe.
    pub async fn find(&self, name: &str) -> Result<Answer<Build>> {
        if let Ok(id) = name.parse() {
            return Ok(self.build(BuildId(id)).await?);
        }
        if domain::name::check(name).is_err() {
            let name = name.escape_debug();
            return Err(Usage(format!("`{name}` is no build's id and no builder's name")).into());
        }
        let newest = self.search(name, BuildId(0), |build| build.probe_of.is_none()).await?;
        let id = newest.ok_or_else(|| Usage(format!("the builder `{name}` has no build yet")))?;
        Ok(self.build(id).await?)
    }

    /// The build that the coordinator queued in this one's place, because the machine was to blame.
    pub async fn next_attempt(&self, of: &Build) -> Result<Option<BuildId>, Trouble> {
        if Exit::of(of) == Exit::Success {
            return Ok(None);
        }
        let is_next = |build: &Build| build.retry_of == Some(of.id) && build.attempt > of.attempt;
        self.search(of.builder.as_str(), of.id, is_next).await
    }

    /// The newest such build that came `after`.
    async fn search(
        &self,
        builder: &str,
        after: BuildId,
        is_wanted: impl Fn(&Build) -> bool,
    ) -> Result<Option<BuildId>, Trouble> {
        let builder = String::from_iter(byte_serialize(builder.as_bytes()));
        let mut cursor = String::new();
        loop {
            let route = format!("builds?builder={builder}{cursor}");
            let Builds { builds, next } = self.get(&route).await?.value;
            match (builds.iter().find(|build| is_wanted(build)), next) {
                (None, Some(next)) if next > after.0 => cursor = format!("&cursor={next}"),
                (found, _) => return Ok(found.map(|build| build.id)),
            }
        }
    }

    /// A `range` of a step's output, such as `100-` or `-100`. There is none if it starts past the end.
    pub async fn log(
        &self,
        build: BuildId,
        step: StepNumber,
        range: &str,
    ) -> Result<Option<Response>, Trouble> {
        let route = self.route(&format!("builds/{build}/steps/{step}/log"));
        let request = self.http.get(route).header(RANGE, format!("bytes={range}"));
        let response = self.promptly(request.send()).await?;
        if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok(None);
        }
        self.accept(response).await.map(Some)
    }

    /// Waits for the network, unless it stalls.
    pub async fn promptly<T>(
        &self,
        io: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Trouble> {
        let stalled = |_| Trouble::Away(format!("{} does not answer", self.url));
        let done = tokio::time::timeout(READ_WITHIN, io).await.map_err(stalled)?;
        done.map_err(|error| self.unreachable(error))
    }

    /// Asks again for as long as the coordinator is away.
    pub async fn persist<T>(
        &self,
        mut ask: impl AsyncFnMut() -> Result<T, Trouble>,
    ) -> Result<T, Trouble> {
        let mut away_since = None;
        loop {
            match ask().await {
                Err(Trouble::Away(why)) if self.has_answered.get() => {
                    let since = away_since.get_or_insert_with(|| {
                        self.screen.progress(format_args!("Waiting for the coordinator: {why}"));
                        Instant::now()
                    });
                    if since.elapsed() > LONGEST_OUTAGE {
                        return Err(Trouble::Away(why));
                    }
                    tokio::time::sleep(POLL * 2).await;
                }
                answer => {
                    if away_since.is_some() {
                        self.screen.progress("The coordinator is back.");
                    }
                    return answer;
                }
            }
        }
    }

    fn route(&self, route: &str) -> String {
        format!("{}api/v1/{route}", self.url)
    }

    async fn json<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<Answer<T>, Trouble> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let body = self.accept(response).await?.bytes().await;
        let body = body.map_err(|error| self.unreachable(error))?;
        let stranger = |_| Trouble::Away(format!("{} does not answer as a coordinator", self.url));
        let json: Value = serde_json::from_slice(&body).map_err(stranger)?;
        let value = T::deserialize(&json).map_err(stranger)?;
        self.has_answered.set(true);
        Ok(Answer { value, json })
    }

    async fn accept(&self, response: Response) -> Result<Response, Trouble> {
        #[derive(Deserialize)]
        struct Refusal {
            error: Text,
        }

        let (status, url) = (response.status(), &self.url);
        if status.is_success() {
            return Ok(response);
        }
        if let Some(place) = response.headers().get(LOCATION) {
            let sentence =
                format!("{url} redirects to {place:?}; give the dashboard's own address");
            return Err(Trouble::Refused(status, sentence));
        }
        // While a coordinator restarts, its proxy answers for it, and some say 404.
        let Ok(Refusal { error }) = self.promptly(response.json()).await else {
            return Err(Trouble::Away(format!("{url} answers {status}, and not as a coordinator")));
        };
        Err(match status {
            StatusCode::UNAUTHORIZED if !self.has_token => Trouble::Refused(
                status,
                "this needs a token in BUILDWRIGHT_TOKEN. `buildwright token` makes one, \
                 for `tokens` in the coordinator's builders.yaml"
                    .to_owned(),
            ),
            StatusCode::INTERNAL_SERVER_ERROR => Trouble::Away(error.to_string()),
            _ => Trouble::Refused(status, error.to_string()),
        })
    }

    fn unreachable(&self, error: reqwest::Error) -> Trouble {
        let cause = anyhow::Error::from(error).root_cause().to_string();
        let advice = match self.has_answered.get() {
            true => "",
            false => ". Is it running, and does BUILDWRIGHT_URL name it?",
        };
        Trouble::Away(format!("cannot reach {}: {}{advice}", self.url, Text::from(cause)))
    }
}

/// Only the place is kept, so that no message shows a password.
fn address(text: &str) -> Result<Url, Usage> {
    let place = |url: Url| {
        let path = url.path().trim_end_matches('/');
        Url::parse(&format!("{}{path}/", url.origin().ascii_serialization())).ok()
    };
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let advice =
        "--url and BUILDWRIGHT_URL take the dashboard's address, starting with http:// or https://";
    url.and_then(place).ok_or_else(|| Usage(advice.to_owned()))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn token() -> Result<Option<HeaderValue>, Usage> {
    let token = env::var_os("BUILDWRIGHT_TOKEN").unwrap_or_default();
    let token = token.to_string_lossy();
    let token = token.trim_start_matches('\u{feff}').trim();
    let mut header = HeaderValue::from_bytes(format!("Bearer {token}").as_bytes())
        .map_err(|_| Usage("BUILDWRIGHT_TOKEN must hold the token alone, on one line".into()))?;
    header.set_sensitive(true);
    Ok((!token.is_empty()).then_some(header))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_its_prefix_and_loses_its_password() {
        let kept = |text| address(text).ok().map(String::from);
        assert_eq!(kept("https://me:pw@ci.test/ci?a#b").unwrap(), "https://ci.test/ci/");
        assert_eq!(kept(" HTTP://[::1]:8010/\r\n").unwrap(), "http://[::1]:8010/");
        assert_eq!(kept("localhost:8010"), None);
    }
}
