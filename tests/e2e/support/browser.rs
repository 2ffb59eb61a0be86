//! As much of a browser as signing in takes: cookies, redirects and forms. It runs no script.

use std::collections::BTreeMap;

use regex::Regex;
use reqwest::header::{HeaderMap, LOCATION, SET_COOKIE};
use reqwest::{Method, RequestBuilder, StatusCode, redirect};
use url::{Url, form_urlencoded};

#[derive(Clone)]
pub struct Browser {
    /// The dashboard's address.
    home: Url,
    /// By port and name, since every server is on loopback.
    cookies: BTreeMap<(Option<u16>, String), String>,
    client: reqwest::Client,
}

#[derive(Debug)]
pub struct Page {
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub text: String,
}

pub struct Form {
    pub action: Url,
    /// At first, the hidden ones.
    pub fields: BTreeMap<String, String>,
}

impl Browser {
    pub fn new(home: &str) -> Self {
        Self::with_client(home, reqwest::Client::builder())
    }

    pub fn with_client(home: &str, client: reqwest::ClientBuilder) -> Self {
        let client = client.no_proxy().pool_max_idle_per_host(0);
        let client = client.redirect(redirect::Policy::none()).build().unwrap();
        Self { home: home.parse().unwrap(), cookies: BTreeMap::new(), client }
    }

    /// `address` is whole, or starts at the dashboard's home page.
    pub fn request(&self, method: Method, address: &str) -> RequestBuilder {
        let url = self.home.join(address).unwrap();
        assert_eq!(url.host(), self.home.host(), "{url} is not one of this test's servers");
        let theirs = self.cookies.iter().filter(|((port, _), _)| *port == url.port());
        let cookies: Vec<_> = theirs.map(|((_, name), value)| format!("{name}={value}")).collect();
        self.client.request(method, url).header("cookie", cookies.join("; "))
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        self.cookies.get(&(self.home.port(), name.to_owned())).map(String::as_str)
    }

    pub async fn open(&mut self, address: &str) -> Page {
        let page = self.open_once(address).await;
        self.follow(page).await
    }

    /// Follows no redirect.
    pub async fn open_once(&mut self, address: &str) -> Page {
        self.load(self.request(Method::GET, address)).await
    }

    pub async fn submit(&mut self, form: &Form) -> Page {
        let page = self.submit_once(form).await;
        self.follow(page).await
    }

    pub async fn submit_once(&mut self, form: &Form) -> Page {
        let body =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&form.fields).finish();
        let request = self.request(Method::POST, form.action.as_str()).body(body);
        self.load(request.header("content-type", "application/x-www-form-urlencoded")).await
    }

    /// Opens a page, and sends its form with this action.
    pub async fn press(&mut self, address: &str, action: &str, fields: &[(&str, &str)]) -> Page {
        let form = self.open(address).await.form(action).with(fields);
        self.submit(&form).await
    }

    async fn follow(&mut self, mut page: Page) -> Page {
        while let Some(next) = page.redirect() {
            page = self.open_once(next.as_str()).await;
        }
        page
    }

    async fn load(&mut self, request: RequestBuilder) -> Page {
        let response = request.header("accept", "text/html").send().await.unwrap();
        let (url, status, headers) =
            (response.url().clone(), response.status(), response.headers().clone());
        let page = Page { url, status, headers, text: response.text().await.unwrap() };
        for line in page.cookies() {
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            let key = (page.url.port(), name.to_owned());
            match value {
                "" => self.cookies.remove(&key),
                _ => self.cookies.insert(key, value.to_owned()),
            };
        }
        page
    }
}

impl Page {
    pub fn redirect(&self) -> Option<Url> {
        Some(self.url.join(self.headers.get(LOCATION)?.to_str().unwrap()).unwrap())
    }

    /// The `Set-Cookie` lines.
    pub fn cookies(&self) -> impl Iterator<Item = &str> {
        self.headers.get_all(SET_COOKIE).iter().map(|line| line.to_str().unwrap())
    }

    #[track_caller]
    pub fn assert(&self, status: u16, words: &str) {
        assert!(
            self.status == status && self.text.contains(words),
            "no {status} {words}: {self:?}"
        );
    }

    pub fn has_form(&self, action: &str) -> bool {
        self.find_form(action).is_some()
    }

    /// The first whose action ends so.
    #[track_caller]
    pub fn form(&self, action: &str) -> Form {
        let Some(form) = self.find_form(action) else { panic!("no form {action} in {self:?}") };
        form
    }

    fn find_form(&self, ending: &str) -> Option<Form> {
        let forms = Regex::new(r#"(?s)<form [^>]*action="([^"]*)"(.*?)</form>"#).unwrap();
        let hidden = Regex::new(r#"type="hidden" name="([^"]*)" value="([^"]*)""#).unwrap();
        let form = forms.captures_iter(&self.text).find(|form| form[1].ends_with(ending))?;
        let fields = hidden.captures_iter(&form[2]).map(|it| (it[1].to_owned(), it[2].to_owned()));
        Some(Form { action: self.url.join(&form[1]).unwrap(), fields: fields.collect() })
    }
}

impl Form {
    pub fn with(mut self, fields: &[(&str, &str)]) -> Self {
        self.fields.extend(fields.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        self
    }
}

#[track_caller]
pub fn assert_in_order(html: &str, parts: &[&str]) {
    parts.iter().fold(html, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in {html}")).1
    });
}
