//! A client of the coordinator's HTTP API.

use std::time::{Duration, Instant};

use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};

use super::program::PATIENCE;

/// Each is also the token of that role.
pub const ROLES: [&str; 3] = ["viewer", "operator", "admin"];

pub struct Api {
    /// Ends in `/`.
    pub url: String,
    client: reqwest::Client,
}

impl Api {
    pub fn new(url: String) -> Self {
        worker::cli::start_up();
        // An idle connection would be a dead one after the coordinator's restart.
        Self {
            url,
            client: reqwest::Client::builder()
                .no_proxy()
                .pool_max_idle_per_host(0)
                .build()
                .unwrap(),
        }
    }

    /// `path` is below the dashboard's address.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub async fn page(&self, path: &str) -> (StatusCode, String) {
        let response = self.request(Method::GET, path).send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    }

    /// `route` is below `/api/v1/`, here and in what follows.
    pub async fn get(&self, route: &str) -> Value {
        let (status, text) = self.page(&format!("api/v1/{route}")).await;
        assert_eq!(status, StatusCode::OK, "{route}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    pub async fn post(&self, route: &str, token: &str, body: Value) -> (StatusCode, Value) {
        let request =
            self.request(Method::POST, &format!("api/v1/{route}")).bearer_auth(token).json(&body);
        let response = request.send().await.unwrap();
        (response.status(), response.json().await.unwrap())
    }

    /// Asks until `look` finds what it wants in the answer.
    pub async fn until<T>(&self, route: &str, look: impl Fn(&Value) -> Option<T>) -> T {
        eventually(route, async || {
            let answer = self.get(route).await;
            look(&answer).ok_or(answer.to_string())
        })
        .await
    }

    /// Queues a manual build, and gives its id.
    pub async fn start(&self, builder: &str) -> i64 {
        self.start_with(json!({ "builder": builder })).await
    }

    pub async fn start_with(&self, request: Value) -> i64 {
        let (status, build) = self.post("builds", "operator", request).await;
        assert_eq!(status, StatusCode::CREATED, "{build}");
        build["id"].as_i64().unwrap()
    }

    pub async fn build(&self, id: i64) -> Value {
        self.get(&format!("builds/{id}")).await
    }

    /// Waits until the build is finished and triage has seen it.
    pub async fn finished(&self, id: i64) -> Value {
        let judged = |build: &Value| {
            items(&build["failures"]).iter().all(|failure| failure["verdict"] != "pending")
        };
        self.until(&format!("builds/{id}"), |build| {
            (build["state"] == "finished" && judged(build)).then(|| build.clone())
        })
        .await
    }

    /// Waits until the builder has a build of the commit, and gives the newest's id. Probes do not count.
    pub async fn build_of(&self, builder: &str, commit: &str) -> i64 {
        self.until(&format!("builds?builder={builder}&commit={commit}"), |list| {
            items(&list["builds"]).iter().find(|build| build["cause"] != "probe")?["id"].as_i64()
        })
        .await
    }

    /// Waits until the builder has built the commit, and triage has seen it.
    pub async fn built(&self, builder: &str, commit: &str) -> Value {
        self.finished(self.build_of(builder, commit).await).await
    }

    /// Waits until the build is queued again, and gives the new one's id.
    pub async fn retry_of(&self, id: &Value) -> i64 {
        self.until("builds", |list| {
            items(&list["builds"]).iter().find(|build| build["retry_of"] == *id)?["id"].as_i64()
        })
        .await
    }

    /// The commits of a builder's builds, oldest first.
    pub async fn commits_of(&self, builder: &str) -> Vec<String> {
        let list = self.get(&format!("builds?builder={builder}")).await;
        items(&list["builds"]).iter().rev().map(|build| text(&build["commit"]).to_owned()).collect()
    }

    /// The output of the build's step of this name.
    pub async fn log(&self, build: &Value, name: &str) -> Vec<u8> {
        let path =
            format!("api/v1/builds/{}/steps/{}/log", build["id"], step(build, name)["number"]);
        let response =
            self.request(Method::GET, &path).send().await.unwrap().error_for_status().unwrap();
        response.bytes().await.unwrap().into()
    }

    pub async fn log_text(&self, build: &Value, name: &str) -> String {
        String::from_utf8(self.log(build, name).await).unwrap()
    }

    /// Waits until the step has printed a line that holds `wanted`, and gives its output so far.
    pub async fn prints(&self, id: i64, name: &str, wanted: &str) -> String {
        let started = |build: &Value| {
            items(&build["steps"]).iter().any(|step| step["name"] == name).then(|| build.clone())
        };
        let build = self.until(&format!("builds/{id}"), started).await;
        eventually(wanted, async || {
            let log = self.log_text(&build, name).await;
            if log.contains(wanted) && log.ends_with('\n') { Ok(log) } else { Err(log) }
        })
        .await
    }
}

/// Asks until there is an answer. `Err` says what was seen instead.
pub async fn eventually<T>(what: &str, ask: impl AsyncFn() -> Result<T, String>) -> T {
    let (started, mut ticks) = (Instant::now(), tokio::time::interval(Duration::from_millis(25)));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        match ask().await {
            Ok(answer) => return answer,
            Err(seen) => assert!(
                started.elapsed() < PATIENCE,
                "waited in vain for {what}, and last saw {seen}"
            ),
        }
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list"))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// The last step of this name.
pub fn step<'a>(build: &'a Value, name: &str) -> &'a Value {
    items(&build["steps"])
        .iter()
        .rfind(|step| step["name"] == name)
        .unwrap_or_else(|| panic!("no step {name} in {build}"))
}

/// Each step as `stage/name: outcome`.
pub fn outcomes(build: &Value) -> Vec<String> {
    let line = |step: &Value| {
        let stage = step["stage"].as_str().map(|stage| format!("{stage}/")).unwrap_or_default();
        format!("{stage}{}: {}", text(&step["name"]), text(&step["outcome"]))
    };
    items(&build["steps"]).iter().map(line).collect()
}
